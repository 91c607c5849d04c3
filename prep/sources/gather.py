"""Gather the input images of all sources, with what their folders and sidecars say about them."""

import logging
import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise
from pathlib import Path

from prep.errors import PrepError
from prep.format import remote
from prep.options.base import AnyPath
from prep.options.resize import ResizeOptions
from prep.sources.entries import DANGLING, Entry
from prep.sources.globs import Globs
from prep.sources.layout import IMAGE_FOLDERS, Meaning, Names, read_layout, split_in
from prep.sources.listing import OTHER, Listing, list_source, report_unread
from prep.sources.masks import masks_among, pair_masks
from prep.sources.sidecars import Sidecars, read_sidecars
from prep.sources.splits import split_name
from prep.wording import counted, some

DANGLING_LINK = "a link whose target is missing"

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Image:
    """An input image, as far as it is known before decoding."""

    entry: Entry
    split: str | None = None
    label: str | None = None
    folder: str = ""
    text: str | None = None
    mask: Entry | None = None
    left_out: str | None = None
    """Why a rule filters it."""
    warning: str | None = None


@dataclass
class Gathered:
    images: list[Image] = field(default_factory=list)
    """Sorted by path."""
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    """From JSON sidecars: by column, then by path."""
    skipped: Counter[str] = field(default_factory=Counter)
    """The files that are not input images, by kind."""
    has_boxes: bool = False
    has_pixel_texts: bool = False
    """Whether the texts seem to be annotations in pixels of the originals."""
    has_class_ids: bool = False
    """Whether the labels are the numbers in WebDataset's `.cls` members."""

    def included(self) -> list[Image]:
        return [image for image in self.images if image.left_out is None]


def gather(options: ResizeOptions, spool: Path) -> Gathered:
    """List SRC, `--val`, `--test` and `--masks`. The paths of the extra splits begin `val/` and `test/`."""
    extra = {name: source for name, source in (("val", options.val), ("test", options.test)) if source}
    apart = frozenset(map(_real, filter(None, [*extra.values(), options.masks])))
    include, exclude = Globs(options.include), Globs(options.exclude)
    gathered, masks = Gathered(), []
    masks_apart = options.masks and _real(options.masks) != _real(options.source)
    if options.masks and masks_apart:
        masks = list_source(options.masks, spool, gathered.skipped).images

    for split, source in [(None, options.source), *extra.items()]:
        if split and any(image.split == split for image in gathered.images):
            raise PrepError(f"{os.fspath(options.source)} has a {split} split already; drop --{split}.")
        prefix = f"{split}/" if split else ""
        listing = list_source(source, spool, gathered.skipped, apart, exclude, prefix)
        if not masks_apart:
            candidates = [entry for entry in listing.images if not exclude.match(prefix + entry.path)]
            beside = set(masks_among(candidates, expected=bool(options.masks)))
            listing.images = [entry for entry in listing.images if entry not in beside]
            masks += [_below(split, mask) for mask in sorted(beside)]
        images = [Image(_below(split, entry)) for entry in listing.images]
        _apply_globs(images, include, exclude)
        _describe(gathered, images, listing, split, options)
        if not images:
            held = ", ".join(f"{count:,} {kind}" for kind, count in gathered.skipped.items())
            raise PrepError(
                f"{os.fspath(source)} holds no images{f' (only: {held})' if held else ''}; "
                "give a folder of images, a zip or a tar."
            )
        if split is None and extra:
            for image in images:
                image.split = image.split or "train"
        gathered.images += images
        _warn_of_labels_above(source)

    gathered.images.sort(key=lambda image: image.entry.path)
    _check_paths_differ(gathered.images)
    if unmatched := [*include.unmatched, *exclude.unmatched]:
        log.warning(
            "No file matches %s; globs match paths below SRC, such as %s.",
            some(unmatched),
            gathered.images[0].entry.path,
        )
    if not gathered.included():
        raise PrepError(
            f"No image is left, see {gathered.images[0].entry.path} ({gathered.images[0].left_out}); "
            "mend that and run again."
        )
    if options.masks and not masks:
        raise PrepError(
            f"{os.fspath(options.masks)} holds no masks; give --masks their own folder, or name each like "
            "a_mask.png for a.jpg."
        )
    if masks:
        gathered.skipped["mask"] = len(masks)
        _attach_masks(gathered.included(), masks)
    return gathered


def _real(source: AnyPath) -> str:
    return remote.absolute(source) if remote.is_url(source) else os.path.realpath(source)


def _apply_globs(images: Sequence[Image], include: Globs, exclude: Globs) -> None:
    for image in images if include or exclude else ():
        if include and not include.match(image.entry.path):
            image.left_out = "not matched by --include"
        if exclude.match(image.entry.path):
            image.left_out = "matched by --exclude"


