"""Everything that can be known of a dataset without decoding it: one row per input image."""

import logging
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from prep.decoding import UNREAD, codec, unreadable
from prep.errors import PrepError
from prep.format import Field, Schema, sample_key
from prep.options.resize import ResizeOptions
from prep.sources.columns import ALL, kept_columns, with_coordinates
from prep.sources.entries import Entry
from prep.sources.gather import gather
from prep.sources.globs import Places
from prep.sources.model import Gathered, Image
from prep.sources.pictures import gather_pictures
from prep.sources.spool import local_table
from prep.wording import counted, some

if TYPE_CHECKING:
    from prep.sources.annotations.tables import LabelJoin

Purpose = Literal["publish", "audit", "match"]
"""An audit publishes no annotations, and to match against a source takes nothing but its pictures."""

_ENTRY = pa.struct(
    [
        ("path", pa.string()),
        ("kind", pa.int8()),
        ("file", pa.large_binary()),
        ("position", pa.int64()),
        ("size", pa.int64()),
        ("stamp", pa.int64()),
        ("archive_stamp", pa.int64()),
        ("checksum", pa.int64()),
    ]
)
MOST_PATH_BYTES = 2**31 - 1  # what one Arrow string array holds
_ROWS_AT_ONCE = 8192
_FEW_LOOSE = 3

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Facts:
    """What holds for the dataset as a whole."""

    kept_columns: list[str]
    """Those that `--keep-cols` publishes. The rows hold all."""
    pixel_annotations: list[str]
    """What is passed on although it seems to hold pixel coordinates of the originals."""
    globs: Places = field(default_factory=dict)
    """Those of `--include` and `--exclude`, to be passed to the next scan as `proven`."""
    group_column: str | None = None
    """The column with the groups that the source declares itself, as a dataset of ours does."""


@dataclass(frozen=True)
class Scan:
    rows: pa.Table
    """The workspace's `LISTED` columns, with `left_out` and `warning` in place of a verdict; the entries
    `source` and `mask`; and `version`, which changes whenever either of those may have."""
    columns: dict[str, pa.Array]
    schema: Schema
    facts: Facts
    skipped: dict[str, int]
    join: "LabelJoin | None" = None


def scan(
    options: ResizeOptions, spool: Path, proven: Places | None = None, purpose: Purpose = "publish"
) -> Scan:
    """A glob must match something, unless it is `proven`: in the `globs` of the last run's facts."""
    codec(options.encoding)
    gathered = gather_pictures(options, spool) if purpose == "match" else gather(options, spool, proven or {})
    images = gathered.images
    if sum(len(image.entry.path.encode()) for image in images) > MOST_PATH_BYTES:
        raise PrepError(
            f"The paths in {os.fspath(options.source)} add up to over 2 GiB, more than a workspace holds; "
            "divide the source."
        )
    if purpose == "publish":
        _check_annotations_hold(gathered, options)
    columns = {
        name: pa.array([values.get(image.entry.path, "") for image in images], pa.large_string())
        for name, values in sorted(gathered.columns.items())
    }
    join, table_labels = None, pa.nulls(len(images), pa.list_(pa.string()))
    if options.labels:
        join, places = _join(gathered, options, spool)
        table_labels = pc.if_else(join.labelled, join.labels, None).take(places)
        columns |= {name: values.take(places).fill_null("") for name, values in join.columns.items()}

    _check_splits_plain(gathered.included())
    _read_class_names(gathered)
    published = kept_columns(options.keep_cols, columns)
    unread = gathered.unread | (join.unread if join else {})
    if error := next((unread[name] for name in published if name in unread), None):
        raise error

    has_lists = any(image.labels is not None for image in images)
    has_texts = any(image.text is not None for image in images)
    chunks = []
    while images:  # from the end, letting go of the objects as they become columns
        chunks.append(_table(images[-_ROWS_AT_ONCE:]))
        del images[-_ROWS_AT_ONCE:]
    rows = pa.concat_tables(reversed(chunks))
    labels = pc.coalesce(table_labels, rows["labels"])
    rows = rows.set_column(rows.schema.get_field_index("labels"), "labels", labels)
    if pc.count_distinct(rows["key"]).as_py() != len(rows):
        raise PrepError("Two paths in the source hash to the same key; rename any folder above the images.")

    present = set(pc.unique(pc.list_flatten(labels)).to_pylist())
    multi_label = has_lists or (join is not None and join.multi_label)
    classes = tuple(_classes(present, gathered, join))
    fields = [
        Field("image", "image", options.encode),
        Field("label", "class list" if multi_label else "class", classes=classes),
    ]
    if has_texts:
        fields.append(Field("text", "text", "txt", form="boxes" if gathered.has_boxes else "caption"))
    if pc.any(rows["has_mask"]).as_py():
        fields.append(Field("mask", "mask", "mask.png"))
    facts = Facts(
        kept_columns=published,
        pixel_annotations=with_coordinates(published) + ["KEY.txt"] * gathered.has_pixel_texts,
        globs=gathered.globs,
        group_column=gathered.group_column,
    )
    return Scan(rows, columns, Schema(tuple(fields)), facts, dict(sorted(gathered.skipped.items())), join)


