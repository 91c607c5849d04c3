"""Second images. An image without one is filtered, unless its whole split has none, as test may."""

import logging
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import as_mask, digests, numbered, wide
from prep.errors import PrepError
from prep.sources.annotations.draft import Draft, Said, paired_image, unlabelled
from prep.sources.layout.by_stem import pair_masks
from prep.sources.layout.partners import partners_of
from prep.sources.questions import Answer, Question, costs_much
from prep.sources.stores.cells import each_entry
from prep.spill import each_cell
from prep.wording import counted, some
from prep.workspace.schema import GROUP_PREFIX

log = logging.getLogger(__name__)


def read(draft: Draft) -> Iterator[Said]:
    for name in dict.fromkeys(pair.name for pair in draft.options.pairs):
        (at, rows), offered = draft.included("path", "given_split"), draft.pairs[name]
        paths, noun, spool = rows["path"], f"{name} image", draft.visit.spool
        if offered.used:
            found = partners_of(paths, offered.of_image, spool)
        else:
            found = pair_masks(paths, offered.files, draft.aside(), spool, noun, "--pair")
        if found.null_count == len(found):
            raise PrepError(
                f"--pair {name} gives none of the images ({some(each_cell(paths))}) a file; mend or drop it."
            )
        field = paired_image(name, draft.options.encode)
        yield Said(at, {name: found, **_groups(name, found)}, fields=[field])

        paired, (splits, _) = as_mask(found.is_valid()), numbered(rows["given_split"])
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
                Question(f"missing {noun}s", "loss", text, paths.filter(lacking).to_pylist(), answers)
            )
        log.warning(
            "Filtered %s with no %s: %s.",
            counted(count, "image"),
            noun,
            some(each_cell(paths.filter(lacking))),
        )
        yield unlabelled(at[lacking], f"no {noun}")


def _groups(name: str, found: pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
    """Images that share a file, as hazy copies do their clear original, must share a split."""
    names = np.sort(digests(map(ascii, each_entry(found))))
    return (
        {GROUP_PREFIX + name: wide(pc.struct_field(found, "path"))} if (names[1:] == names[:-1]).any() else {}
    )
