"""One source with its input images: SRC, or what `--val` or `--test` names."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from prep.errors import PrepError
from prep.options.base import AnyPath
from prep.options.resize import ResizeOptions
from prep.options.templates import Template
from prep.sources.containers import CONTAINERS
from prep.sources.containers.container import Contents, Listing, Opening
from prep.sources.entries import ReadAhead
from prep.sources.globs import Selection
from prep.sources.layout.masks import masks_among
from prep.sources.layout.reading import Layout, check_quick
from prep.sources.listing import list_source
from prep.sources.masks import SourceMasks, by_names, by_templates
from prep.sources.pairs import Offered, take_from
from prep.sources.stores.packed import Entries, Keyed, paths_of
from prep.sources.stores.store import DANGLING_LINK, Entry, Visit
from prep.wording import counted, some

UNMATCHED = "not matched by --layout"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    split: str | None
    """That all its images are in. Their paths then begin with its name, but those in `listing` do not."""
    listing: Listing
    contents: list[Contents]
    images: Entries
    """Those of `listing.images` come first."""
    left_out: list[str | None]
    """For each of `images`, the rule that filters it before anything is read about it."""
    wanted: Entries
    """Those of `listing.images` that no rule filters."""
    masks: SourceMasks
    """With the paths of `images`."""
    pairs: Mapping[str, Offered] = field(default_factory=dict)


@dataclass(frozen=True)
class Rules:
    """What the options say of every source."""

    options: ResizeOptions
    selection: Selection
    layout: Layout | None
    mask_templates: Sequence[Template]
    has_masks: bool | None
    """Whether masks are among the images. None if that is for names to tell."""
    avoid: frozenset[str]
    """The real paths of the folders that are other sources."""


def open_source(location: AnyPath, split: str | None, visit: Visit, rules: Rules) -> Source:
    prefix, selection, layout = (
        prefix_of(split),
        rules.selection,
        rules.layout and rules.layout.for_source(split),
    )
    listing = list_source(location, visit, rules.avoid, selection.exclude, prefix)
    contents = _open_containers(listing, visit, rules.options, lambda path: selection.admits(prefix + path))
    if layout:
        check_quick(layout.templates, paths_of(listing.images), "--layout")
    listed = listing.images if selection.exclude else ()
    excluded = {entry for entry in listed if selection.exclude.match(prefix + entry.path)}
    pairs = (
        take_from(listing, rules.options.pairs, layout, excluded, location, visit, prefix) if layout else {}
    )
    masks = SourceMasks()
    if layout and rules.mask_templates:
        masks = by_templates(rules.mask_templates, layout, listing, excluded, location, visit, prefix)
    elif rules.has_masks is not False:
        masks = by_names(listing.images, excluded, expected=bool(rules.has_masks), guessed=not layout)
    listing.remove(Keyed(_below("", masks.files, masks.strays)))
    if extras := listing.extra_members():
        log.warning(
            "Filtered %s beside a sample's own: %s.", counted(len(extras), "image"), some(sorted(extras))
        )

    reasons = {prefix + path: "a further image of its WebDataset sample" for path in extras}
    reasons |= {prefix + entry.path: "named like a mask" for entry in masks.strays}
    images = _below(prefix, listing.images, listing.described, masks.strays)
    if layout:
        matches = zip(images, layout.matches(image.path for image in listing.images), strict=False)
        reasons |= {image.path: UNMATCHED for image, match in matches if not match}
    reasons |= selection.left_out(lambda: paths_of(images))
    left_out = list(map(reasons.get, paths_of(images)))
    wanted = listing.images.only(not reason for reason in left_out)
    masks = replace(masks, files=_below(prefix, masks.files))
    return Source(split, listing, contents, images, left_out, wanted, masks, pairs)


def open_pictures(options: ResizeOptions, visit: Visit) -> Source:
    """A source to match another against. Its labels, splits and sidecars can neither stop nor filter."""
    listing = list_source(options.source, visit)
    _open_containers(listing, visit, options, lambda _: True)
    with suppress(PrepError):  # what may not be a mask is compared too
        listing.remove(Keyed(masks_among(listing.images, (), expected=False)[0]))
    if not (images := _below("", listing.images, listing.described).sorted()):
        raise no_images(options.source, {})
    left_out = [DANGLING_LINK if image.dangling else None for image in images]
    return Source(None, listing, [], images, left_out, Entries(), SourceMasks())


def prefix_of(split: str | None) -> str:
    return f"{split}/" if split else ""


def no_images(location: AnyPath, skipped: Mapping[str, int]) -> PrepError:
    held = ", ".join(f"{count:,} {kind}" for kind, count in skipped.items())
    return PrepError(
        f"{os.fspath(location)} holds no images{f' (only: {held})' if held else ''}; "
        "give a folder of images, a zip or a tar."
    )


def _open_containers(
    listing: Listing, visit: Visit, options: ResizeOptions, is_wanted: Callable[[str], bool]
) -> list[Contents]:
    opening = Opening(options, ReadAhead, is_wanted, visit.spool)
    containers = (container for name, container in CONTAINERS.items() if name not in visit.unopened)
    return [contents for container in containers if (contents := container.open(listing, opening))]


def _below(prefix: str, *lists: Sequence[Entry]) -> Entries:
    joined = Entries()
    for entries in lists:
        joined.extend((entry._replace(path=prefix + entry.path) for entry in entries) if prefix else entries)
    return joined