def _describe(
    gathered: Gathered, images: Sequence[Image], listing: Listing, split: str | None, options: ResizeOptions
) -> None:
    """Fill in what folders and sidecars say of a listing's images, and count its other files."""
    extras = listing.extra_members()
    for entry, image in zip(listing.images, images, strict=True):
        if entry.path in extras:
            image.left_out = image.left_out or "a further image of its WebDataset sample"
    if extras:
        log.warning(
            "Filtered %s beside a sample's own: %s.", counted(len(extras), "image"), some(sorted(extras))
        )
    wanted = [entry for entry, image in zip(listing.images, images, strict=True) if not image.left_out]
    meanings = _meanings(listing, wanted, split, {image.label for image in gathered.images if image.label})
    tables = frozenset(map(remote.absolute, options.labels))
    sidecars = read_sidecars(listing, wanted, tables)
    for entry, image in zip(listing.images, images, strict=True):
        if image.left_out:
            continue
        image.split, image.label, image.folder = meanings[posixpath.dirname(entry.path)]
        image.text = sidecars.texts.get(entry.path)
        image.warning = sidecars.warnings.get(entry.path)
        if (class_id := sidecars.class_ids.get(entry.path)) is not None:
            image.label = str(class_id) if class_id >= 0 else None
        elif sidecars.from_labels_tree and (sidecars.are_boxes or sidecars.are_in_pixels):
            image.label = None
        if entry.kind == DANGLING:
            image.left_out = DANGLING_LINK

    gathered.has_boxes |= sidecars.are_boxes
    gathered.has_pixel_texts |= sidecars.are_in_pixels
    gathered.has_class_ids |= bool(sidecars.class_ids)
    prefix = f"{split}/" if split else ""
    for name, values in sidecars.columns.items():
        gathered.columns.setdefault(name, {}).update({prefix + path: value for path, value in values.items()})
    gathered.skipped.update(_other_files(listing, sidecars, tables, all_wanted=len(wanted) == len(images)))


def _other_files(
    listing: Listing, sidecars: Sidecars, tables: frozenset[str], *, all_wanted: bool
) -> dict[str, int]:
    by_kind = defaultdict(list)
    for path, (entry, kind) in listing.others.items():
        by_kind[
            "sidecar" if path in sidecars.used else "label table" if entry.file in tables else kind
        ].append(path)
    report_unread(by_kind)
    unused = [path for path in by_kind.get(OTHER, ()) if path.lower().endswith((".txt", ".json"))]
    if all_wanted and len(unused) > max(3, len(listing.images) // 4):
        log.warning(
            "Not read: %s (%s); a sidecar lies beside its image, or in a labels tree beside the images tree.",
            counted(len(unused), "text or JSON file"),
            some(sorted(unused)),
        )
    return {kind: len(paths) for kind, paths in by_kind.items()}


def _warn_of_labels_above(source: AnyPath) -> None:
    """A YOLO data.yaml names `images/train`, whose boxes lie outside it."""
    path = Path(source).absolute()
    for folder in (path, path.parent):
        if folder.name.lower() in IMAGE_FOLDERS and any(islice(folder.glob("../labels/**/*.txt"), 1)):
            log.warning(
                "The boxes in %s are not read; to keep them, give %s as SRC.",
                folder.parent / "labels",
                folder.parent,
            )


def _meanings(
    listing: Listing, wanted: Sequence[Entry], split: str | None, classes: set[str]
) -> dict[str, Meaning]:
    """The meaning of the folders of the wanted images."""

    def read(images: Sequence[Entry]) -> dict[str, Meaning]:
        folders = {posixpath.dirname(entry.path) for entry in images}
        return read_layout(
            {folder: _names(listing, folder) for folder in folders}, split=split, classes=classes
        )

    meanings = read(wanted)
    # Globs can clear away a folder that hides the layout, but they leave a last class its name.
    if (
        len(wanted) < len(listing.images)
        and len({meaning.label for meaning in meanings.values()} - {None}) < 2
    ):
        whole = read(listing.images)
        if not any((whole[folder].label or "").lower() in IMAGE_FOLDERS for folder in meanings):
            return whole
    return meanings


def _names(listing: Listing, folder: str) -> Names:
    """The names that lead to a folder. A shard is no folder, though its name may give its split."""
    names = folder.split("/") if folder else []
    if shard := listing.shard_of(folder):
        at = shard.count("/")
        split = None if any(map(split_name, names[:at])) else split_in(names[at])
        names[at : at + 1] = [split] if split else []
    return tuple(names)


def _below(split: str | None, entry: Entry) -> Entry:
    return entry._replace(path=f"{split}/{entry.path}") if split else entry


def _check_paths_differ(images: Sequence[Image]) -> None:
    for before, after in pairwise(images):
        if before.entry.path == after.entry.path:
            raise PrepError(
                f"{before.entry.file} and {after.entry.file} both give the path {after.entry.path}; "
                "rename one."
            )


def _attach_masks(images: Sequence[Image], masks: Sequence[Entry]) -> None:
    """An image without a mask is filtered, unless its whole split has none, as a test split may."""
    for image, mask in zip(images, pair_masks([image.entry.path for image in images], masks), strict=True):
        image.mask = mask
    masked_splits = {image.split for image in images if image.mask}
    bare = [image for image in images if not image.mask and image.split in masked_splits]
    for image in bare:
        image.left_out, image.label = "no mask", None
    if {(image.label or "").lower() for image in images if image.mask} <= IMAGE_FOLDERS:
        for image in images:
            image.label = None
    if bare:
        log.warning(
            "Filtered %s without a mask: %s.", counted(len(bare), "image"), some(i.entry.path for i in bare)
        )
