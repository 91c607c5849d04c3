"""Second images. An image without one is filtered, unless its whole split has none, as test may."""

import logging
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
import pyarrow as pa

from prep.columns import numbered
from prep.errors import PrepError
from prep.sources.annotations.draft import Draft, Said, paired_image, unlabelled
from prep.sources.layout.by_stem import pair_masks
from prep.sources.questions import Answer, Question, costs_much
from prep.sources.rows import as_entries, entries
from prep.sources.stores.store import Entry
from prep.wording import counted, some
from prep.workspace.schema import GROUP_PREFIX

log = logging.getLogger(__name__)


def read(draft: Draft) -> Iterator[Said]:
    for name in dict.fromkeys(pair.name for pair in draft.options.pairs):
        (at, rows), offered = draft.included("path", "given_split"), draft.pairs[name]
        paths, noun = rows["path"].to_pylist(), f"{name} image"
        if offered.used:
            found = list(map(offered.of_image.get, paths))
        else:
            found = entries(
                pair_masks(rows["path"], offered.files, draft.aside(), draft.visit.spool, noun, "--pair")
            )
        if not any(found):
            raise PrepError(
                f"--pair {name} gives none of the images ({some(paths)}) a file; mend or drop it."
            )
        field = paired_image(name, draft.options.encode)
        yield Said(at, {name: as_entries(found), **_groups(name, found)}, fields=[field])

        paired, (splits, _) = np.array([file is not None for file in found]), numbered(rows["given_split"])
        lacking = ~paired & np.isin(splits, splits[paired])
        if not (count := int(lacking.sum())) or draft.purpose == "predict":
            continue
        if costs_much(count, total := count + int(paired.sum())):
            text = (
                f"--pair {name} has no file for {count:,} of {total:,} images, which would be left out; "
                "check that its files are all there, or give --allow-loss."
            )
            answers = [Answer(["--allow-loss"], "To go on without them")]
            draft.questions.append(
                Question(f"missing {noun}s", "loss", text, list(compress(paths, lacking)), answers)
            )
        log.warning(
            "Filtered %s with no %s: %s.", counted(count, "image"), noun, some(compress(paths, lacking))
        )
        yield unlabelled(at[lacking], f"no {noun}")


def _groups(name: str, found: Sequence[Entry | None]) -> dict[str, pa.Array]:
    """Images that share a file, as hazy copies do their clear original, must share a split."""
    files = list(filter(None, found))
    if len(set(files)) == len(files):
        return {}
    return {GROUP_PREFIX + name: pa.array([file and file.path for file in found], pa.large_string())}
