"""Gather the input images of all sources, with what their folders and sidecars say about them."""

import logging
import os
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from prep.errors import PrepError
from prep.format import remote
from prep.format.storage import lies_in
from prep.options.base import AnyPath
from prep.options.resize import ResizeOptions
from prep.options.values import read_reject_limit
from prep.sources.entries import DANGLING, Entry, locate
from prep.sources.globs import Globs, Places
from prep.sources.layout import IMAGE_FOLDERS, Meaning, Names, read_layout, split_in
from prep.sources.listing import OTHER, Listing, list_source, report_unread
from prep.sources.masks import attach_masks, masks_among
from prep.sources.model import Gathered, Image
from prep.sources.names import LegacyNames
from prep.sources.samples import take_own_samples
from prep.sources.sidecars import Sidecars, boxes_outside, read_sidecars
from prep.splits import split_name
from prep.wording import counted, some

DANGLING_LINK = "a link whose target is missing"

log = logging.getLogger(__name__)


def gather(options: ResizeOptions, spool: Path, proven: Places) -> Gathered:
    """List SRC, `--val`, `--test` and `--masks`. The paths of the extra splits begin `val/` and `test/`."""
    extra = {name: source for name, source in (("val", options.val), ("test", options.test)) if source}
    apart = frozenset(map(_real, filter(None, [*extra.values(), options.masks])))
    roots = {"": locate(options.source)} | {f"{name}/": locate(source) for name, source in extra.items()}
    include, exclude = Globs(options.include, roots, proven), Globs(options.exclude, roots, proven)
    gathered, masks = Gathered(LegacyNames(options.encoding)), []
    masks_apart = options.masks and _real(options.masks) != _real(options.source)
    if options.masks and masks_apart:
        masks = list_source(options.masks, spool, gathered.skipped, gathered.names).images
        if lies_in(options.masks, options.source):  # so to exclude that folder from the images is no miss
            exclude.match(_real(options.masks).removeprefix(f"{_real(options.source)}/"))

    for split, source in [(None, options.source), *extra.items()]:
        if split and any(image.split == split for image in gathered.included()):
            raise PrepError(f"{os.fspath(options.source)} has a {split} split already; drop --{split}.")
        prefix = f"{split}/" if split else ""
        listing = list_source(source, spool, gathered.skipped, gathered.names, apart, exclude, prefix)
        own = take_own_samples(listing, gathered, split)
        strays: list[Image] = []
        if not masks_apart:
            beside, odd = _take_masks(listing, exclude, prefix, expected=bool(options.masks))
            masks += [_below(split, mask) for mask in beside]
            strays = [Image(_below(split, entry), left_out="named like a mask") for entry in odd]
        described = [Image(_below(split, entry)) for entry in listing.images]
        images = [*described, *own, *strays]
        _apply_globs(images, include, exclude)
        _describe(gathered, described, listing, split, options)
        if not images:
            held = ", ".join(f"{count:,} {kind}" for kind, count in gathered.skipped.items())
            raise PrepError(
                f"{os.fspath(source)} holds no images{f' (only: {held})' if held else ''}; "
                "give a folder of images, a zip or a tar."
            )
        if split is None and extra:
            for image in images:
                image.split = image.split or (None if image.doubt else "train")
        gathered.images += images
        if split is None and (missed := boxes_outside(roots[""], listing.images)):
            gathered.boxes_outside = None if exclude.match(posixpath.basename(missed)) else missed

    gathered.images.sort(key=lambda image: image.entry.path)
    _check_paths_differ(gathered.images)
    _take_sidecar_splits(gathered)
    _check_matched(include, exclude, gathered.images[0].entry.path)
    gathered.globs = include.places | exclude.places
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
        attach_masks(gathered.included(), masks, asked=bool(options.masks))
    return gathered


def _real(source: AnyPath) -> str:
    return root if remote.is_url(root := locate(source)) else os.path.realpath(root)