def entries(column: pa.ChunkedArray) -> list[Entry | None]:
    """The `source` or `mask` column of a scan's rows, as entries."""
    return [row and Entry(**{**row, "file": os.fsdecode(row["file"])}) for row in column.to_pylist()]


def _check_annotations_hold(gathered: Gathered, options: ResizeOptions) -> None:
    source = os.fspath(options.source)
    if (missed := gathered.boxes_outside) and not (options.labels or options.masks):
        above = os.path.commonpath([os.path.abspath(source), missed])
        raise PrepError(
            f"Annotations such as {missed} lie outside SRC, and would be lost; give {above} as SRC, or go "
            "without them with --exclude '*.txt'."
        )
    if (gathered.has_boxes or gathered.has_pixel_texts) and options.fit in ("crop", "pad"):
        what = "coordinates" if gathered.has_pixel_texts else "YOLO boxes"
        raise PrepError(
            f"--fit {options.fit} would put the {what} of {source} in the wrong place; use --fit shorter or "
            "longer.",
            add=["--fit", "longer" if options.fit == "pad" else "shorter"],
        )
    if gathered.has_pixel_texts and options.size and ALL not in options.keep_cols:
        raise PrepError(
            f"The text files of {source} hold coordinates in pixels, which resizing would make wrong; keep "
            "the size with --size 0, leave them out with --exclude '*.txt', or give --keep-cols all to "
            "publish them as they are, beside each image's original size.",
            add=["--size", "0"],
        )


def _check_splits_plain(images: Sequence[Image]) -> None:
    """What may be held out must not reach train. A preview or two beside the splits is only filtered."""
    doubtful = [image for image in images if image.doubt and image.split is None]
    if not doubtful:
        return
    paths = some(image.entry.path for image in doubtful)
    depth = min((image.entry.path.count("/") for image in images if image.split), default=0)
    if len(doubtful) > _FEW_LOOSE or any(image.entry.path.count("/") >= depth for image in doubtful):
        raise PrepError(f"{doubtful[0].doubt} One such image is {doubtful[0].entry.path}.")
    for image in doubtful:
        image.left_out, image.label = "beside the split folders", None
    log.warning("Filtered %s beside the split folders: %s.", counted(len(doubtful), "image"), paths)


def _read_class_names(gathered: Gathered) -> None:
    """A folder's name keeps its spelling in paths, but as a class it must be text."""
    labels = {image.label for image in gathered.images if image.label}
    names = {label: name for label in sorted(labels) if (name := gathered.names.read(label)) != label}
    if unread := next((name for name in names.values() if UNREAD in name), None):
        raise unreadable("The name of a class folder", unread)
    for image in gathered.images if names else ():
        image.label = names.get(image.label or "", image.label)


