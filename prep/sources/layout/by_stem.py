"""The mask or second image that belongs to each image, by their stems and folders."""

import logging
import posixpath
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from prep.errors import PrepError
from prep.sources.layout import IMAGE_FOLDERS, Names
from prep.sources.layout.masks import MASK_ENDING, MASK_FOLDERS, hashes_of, split_and_kind
from prep.sources.stores.cells import ENTRY, entries, long_column
from prep.sources.stores.packed import paths_of
from prep.sources.stores.store import Entry
from prep.spill import cells_at, count_lots, each_cell, lots, spilled, taken
from prep.wording import counted, some

log = logging.getLogger(__name__)


def pair_masks(
    paths: pa.ChunkedArray,
    masks: Sequence[Entry],
    aside: Sequence[str],
    spool: Path,
    noun: str = "mask",
    flag: str = "--masks",
) -> pa.ChunkedArray:
    """Each image's mask: the one of the same stem whose folders end like the image's, or the other way.

    A mask that fits one of the images left `aside` better than any other is that image's. Second images are
    paired alike, under another `noun` and `flag`.
    """
    files, count = long_column(masks, ENTRY, spool), count_lots(len(paths) + len(masks))
    found, is_spare = np.full(len(paths), -1, np.int32), np.zeros(len(masks), bool)
    roots = (hashes_of(map(_root, own)) for own in (each_cell(paths), paths_of(masks), aside))
    for ours, theirs, others in zip(*(lots([own], count) for own in roots), strict=True):
        offered = list(filter(None, entries(cells_at(files, theirs))))
        numbers = dict(zip(offered, theirs.tolist(), strict=True))
        own = cells_at(paths, ours).to_pylist(), offered, [aside[number] for number in others]
        paired, spare = _pair(*own, noun, flag)
        found[ours] = [numbers[mask] if mask else -1 for mask in paired]
        is_spare[[numbers[mask] for mask in spare]] = True
    if is_spare.any():
        shown = some(masks[number].path for number in np.flatnonzero(is_spare)[:4].tolist())
        if (found < 0).all():
            raise PrepError(
                f"No {noun} ({shown}) has the stem of an image ({some(each_cell(paths))}); "
                f"name each {noun} after its image, or give {flag} a template."
            )
        log.warning("%s without an image: %s.", counted(int(is_spare.sum()), noun), shown)
    return spilled(taken(pa.table({"files": files}), found), spool)[0]


def _root(path: str) -> str:
    """What an image's stem has in common with that of any mask that may be its own."""
    stem = _place(path)[-1]
    while (shorter := MASK_ENDING.sub("", stem)) != stem:
        stem = shorter
    return stem


def _pair(
    paths: Sequence[str], masks: Sequence[Entry], aside: Sequence[str], noun: str, flag: str
) -> tuple[list[Entry | None], set[Entry]]:
    """Each image's mask, and the masks that are neither theirs nor those of the images left aside."""
    places, others = ([_place(path) for path in own] for own in (paths, aside))
    by_place = _without_those_of(
        others, places, _by_place(masks, {place[-1] for place in (*places, *others)}, noun)
    )
    owners = {place: place for place in places if place in by_place}  # the place of each mask's image
    for place in places:
        ending = next((ending for ending in _endings(place) if ending in by_place), None)
        if ending and owners.setdefault(ending, place) not in (ending, place):
            raise PrepError(
                f"The {noun} {by_place[ending].path} fits both {'/'.join(owners[ending])} and "
                f"{'/'.join(place)}; arrange the {noun}s in the same folders as the images, or use --exclude."
            )
    found = {place: by_place[ending] for ending, place in owners.items()}
    unpaired = {place for place in places if place not in found}
    for place, mask in by_place.items():
        ending = next((ending for ending in _endings(place) if ending in unpaired), None)
        if place not in owners and ending and found.setdefault(ending, mask) is not mask:
            raise PrepError(
                f"The {noun}s {found[ending].path} and {mask.path} both fit {'/'.join(ending)}; "
                f"give {flag} the folder that holds the right one."
            )
    return [found.get(place) for place in places], set(by_place.values()).difference(found.values())


def _without_those_of(
    others: Sequence[Names], places: Sequence[Names], masks: dict[Names, Entry]
) -> dict[Names, Entry]:
    stems = {place[-1] for place in others}
    ours = [place for place in places if place[-1] in stems]
    # An image whose whole place is an ending fits better than one that only ends so.
    ranks = [
        set(ours),
        set(others),
        *({end for one in own for end in _endings(one)} for own in (ours, others)),
    ]

    def is_theirs(mask: Names) -> bool:
        fits = (rank for end in _endings(mask) for rank, ends in enumerate(ranks) if end in ends)
        return next(fits, 0) % 2 == 1

    return {place: mask for place, mask in masks.items() if place[-1] not in stems or not is_theirs(place)}


def _by_place(masks: Sequence[Entry], stems: Collection[str], noun: str) -> dict[Names, Entry]:
    """A mask's ending is dropped, unless one of the images' `stems` has it too."""
    by_place: dict[Names, Entry] = {}
    for mask in masks:
        *folders, stem = _place(mask.path)
        place = (*folders, stem if stem in stems else MASK_ENDING.sub("", stem))
        if by_place.setdefault(place, mask) is not mask:
            raise PrepError(
                f"The {noun}s {by_place[place].path} and {mask.path} belong to the same image; remove one."
            )
    return by_place


def _place(path: str) -> Names:
    """A file's folders and stem, without what differs between an image's tree and its mask's."""
    folder, _, stem = posixpath.splitext(path)[0].rpartition("/")
    return (*_telling(folder), stem)


@lru_cache(maxsize=1024)
def _telling(folder: str) -> Names:
    telling = []
    for name in folder.split("/"):
        split, kind = split_and_kind(name)
        if kind and kind not in IMAGE_FOLDERS and kind not in MASK_FOLDERS:
            telling.append(name)
        elif split:
            telling.append(split)
    return tuple(telling)


def _endings(place: Names) -> Iterable[Names]:
    return (place[start:] for start in range(len(place)))
