"""Which images are segmentation masks, and whose, by their paths."""

import logging
import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from prep.errors import PrepError
from prep.sources.layout import IMAGE_FOLDERS, Names
from prep.sources.stores.store import Entry
from prep.splits import split_name
from prep.wording import counted, some

_MASK_FOLDERS = frozenset({"annotations", "labels", "mask", "masks", "segmentationclass", "segmentations"})
_MASK_ENDING = re.compile(r"[-_.](?:gt|l|label|mask|seg|segmentation)$", re.IGNORECASE)
_PLAIN_MASK_ENDING = re.compile(r"[-_.](?:mask|segmentation)$", re.IGNORECASE)
_SPLIT_AND_KIND = re.compile(r"([a-z]+)[-_]([a-z]+)")
_MOST_STRAYS = 10

log = logging.getLogger(__name__)


def masks_among(
    listed: Sequence[Entry], excluded: Collection[Entry], *, expected: bool
) -> tuple[list[Entry], list[Entry]]:
    """The images that are plainly masks, by their folder or by being `a_mask.png` beside `a.jpg`.

    If masks are `expected` here, any usual ending marks one, and so does a JPEG's. Otherwise a few such
    files make no segmentation dataset, and are returned second, as strays. The mask of an `excluded`
    image is still a mask.
    """
    images = [image for image in listed if image not in excluded] if excluded else listed
    folders = _mask_folders({posixpath.dirname(image.path) for image in images})
    ending = _MASK_ENDING if expected else _PLAIN_MASK_ENDING
    named = {
        image: ending.sub("", stem)
        for image in images
        if ending.search(stem := posixpath.splitext(image.path)[0])
        and (expected or image.suffix not in (".jpg", ".jpeg"))
    }
    stems = set(named.values()).intersection(posixpath.splitext(image.path)[0] for image in listed if named)
    masks = [
        image for image in images if posixpath.dirname(image.path) in folders or named.get(image) in stems
    ]
    if not masks:
        return [], []
    taken = set(masks)
    owners = {name for mask in masks for name in (_stem(mask), _MASK_ENDING.sub("", _stem(mask)))}
    is_paired = any(_stem(image) in owners for image in images if image not in taken)
    others = len(images) - len(masks)
    are_few = others > 2 and len(masks) <= min(_MOST_STRAYS, max(1, others // 10))
    if are_few and not expected and not (folders and is_paired):
        return [], masks
    if not is_paired:
        raise PrepError(
            f"Images such as {masks[0].path} look like masks, but none has the stem of an image; name each "
            "after its image, or leave them out with --exclude."
        )
    log.info("Taking %s (%s) as masks.", counted(len(masks), "image"), some((m.path for m in masks), 1))
    return masks, []


def _mask_folders(folders: set[str]) -> set[str]:
    """Those at or below a `masks` beside an `images`, or a `train_masks` beside a `train`."""
    trees = [tuple(folder.split("/")) for folder in folders]
    steps = {(names[:i], *_split_and_kind(name)) for names in trees for i, name in enumerate(names)}
    of_images = {
        (parent, split) for parent, split, kind in steps if kind in IMAGE_FOLDERS or (split and not kind)
    }

    def is_mask_step(parent: Names, name: str) -> bool:
        split, kind = _split_and_kind(name)
        return kind in _MASK_FOLDERS and (parent, split) in of_images

    return {
        "/".join(names) for names in trees if any(is_mask_step(names[:i], n) for i, n in enumerate(names))
    }


def _split_and_kind(name: str) -> tuple[str | None, str]:
    """`train_masks` is ("train", "masks"), `valid` is ("val", ""), and `masks` is (None, "masks")."""
    if split := split_name(name):
        return split, ""
    match = _SPLIT_AND_KIND.fullmatch(name.lower())
    return (split, match[2]) if match and (split := split_name(match[1])) else (None, name.lower())


def _stem(image: Entry) -> str:
    return posixpath.splitext(posixpath.basename(image.path))[0]


def pair_masks(
    paths: Sequence[str],
    masks: Sequence[Entry],
    aside: Sequence[str],
    noun: str = "mask",
    flag: str = "--masks",
) -> list[Entry | None]:
    """Each image's mask: the one of the same stem whose folders end like the image's, or the other way.

    A mask that fits one of the images left `aside` better than any other is that image's. Second images are
    paired alike, under another `noun` and `flag`.
    """
    places, others = ([_place(path) for path in own] for own in (paths, aside))
    by_place = _without_those_of(
        others, places, _by_place(masks, {place[-1] for place in (*places, *others)}, noun)
    )
    if not (masks := list(by_place.values())):
        return [None] * len(paths)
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

    if not found:
        raise PrepError(
            f"No {noun} ({some(mask.path for mask in masks)}) has the stem of an image ({some(paths)}); "
            f"name each {noun} after its image, or give {flag} a template."
        )
    if len(found) < len(masks):
        used = {mask.path for mask in found.values()}
        spare = [mask.path for mask in masks if mask.path not in used]
        log.warning("%s without an image: %s.", counted(len(spare), noun), some(spare))
    return [found.get(place) for place in places]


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
        place = (*folders, stem if stem in stems else _MASK_ENDING.sub("", stem))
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
        split, kind = _split_and_kind(name)
        if kind and kind not in IMAGE_FOLDERS and kind not in _MASK_FOLDERS:
            telling.append(name)
        elif split:
            telling.append(split)
    return tuple(telling)


def _endings(place: Names) -> Iterable[Names]:
    return (place[start:] for start in range(len(place)))
