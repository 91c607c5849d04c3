"""One source with its input images: SRC, or what `--val` or `--test` names."""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from prep.errors import PrepError
from prep.options.base import AnyPath
from prep.sources.containers import CONTAINERS
from prep.sources.containers.container import Contents, Listing
from prep.sources.entries import ReadAhead
from prep.sources.globs import Selection
from prep.sources.layout.masks import masks_among
from prep.sources.listing import list_source
from prep.sources.stores.store import DANGLING_LINK, Entry, Visit
from prep.wording import counted, some

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    split: str | None
    """That all its images are in. Their paths then begin with its name, but those in `listing` do not."""
    listing: Listing
    contents: list[Contents]
    images: list[Entry]
    """Those of `listing.images` come first."""
    left_out: list[str | None]
    """For each of `images`, the rule that filters it before anything is read about it."""
    wanted: list[Entry]
    """Those of `listing.images` that no rule filters."""
    masks: list[Entry]


def open_source(
    location: AnyPath,
    split: str | None,
    visit: Visit,
    selection: Selection,
    avoid: frozenset[str],
    *,
    has_masks: bool | None,
) -> Source:
    """`has_masks` says whether there are masks among its images, and is None if that is for names to tell."""
    prefix = prefix_of(split)
    listing = list_source(location, visit, avoid, selection.exclude, prefix)
    contents = _open_containers(listing)
    masks: list[Entry] = []
    strays: list[Entry] = []
    if has_masks is not False:
        excluded = {entry for entry in listing.images if selection.exclude.match(prefix + entry.path)}
        masks, strays = masks_among(listing.images, excluded, expected=bool(has_masks))
        listing.remove({entry.path for entry in (*masks, *strays)})
    if strays:
        log.warning(
            "Filtered %s named like a mask, as the other images have none: %s.",
            *(counted(len(strays), "file"), some(entry.path for entry in strays)),
        )
    if extras := listing.extra_members():
        log.warning(
            "Filtered %s beside a sample's own: %s.", counted(len(extras), "image"), some(sorted(extras))
        )

    rules = {prefix + path: "a further image of its WebDataset sample" for path in extras}
    rules |= {prefix + entry.path: "named like a mask" for entry in strays}
    images = _below(prefix, [*listing.images, *listing.described, *strays])
    rules |= selection.left_out([image.path for image in images])
    left_out = [rules.get(image.path) for image in images]
    wanted = [entry for entry, reason in zip(listing.images, left_out, strict=False) if not reason]
    return Source(split, listing, contents, images, left_out, wanted, _below(prefix, masks))


def open_pictures(location: AnyPath, visit: Visit) -> Source:
    """A source to match another against. Its labels, splits and sidecars can neither stop nor filter."""
    listing = list_source(location, visit)
    _open_containers(listing)
    with suppress(PrepError):  # what may not be a mask is compared too
        listing.remove({mask.path for mask in masks_among(listing.images, (), expected=False)[0]})
    if not (images := sorted([*listing.images, *listing.described])):
        raise no_images(location, {})
    left_out = [DANGLING_LINK if image.dangling else None for image in images]
    return Source(None, listing, [], images, left_out, [], [])


def prefix_of(split: str | None) -> str:
    return f"{split}/" if split else ""


def no_images(location: AnyPath, skipped: Mapping[str, int]) -> PrepError:
    held = ", ".join(f"{count:,} {kind}" for kind, count in skipped.items())
    return PrepError(
        f"{os.fspath(location)} holds no images{f' (only: {held})' if held else ''}; "
        "give a folder of images, a zip or a tar."
    )


def _open_containers(listing: Listing) -> list[Contents]:
    return [contents for container in CONTAINERS.values() if (contents := container.open(listing, ReadAhead))]


def _below(prefix: str, entries: list[Entry]) -> list[Entry]:
    return [entry._replace(path=prefix + entry.path) for entry in entries] if prefix else entries
