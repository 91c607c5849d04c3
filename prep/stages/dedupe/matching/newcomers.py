"""Keep the lists of neighbours from run to run, and search only for the images that have no sound one.

Besides true newcomers, those are the images whose lists rested on one that has left.
"""

from pathlib import Path

import numpy as np

from prep.columns import Ints, Mask
from prep.spill import spans
from prep.stages.dedupe.matching.neighbours import MANY, NOBODY, Neighbours, scan
from prep.stages.dedupe.matching.partitions import Index
from prep.stages.dedupe.matching.probes import AT_ONCE, probing_for, step_for
from prep.workspace.cache import Checksums, find, load, save

_RECORD = np.dtype(
    [
        ("checksum", "<u8", (1 + MANY,)),  # the image, then its list, which it fills up with itself
        ("apart", "u1", (MANY,)),
        ("crowded", "?"),
        ("among", "<u4"),  # how many records were written, since the cache drops those that name a leaver
    ]
)


def neighbours(index: Index, wanted: Ints) -> Neighbours:
    """Those among the images `wanted`, by their positions in that, just as if no other had ever been seen.

    The `index` has all images of the corpus that differ, in the order of their checksums.
    """
    # One run may search all images, and then those that it keeps. Either is a start for the other.
    name = f"neighbours-{index.field}-{step_for(len(wanted))}"
    paths = [index.workers.cache / f"{name}-{scope}" for scope in ("all", "some")]
    own = paths[len(wanted) < len(index.images)]
    index, probing = index.among(wanted), probing_for(index.field, len(wanted))
    recalled = (_recall(path, index.checksums, probing.limit) for path in paths)
    is_new, known = min(recalled, key=lambda found: np.count_nonzero(found[0]))
    if is_new.any():
        scan(index, probing, known, is_new)
        _keep(own, index.checksums, known)
    return known


def _recall(path: Path, checksums: Checksums, limit: int) -> tuple[Mask, Neighbours]:
    """Which of these images must be searched for, and the neighbours that the others have among them."""
    is_new, known = np.ones(len(checksums), bool), Neighbours.none(len(checksums), limit)
    if (records := load(path, _RECORD)) is None or not len(records):
        return is_new, known
    none_left = np.count_nonzero(find(checksums, records["checksum"][:, 0]) >= 0) == records["among"][0]
    for span in spans(len(records), AT_ONCE):
        numbers, apart = find(checksums, records["checksum"][span]), records["apart"][span]
        images, others, crowded = numbers[:, 0], numbers[:, 1:], records["crowded"][span]
        # Who would move up into a full list is not known, nor who made an image crowded.
        is_whole = (apart[:, -1] == NOBODY) | (others >= 0).all(axis=1)
        sound = (images >= 0) & np.where(crowded, none_left, is_whole)
        is_new[images[sound]], known.crowded[images[sound]] = False, crowded[sound]
        listed = sound[:, None] & (others >= 0) & (apart != NOBODY)
        rows, places = np.nonzero(listed)[0], listed.cumsum(axis=1)[listed] - 1
        known.others[images[rows], places], known.apart[images[rows], places] = others[listed], apart[listed]
    return is_new, known


def _keep(path: Path, checksums: Checksums, known: Neighbours) -> None:
    records = np.empty(len(checksums), _RECORD)
    records["checksum"], records["crowded"], records["among"] = (
        checksums[:, None],
        known.crowded,
        len(records),
    )
    records["apart"] = np.where(known.crowded[:, None], np.uint8(NOBODY), known.apart)
    for place in range(MANY):
        listed = records["apart"][:, place] != NOBODY
        records["checksum"][listed, 1 + place] = checksums[known.others[listed, place]]
    save(path, records)
