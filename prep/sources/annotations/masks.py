"""Segmentation masks. An image without one is filtered, unless its whole split has none, as test may."""

import logging
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from prep.columns import as_mask, numbered
from prep.errors import UsageError
from prep.sources.annotations.draft import MASK, Draft, Said, unlabelled
from prep.sources.containers.blank import BLANK
from prep.sources.layout import IMAGE_FOLDERS
from prep.sources.layout.by_stem import pair_masks
from prep.sources.layout.partners import partners_of
from prep.sources.questions import Answer, Question, costs_much
from prep.sources.stores.cells import as_entries
from prep.spill import each_cell
from prep.splits import TEST
from prep.wording import counted, some

log = logging.getLogger(__name__)


def read(draft: Draft) -> Iterator[Said]:
    options, found = draft.options, as_entries([])
    if draft.masks:
        at, rows = draft.included("path", "given_split", "label")
        paths = rows["path"]
        found = (
            partners_of(paths, draft.mask_of, draft.visit.spool)
            if draft.mask_of
            else pair_masks(paths, draft.masks, draft.aside(), draft.visit.spool)
        )
    if found.null_count == len(found):
        if options.missing_masks or (options.masks_drawn and not options.pair) or options.mask_fill:
            raise UsageError(
                "--missing-masks, --mask-fill and --masks-drawn are for masks, and there are none; add "
                "--masks."
            )
        return
    yield Said(at, {MASK.name: found}, fields=[MASK])

    masked = as_mask(draft.rows[MASK.name].is_valid())[at]
    if options.masks and (stored := masked & as_mask(found.is_null())).any():
        log.warning(
            "Kept the mask that is stored with %s, as --masks has no other: %s.",
            counted(int(stored.sum()), "image"),
            some(each_cell(paths.filter(stored))),
        )
    splits, _ = numbered(rows["given_split"])
    bare = lacking = ~masked & np.isin(splits, splits[masked])
    if options.missing_masks == "empty":  # all of train may be free of defects
        bare = lacking = bare | (~masked & ~as_mask(pc.equal(rows["given_split"], TEST)))
    # Folders beside `images`, such as `depth` or `SegmentationObject`, hold neither samples nor classes.
    folders = pc.utf8_lower(rows["label"].fill_null(""))
    if not draft.layout and IMAGE_FOLDERS.issuperset(
        (with_masks := folders.filter(masked).unique()).to_pylist()
    ):
        lacking = bare & as_mask(pc.is_in(folders, with_masks))
        yield unlabelled(at)
    count, total = int(lacking.sum()), int(lacking.sum() + masked.sum())
    if options.missing_masks == "empty":
        log.info("Gave an empty mask to %s.", counted(count, "image"))
        yield Said(at[lacking], {MASK.name: [BLANK] * count})
    if options.missing_masks == "empty" or draft.purpose == "predict":
        bare = bare & ~lacking
    elif not options.missing_masks and (
        costs_much(count, total) if options.masks else count > max(1, total // 4)
    ):
        text = (
            f"Files such as {draft.masks[0].path} are taken for masks, but {count:,} of {total:,} images "
            "have "
            "none; say what becomes of those with --missing-masks, or leave the masks out with --exclude."
        )
        answers = [
            Answer(["--missing-masks", "filter"], "To leave them out (as --allow-loss does)"),
            Answer(["--missing-masks", "empty"], "If they show only background"),
        ]
        draft.questions.append(
            Question("missing masks", "loss", text, paths.filter(lacking).to_pylist(), answers)
        )
    if count := int(bare.sum()):
        log.warning(
            "Filtered %s without a mask: %s.", counted(count, "image"), some(each_cell(paths.filter(bare)))
        )
        yield unlabelled(at[bare], "no mask")
