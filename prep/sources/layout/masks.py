"""Which images are segmentation masks, by their paths."""

import logging
import posixpath
import re
from collections.abc import Collection, Iterable
from itertools import compress
from operator import attrgetter

import numpy as np
import pyarrow as pa

from prep.columns import Ints
from prep.errors import PrepError
from prep.sources.layout import IMAGE_FOLDERS, Names
from prep.sources.stores.packed import Entries, Keyed, runs
from prep.sources.stores.store import Entry
from prep.splits import split_name
from prep.wording import counted, some
from prep.workspace.cache import find
from prep.workspace.pieces import hashed

MASK_FOLDERS = frozenset({"annotations", "labels", "mask", "masks", "segmentationclass", "segmentations"})
MASK_ENDING = re.compile(r"[-_.](?:gt|l|label|mask|seg|segmentation)$", re.IGNORECASE)
_PLAIN_MASK_ENDING = re.compile(r"[-_.](?:mask|segmentation)$", re.IGNORECASE)
_SPLIT_AND_KIND = re.compile(r"([a-z]+)[-_]([a-z]+)")
_MOST_STRAYS = 10

log = logging.getLogger(__name__)


def masks_among(
    listed: Entries, excluded: Collection[Entry], *, expected: bool
) -> tuple[Entries, list[Entry]]:
    """The images that are plainly masks, by their folder or by being `a_mask.png` beside `a.jpg`.

    If masks are `expected` here, any usual ending marks one, and so does a JPEG's. Otherwise a few such
    files make no segmentation dataset, and are returned second, as strays. The mask of an `excluded`
    image is still a mask.
    """
    images = listed.where(lambda image: image not in excluded) if excluded else listed
    folders = _mask_folders({posixpath.dirname(image.path) for image in images})
    ending = MASK_ENDING if expected else _PLAIN_MASK_ENDING

    def named_after(image: Entry) -> str | None:
        is_named = ending.search(stem := image.stem) and (expected or image.suffix not in (".jpg", ".jpeg"))
        return ending.sub("", stem) if is_named else None

    def is_mask(image: Entry) -> bool:
        return posixpath.dirname(image.path) in folders or (named_after(image) or "") in stems

    stems = Keyed(listed if any(map(named_after, images)) else (), attrgetter("stem"))
    chosen = np.fromiter(map(is_mask, images if folders or stems else ()), bool)
    if not chosen.any():
        return Entries(), []
    masks = images.only(chosen)
    owners = hashes_of(name for stem in map(_stem, masks) for name in {stem, MASK_ENDING.sub("", stem)})
    owners.sort()
    is_paired = (find(owners, hashes_of(map(_stem, compress(images, ~chosen)))) >= 0).any()
    others = len(images) - len(masks)
    are_few = others > 2 and len(masks) <= min(_MOST_STRAYS, max(1, others // 10))
    if are_few and not expected and not (folders and is_paired):
        return Entries(), list(masks)
    if not is_paired:
        raise PrepError(
            f"Images such as {masks[0].path} look like masks, but none has the stem of an image; name each "
            "after its image, or leave them out with --exclude."
        )
    log.info("Taking %s (%s) as masks.", counted(len(masks), "image"), some((m.path for m in masks), 1))
    return masks, []


def hashes_of(names: Iterable[str]) -> Ints:
    """They stand in for the names where a chance agreement does no harm."""
    return np.concatenate([hashed(pa.array(run, pa.large_string())) for run in runs(names)])


def _mask_folders(folders: set[str]) -> set[str]:
    """Those at or below a `masks` beside an `images`, or a `train_masks` beside a `train`."""
    trees = [tuple(folder.split("/")) for folder in folders]
    steps = {(names[:i], *split_and_kind(name)) for names in trees for i, name in enumerate(names)}
    of_images = {
        (parent, split) for parent, split, kind in steps if kind in IMAGE_FOLDERS or (split and not kind)
    }

    def is_mask_step(parent: Names, name: str) -> bool:
        split, kind = split_and_kind(name)
        return kind in MASK_FOLDERS and (parent, split) in of_images

    return {
        "/".join(names) for names in trees if any(is_mask_step(names[:i], n) for i, n in enumerate(names))
    }


def split_and_kind(name: str) -> tuple[str | None, str]:
    """`train_masks` is ("train", "masks"), `valid` is ("val", ""), and `masks` is (None, "masks")."""
    if split := split_name(name):
        return split, ""
    match = _SPLIT_AND_KIND.fullmatch(name.lower())
    return (split, match[2]) if match and (split := split_name(match[1])) else (None, name.lower())


def _stem(image: Entry) -> str:
    return posixpath.basename(image.stem)
