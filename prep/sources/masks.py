"""Pair segmentation masks with their images."""

import logging
import posixpath
import re
from collections.abc import Iterable, Sequence

from prep.errors import PrepError
from prep.sources.entries import Entry
from prep.sources.layout import IMAGE_FOLDERS, Names
from prep.sources.splits import split_name
from prep.wording import counted, some

_MASK_FOLDERS = frozenset({"annotations", "labels", "mask", "masks", "segmentationclass", "segmentations"})
_MASK_ENDING = re.compile(r"[-_.](?:gt|label|mask|seg|segmentation)$", re.IGNORECASE)

log = logging.getLogger(__name__)


def masks_among(images: Sequence[Entry]) -> list[Entry]:
    """The images that are plainly masks: in a `masks` folder beside an `images` one, or a shard's own."""
    folders = {tuple(posixpath.dirname(image.path).split("/")) for image in images}
    places = {(names[:i], name.lower()) for names in folders for i, name in enumerate(names)}
    beside_images = {parent for parent, name in places if name in IMAGE_FOLDERS}
    mask_folders = {
        "/".join(names)
        for names in folders
        if any(name.lower() in _MASK_FOLDERS and names[:i] in beside_images for i, name in enumerate(names))
    }
    masks = [
        image
        for image in images
        if posixpath.dirname(image.path) in mask_folders or image.path.endswith(".mask.png")
    ]
    if not masks:
        return []
    stems = {_MASK_ENDING.sub("", _place(mask.path)[-1]) for mask in masks}
    mask_paths = {mask.path for mask in masks}
    paired = any(_place(image.path)[-1] in stems for image in images if image.path not in mask_paths)
    return masks if paired else []


def pair_masks(paths: Sequence[str], masks: Sequence[Entry]) -> list[Entry | None]:
    """Each image's mask: the one of the same stem whose folders end like the image's, or the other way."""
    places = [_place(path) for path in paths]
    stems = {place[-1] for place in places}
    by_place: dict[Names, Entry] = {}
    for mask in masks:
        *folders, stem = _place(mask.path)
        place = (*folders, stem if stem in stems else _MASK_ENDING.sub("", stem))
        if by_place.setdefault(place, mask) is not mask:
            raise PrepError(
                f"The masks {by_place[place].path} and {mask.path} belong to the same image; remove one."
            )

    owners: dict[Names, Names] = {}  # the place of a mask's image
    for place in places:
        ending = next((ending for ending in _endings(place) if ending in by_place), None)
        if ending and owners.setdefault(ending, place) != place:
            raise PrepError(
                f"The mask {by_place[ending].path} fits both {'/'.join(owners[ending])} and "
                f"{'/'.join(place)}; arrange the masks in the same folders as the images."
            )
    found = {place: by_place[ending] for ending, place in owners.items()}
    unpaired = set(places) - found.keys()
    for place, mask in by_place.items():
        ending = next((ending for ending in _endings(place) if ending in unpaired), None)
        if place not in owners and ending and found.setdefault(ending, mask) is not mask:
            raise PrepError(
                f"The masks {found[ending].path} and {mask.path} both fit {'/'.join(ending)}; "
                "give --masks the folder that holds the right one."
            )

    if not found:
        raise PrepError(
            f"No mask ({some(mask.path for mask in masks)}) has the stem of an image ({some(paths)}); "
            "name each mask after its image."
        )
    used = {mask.path for mask in found.values()}
    if spare := [mask.path for mask in masks if mask.path not in used]:
        log.warning("%s without an image: %s.", counted(len(spare), "mask"), some(spare))
    return [found.get(place) for place in places]


def _place(path: str) -> Names:
    """A file's folders and stem, without what differs between an image's tree and its mask's."""
    *folders, stem = posixpath.splitext(path)[0].split("/")
    telling = (
        name for name in folders if name.lower() not in IMAGE_FOLDERS and name.lower() not in _MASK_FOLDERS
    )
    return (*(split_name(name) or name for name in telling), stem)


def _endings(place: Names) -> Iterable[Names]:
    return (place[start:] for start in range(len(place)))