def _join(gathered: Gathered, options: ResizeOptions, spool: Path) -> tuple["LabelJoin", pa.Array]:
    """Apply the label tables to the images; also return each image's place in the join, null if left out."""
    from prep.sources.annotations.tables import join_labels  # late, since most runs have no table

    images = gathered.included()
    paths = [gathered.names.read(image.entry.path) for image in images]
    join = join_labels(
        paths,
        [image.split for image in images],
        [local_table(os.fspath(file), spool / f"table{i}") for i, file in enumerate(options.labels, 1)],
        path_col=options.path_col,
        label_cols=options.label_col,
        encoding=options.encoding,
    )
    left_out = np.array([image.left_out is not None for image in gathered.images])
    places = pa.array(np.cumsum(~left_out) - 1, mask=left_out)
    columns = (join.matched, join.covered, join.withheld, join.labelled, join.splits, join.texts)
    for image, matched, covered, withheld, labelled, split, text in zip(
        images, *(pa.array(column).to_pylist() for column in columns), strict=True
    ):
        image.split = split or image.split
        image.text = image.text if text is None or gathered.has_boxes else text
        if covered and not matched:
            image.left_out = "no row in the label table"
        elif withheld:
            image.left_out = "withheld as a leak by the label table"
        if labelled or image.left_out:
            image.label = image.labels = None
    if join.classes:
        _read_class_names(gathered)
        _check_folder_labels(images, join.classes)
    return join, places


def _check_folder_labels(images: Sequence[Image], table_classes: Collection[str]) -> None:
    """Where no table applies, folders give the labels; but a test split's may be mere cases or studies."""
    for split in sorted({image.split or "" for image in images if image.label}):
        labelled = [image for image in images if image.label and (image.split or "") == split]
        names = sorted({image.label or "" for image in labelled})
        if not set(names).isdisjoint(table_classes):
            continue
        folders, tables = some(names), some(sorted(table_classes))
        if split != "test":
            raise PrepError(
                f"The class folders ({folders}) and the table's labels ({tables}) have no name in common, as "
                f"at {labelled[0].entry.path}; add a table for those images, spell the classes alike, or "
                "leave all labels to the folders with --label-col none."
            )
        log.info("The test folders (%s) are none of the table's classes, so test is unlabelled.", folders)
        for image in labelled:
            image.label = None


def _table(images: Sequence[Image]) -> pa.Table:
    def stored(entry: Entry | None) -> tuple[object, ...] | None:
        return entry and (entry.path, entry.kind, os.fsencode(entry.file), *entry[3:])

    def version(image: Image) -> bytes:
        files = [(entry.path, entry.size, entry.stamp) for entry in (image.entry, image.mask) if entry]
        return xxhash.xxh3_128_digest(ascii(files).encode())

    text = pa.string()
    return pa.table(
        {
            "path": pa.array([image.entry.path for image in images], text),
            "key": pa.array([sample_key(image.entry.path) for image in images], text),
            "left_out": pa.array([image.left_out for image in images], text),
            "warning": pa.array([image.warning for image in images], text),
            "labels": pa.array(
                [[image.label] if image.label else image.labels for image in images], pa.list_(text)
            ),
            "given_split": pa.array([image.split for image in images], text),
            "folder": pa.array([image.folder for image in images], text),
            "text": pa.array([image.text for image in images], pa.large_string()),
            "has_mask": pa.array([image.mask is not None for image in images], pa.bool_()),
            "version": pa.array(map(version, images), pa.binary(16)),
            "source": pa.array([stored(image.entry) for image in images], _ENTRY),
            "mask": pa.array([stored(image.mask) for image in images], _ENTRY),
        }
    )


def _classes(names: set[str], gathered: Gathered, join: "LabelJoin | None") -> list[str]:
    """Sorted names, as in ImageFolder; but labels that are class ids already keep their values."""
    if gathered.class_order and not (join and join.classes):
        return [*gathered.class_order, *sorted(names.difference(gathered.class_order))]
    everything = names | set(join.classes if join else ())
    if not all(name.isascii() and name.isdecimal() and len(name) < 10 for name in everything):
        return sorted(names)
    count = max(map(int, everything), default=-1) + 1
    if join and join.classes:
        if count == len(everything) and everything == set(map(str, range(count))):
            return list(map(str, range(count)))
        log.info("The labels are numbers but not 0 to K-1, so their class ids follow their order as text.")
    elif gathered.has_class_ids:
        return list(map(str, range(count)))
    return sorted(names)