def _take_masks(
    listing: Listing, exclude: Globs, prefix: str, *, expected: bool
) -> tuple[list[Entry], list[Entry]]:
    """Take the masks out of a listing's images, and the strays that are only named like masks."""
    candidates: list[Entry] = []
    excluded: list[Entry] = []
    for entry in listing.images:
        (excluded if exclude.match(prefix + entry.path) else candidates).append(entry)
    masks, strays = masks_among(candidates, excluded, expected=expected)
    if taken := {*masks, *strays}:
        listing.images = [entry for entry in listing.images if entry not in taken]
    if strays:
        log.warning(
            "Filtered %s named like a mask, as the other images have none: %s.",
            *(counted(len(strays), "file"), some(entry.path for entry in strays)),
        )
    return masks, strays


def _check_matched(include: Globs, exclude: Globs, example: str) -> None:
    missed = [f"--include '{glob}'" for glob in include.unmatched]
    missed += [f"--exclude '{glob}'" for glob in exclude.unmatched if not exclude.names_no_image(glob)]
    if missed:
        raise PrepError(
            f"No file matches {some(missed, 10)}; mend or drop that. A glob matches a path below SRC, such "
            f"as {example}, or a folder on the way."
        )


def _apply_globs(images: Sequence[Image], include: Globs, exclude: Globs) -> None:
    for globs in (include, exclude):
        globs.settle(image.entry.path for image in images)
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
    tables = frozenset(map(locate, options.labels))
    sidecars = read_sidecars(listing, wanted, tables, options.encoding)
    _check_few_broken(sidecars, read_reject_limit(options.max_rejects, len(wanted)))
    for entry, image in zip(listing.images, images, strict=True):
        if image.left_out:
            continue
        image.split, image.label, image.folder, image.doubt = meanings[posixpath.dirname(entry.path)]
        image.text = sidecars.texts.get(entry.path)
        if broken := sidecars.broken.get(entry.path):
            # Where the others give columns, its group may be among them.
            image.left_out, image.warning = (broken, None) if sidecars.columns else (None, broken)
        if (class_id := sidecars.class_ids.get(entry.path)) is not None:
            image.label = str(class_id) if class_id >= 0 else None
        elif sidecars.from_labels_tree and (sidecars.are_boxes or sidecars.are_in_pixels):
            image.label = None
        if entry.kind == DANGLING:
            image.left_out = DANGLING_LINK
        elif image.left_out:
            image.label = None

    gathered.unread |= sidecars.unread
    gathered.has_boxes |= sidecars.are_boxes
    gathered.has_pixel_texts |= sidecars.are_in_pixels
    gathered.has_class_ids |= bool(sidecars.class_ids)
    prefix = f"{split}/" if split else ""
    for name, values in sidecars.columns.items():
        gathered.columns.setdefault(name, {}).update({prefix + path: value for path, value in values.items()})
    gathered.skipped.update(_other_files(listing, sidecars, tables, all_wanted=len(wanted) == len(images)))


def _take_sidecar_splits(gathered: Gathered) -> None:
    """A sidecar's `split` holds its image out, as a table's does. A folder that holds it out comes first."""
    column = next((values for name, values in gathered.columns.items() if name.lower() == "split"), {})
    if {"val", "test"}.isdisjoint(map(split_name, set(column.values()))):
        return
    for image in gathered.images:
        if image.split in (None, "train"):
            image.split = split_name(column.get(image.entry.path, "")) or image.split


def _check_few_broken(sidecars: Sidecars, limit: int) -> None:
    if not sidecars.columns or not sidecars.broken:
        return
    count, shown = counted(len(sidecars.broken), "image"), some(sidecars.broken.values(), 2)
    if len(sidecars.broken) > limit:
        raise PrepError(
            f"The JSON sidecars of {count} cannot be read: {shown}; mend them, leave all sidecars out with "
            "--exclude '*.json', or go on without those images with a higher --max-rejects."
        )
    log.warning("Filtered %s whose JSON sidecar cannot be read: %s.", count, shown)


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
