"""Segmentation masks. An image without one is filtered, unless its whole split has none, as test may."""

import logging
from collections.abc import Iterator
from itertools import compress

import numpy as np
import pyarrow.compute as pc

from prep.columns import as_mask, numbered
from prep.errors import PrepError
from prep.sources.annotations.draft import MASK, Draft, Said, unlabelled
from prep.sources.layout import IMAGE_FOLDERS
from prep.sources.layout.masks import pair_masks
from prep.wording import counted, some

log = logging.getLogger(__name__)


def read(draft: Draft) -> Iterator[Said]:
    if not draft.masks:
        return
    at, rows = draft.included("path", "given_split", "label")
    paths = rows["path"].to_pylist()
    yield Said(at, {MASK.name: pair_masks(paths, draft.masks)}, fields=[MASK])

    masked = as_mask(draft.rows[MASK.name].is_valid())[at]
    splits, _ = numbered(rows["given_split"])
    bare = ~masked & np.isin(splits, splits[masked])
    lost = bare
    # Folders beside `images`, such as `depth` or `SegmentationObject`, hold neither samples nor classes.
    folders = pc.utf8_lower(rows["label"].fill_null(""))
    if IMAGE_FOLDERS.issuperset((with_masks := folders.filter(masked).unique()).to_pylist()):
        lost = bare & as_mask(pc.is_in(folders, with_masks))
        yield unlabelled(at)
    count, total = int(lost.sum()), int(lost.sum() + masked.sum())
    if not draft.options.masks and count > max(1, total // 4):  # masks that nobody asked for
        raise PrepError(
            f"Files such as {draft.masks[0].path} look like masks, but {count:,} of {total:,} images have "
            f"none ({some(compress(paths, lost))}); give the masks' folder as --masks to keep only the "
            "images that have one, or leave the masks out with --exclude."
        )
    if count := int(bare.sum()):
        log.warning("Filtered %s without a mask: %s.", counted(count, "image"), some(compress(paths, bare)))
        yield unlabelled(at[bare], "no mask")
