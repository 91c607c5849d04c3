"""Gather the input images of all sources, with what their folders and sidecars say about them."""

import fnmatch
import logging
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from prep.errors import PrepError
from prep.format import remote
from prep.options.resize import ResizeOptions
from prep.sources.entries import DANGLING, Entry
from prep.sources.layout import Meaning, Names, read_layout, split_in
from prep.sources.listing import Listing, list_source, report_unread
from prep.sources.masks import masks_among, pair_masks
from prep.sources.sidecars import are_boxes, read_sidecars
from prep.sources.splits import split_name
from prep.wording import counted, some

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
    has_class_ids: bool = False
    """Whether the labels are the numbers in WebDataset's `.cls` members."""

    def included(self) -> list[Image]:
        return [image for image in self.images if image.left_out is None]


def gather(options: ResizeOptions, spool: Path) -> Gathered:
    """List SRC, `--val`, `--test` and `--masks`. The paths of the extra splits begin `val/` and `test/`."""
    extra = {name: source for name, source in (("val", options.val), ("test", options.test)) if source}
    masks_folder = [options.masks] if options.masks else []
    apart = frozenset(
        remote.absolute(source) if remote.is_url(source) else os.path.realpath(source)
        for source in [*extra.values(), *masks_folder]
    )
    gathered = Gathered()
    masks = list_source(options.masks, spool, gathered.skipped).images if options.masks else []
    if options.masks and not masks:
        raise PrepError(f"{os.fspath(options.masks)} holds no images; give --masks the folder of the masks.")

    for split, source in [(None, options.source), *extra.items()]:
        listing = list_source(source, spool, gathered.skipped, apart)
        if not options.masks and (beside := masks_among(listing.images)):
            log.info(
                "Taking %s (%s) as masks.", counted(len(beside), "image"), some((m.path for m in beside), 1)
            )
            taken = set(beside)
            listing.images = [entry for entry in listing.images if entry not in taken]
            masks += [_below(split, mask) for mask in beside]
        if split and any(image.split == split for image in gathered.images):
            raise PrepError(f"{os.fspath(options.source)} has a {split} split already; drop --{split}.")
        _add_listing(gathered, listing, split, options)
        if not listing.images:
            held = ", ".join(f"{count:,} {kind}" for kind, count in gathered.skipped.items())
            raise PrepError(
                f"{os.fspath(source)} holds no images{f' (only: {held})' if held else ''}; "
                "give a folder of images, a zip or a tar."
            )
        if split is None and extra:
            for image in gathered.images:
                image.split = image.split or "train"

    gathered.images.sort(key=lambda image: image.entry.path)
    _check_paths_differ(gathered.images)
    if not gathered.included():
        raise PrepError(
            f"No image is left: {gathered.images[0].entry.path} is {gathered.images[0].left_out}, and so on; "
            "check the globs, which match paths relative to SRC."
        )
    if masks:
        gathered.skipped["mask"] = len(masks)
        _attach_masks(gathered.included(), masks)
    return gathered


def _add_listing(gathered: Gathered, listing: Listing, split: str | None, options: ResizeOptions) -> None:
    include, exclude = _matcher(options.include), _matcher(options.exclude)
    images = [Image(_below(split, entry)) for entry in listing.images]
    for image in images:
        if options.include and not include(image.entry.path):
            image.left_out = "not matched by --include"
        elif options.exclude and exclude(image.entry.path):
            image.left_out = "matched by --exclude"
    wanted = [
        (entry, image) for entry, image in zip(listing.images, images, strict=True) if not image.left_out
    ]

    classes = {image.label for image in gathered.images if image.label}
    shaping = [
        entry for entry in listing.images if not (options.exclude and exclude(_below(split, entry).path))
    ]
    meanings = _meanings(listing, shaping, split, classes)
    # --exclude can clear away a stray folder that hides the layout, but leaves a last class its name.
    if len(shaping) < len(images) and len({meaning.label for meaning in meanings.values()} - {None}) < 2:
        meanings = _meanings(listing, listing.images, split, classes)

    tables = frozenset(map(remote.absolute, options.labels))
    sidecars = read_sidecars(listing, [entry for entry, _ in wanted], tables)
    boxes = sidecars.from_labels_tree or are_boxes(list(sidecars.texts.values()))
    gathered.has_boxes |= boxes
    gathered.has_class_ids |= bool(sidecars.class_ids)
    for entry, image in wanted:
        image.split, image.label, image.folder = meanings[posixpath.dirname(entry.path)]
        image.text = sidecars.texts.get(entry.path)
        image.warning = sidecars.warnings.get(entry.path)
        if (class_id := sidecars.class_ids.get(entry.path)) is not None:
            image.label = str(class_id) if class_id >= 0 else None
        elif sidecars.from_labels_tree:
            image.label = None
        if entry.kind == DANGLING:
            image.left_out = "a link whose target is missing"
    prefix = f"{split}/" if split else ""
    for name, values in sidecars.columns.items():
        gathered.columns.setdefault(name, {}).update({prefix + path: value for path, value in values.items()})
    gathered.images += images

    unread = defaultdict(list)
    for path, (entry, kind) in listing.others.items():
        unread[
            "sidecar" if path in sidecars.used else "label table" if entry.file in tables else kind
        ].append(path)
    gathered.skipped.update({kind: len(paths) for kind, paths in unread.items()})
    report_unread(unread)


def _meanings(
    listing: Listing, images: Sequence[Entry], split: str | None, classes: set[str]
) -> dict[str, Meaning]:
    folders = {posixpath.dirname(entry.path) for entry in images}
    return read_layout({folder: _names(listing, folder) for folder in folders}, split=split, classes=classes)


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


def _matcher(globs: Sequence[str]) -> Callable[[str], bool]:
    """A glob matches a path, its last components, or a folder on the way to it. `*` also matches `/`."""
    patterns = [glob.removeprefix("./").strip("/").replace("**/", "*") for glob in globs]
    spellings = [form.format(glob) for glob in patterns for form in ("{}", "*/{}", "{}/*", "*/{}/*")]
    pattern = re.compile("|".join(map(fnmatch.translate, spellings)) or "(?!)")
    return lambda path: pattern.match(path) is not None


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
        image.left_out = "no mask"
    if bare:
        log.warning(
            "Filtered %s without a mask: %s.", counted(len(bare), "image"), some(i.entry.path for i in bare)
        )
