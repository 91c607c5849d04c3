"""Everything that can be known of a dataset without decoding it: one row per input image."""

import logging
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from prep.errors import PrepError
from prep.format import remote, sample_key
from prep.format.files import fingerprint
from prep.options.resize import ResizeOptions
from prep.sources.entries import Entry
from prep.sources.gather import Gathered, Image, gather
from prep.sources.layout import words
from prep.wording import counted, some

if TYPE_CHECKING:
    from prep.sources.tables import LabelJoin

_ENTRY = pa.struct(
    [
        ("path", pa.string()),
        ("kind", pa.int8()),
        ("file", pa.large_binary()),
        ("position", pa.int64()),
        ("size", pa.int64()),
        ("stamp", pa.int64()),
        ("archive_stamp", pa.int64()),
    ]
)
_COORDINATES = frozenset(
    {
        *("x", "y", "xmin", "xmax", "ymin", "ymax", "xcenter", "ycenter", "cx", "cy"),
        *("xywh", "xyxy", "left", "top"),
        *("bbox", "bboxes", "bndbox", "box", "boxes", "rect", "roi", "coordinates", "coords", "vertices"),
        *("points", "keypoint", "keypoints", "landmarks", "joints", "polygon", "polygons", "shapes"),
        *("segmentation", "rle", "pixels", "annotations", "objects", "regions"),
    }
)
MOST_PATH_BYTES = 2**31 - 1  # what one Arrow string array holds
_ROWS_AT_ONCE = 8192

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Facts:
    """What holds for the dataset as a whole."""

    classes: list[str]
    """Names in the order of their ids."""
    multi_label: bool
    text_kind: str | None
    """`caption` or `boxes`."""
    kept_columns: list[str]
    pixel_annotations: list[str]
    """What is passed on although it seems to hold pixel coordinates of the originals."""


@dataclass(frozen=True)
class Scan:
    rows: pa.Table
    """The workspace's `LISTED` columns, with `left_out` and `warning` in place of a verdict; the entries
    `source` and `mask`; and `version`, which changes whenever either of those may have."""
    columns: dict[str, pa.Array]
    facts: Facts
    skipped: dict[str, int]
    join: "LabelJoin | None" = None


def scan(options: ResizeOptions, spool: Path) -> Scan:
    gathered = gather(options, spool)
    images = gathered.images
    if sum(len(image.entry.path.encode()) for image in images) > MOST_PATH_BYTES:
        raise PrepError(
            f"The paths in {os.fspath(options.source)} add up to over 2 GiB, more than a workspace holds; "
            "divide the source."
        )
    if gathered.has_boxes and options.fit in ("crop", "pad"):
        raise PrepError(
            f"--fit {options.fit} would put the YOLO boxes of {os.fspath(options.source)} in the wrong "
            "place; use --fit shorter or longer."
        )
    columns = {
        name: pa.array([values.get(image.entry.path, "") for image in images], pa.large_string())
        for name, values in sorted(gathered.columns.items())
    }
    join, table_labels = None, pa.nulls(len(images), pa.list_(pa.string()))
    if options.labels:
        join, places = _join(gathered, options, spool)
        table_labels = pc.if_else(join.labelled, join.labels, None).take(places)
        columns |= {name: values.take(places).fill_null("") for name, values in join.columns.items()}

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

    kept_columns = _kept_columns(options.keep_cols, columns)
    for name in kept_columns:
        if join and name in join.unread:
            raise join.unread[name]
    pixel_annotations = [name for name in kept_columns if _COORDINATES.intersection(words(name))]
    if gathered.has_pixel_texts:
        pixel_annotations.append("KEY.txt")
    facts = Facts(
        classes=_classes(set(pc.unique(pc.list_flatten(labels)).to_pylist()), gathered.has_class_ids, join),
        multi_label=join is not None and join.multi_label,
        text_kind=None if not has_texts else "boxes" if gathered.has_boxes else "caption",
        kept_columns=kept_columns,
        pixel_annotations=pixel_annotations,
    )
    return Scan(rows, columns, facts, dict(sorted(gathered.skipped.items())), join)


def entries(column: pa.ChunkedArray) -> list[Entry | None]:
    """The `source` or `mask` column of a scan's rows, as entries."""
    return [row and Entry(**{**row, "file": os.fsdecode(row["file"])}) for row in column.to_pylist()]


def _join(gathered: Gathered, options: ResizeOptions, spool: Path) -> tuple["LabelJoin", pa.Array]:
    """Apply the label tables to the images; also return each image's place in the join, null if left out."""
    from prep.sources.tables import join_labels  # late, since most runs have no table

    images = gathered.included()
    join = join_labels(
        [image.entry.path for image in images],
        [image.split for image in images],
        [_local_copy(os.fspath(file), spool) for file in options.labels],
        path_col=options.path_col,
        label_cols=options.label_col,
        encoding=options.encoding,
    )
    left_out = np.array([image.left_out is not None for image in gathered.images])
    places = pa.array(np.cumsum(~left_out) - 1, mask=left_out)
    columns = (join.matched, join.covered, join.labelled, join.splits, join.texts)
    for image, matched, covered, labelled, split, text in zip(
        images, *(pa.array(column).to_pylist() for column in columns), strict=True
    ):
        image.split = split or image.split
        image.text = image.text if text is None or gathered.has_boxes else text
        if covered and not matched:
            image.left_out = "no row in the label table"
        if labelled or image.left_out:
            image.label = None
    if join.classes:
        _check_folder_labels(images, join.classes)
    return join, places


def _local_copy(table: str, spool: Path) -> Path:
    if not remote.is_url(table):
        return Path(table)
    copy = spool / fingerprint(table) / table.rpartition("/")[2]
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(remote.read(table))
    log.info("Fetched %s as %s.", table, copy)  # by which name the join's messages know it
    return copy


def _check_folder_labels(images: Sequence[Image], table_classes: Collection[str]) -> None:
    """Where no table applies, folders give the labels; but a test split's may be mere cases or studies."""
    from prep.sources.tables.labels import CUT_OFF_BOXES, boxed_classes  # late, as in `_join`

    for split in sorted({image.split or "" for image in images if image.label}):
        labelled = [image for image in images if image.label and (image.split or "") == split]
        names = sorted({image.label or "" for image in labelled})
        if not set(names).isdisjoint(table_classes):
            continue
        known = set(names)
        if boxed := next(
            (label for label in table_classes if known.intersection(boxed_classes(label))), None
        ):
            raise PrepError(
                f"The label table has boxes after the names of the class folders ('{boxed[:60]}'), so none "
                f"of its labels would be a folder's class; {CUT_OFF_BOXES}."
            )
        folders, tables = some(names), some(sorted(table_classes))
        if split == "test":
            log.info("The test folders (%s) are none of the table's classes, so test is unlabelled.", folders)
            for image in labelled:
                image.label = None
        else:
            log.warning(
                "The class folders (%s) and the table's labels (%s) have no name in common.", folders, tables
            )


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
            "labels": pa.array([[image.label] if image.label else None for image in images], pa.list_(text)),
            "given_split": pa.array([image.split for image in images], text),
            "folder": pa.array([image.folder for image in images], text),
            "text": pa.array([image.text for image in images], pa.large_string()),
            "has_mask": pa.array([image.mask is not None for image in images], pa.bool_()),
            "version": pa.array(map(version, images), pa.binary(16)),
            "source": pa.array([stored(image.entry) for image in images], _ENTRY),
            "mask": pa.array([stored(image.mask) for image in images], _ENTRY),
        }
    )


def _classes(names: set[str], has_class_ids: bool, join: "LabelJoin | None") -> list[str]:
    """Sorted names, as in ImageFolder; but labels that are class ids already keep their values."""
    everything = names | set(join.classes if join else ())
    if not all(name.isascii() and name.isdecimal() and len(name) < 10 for name in everything):
        return sorted(names)
    count = max(map(int, everything), default=-1) + 1
    if join and join.classes:
        if count == len(everything) and everything == set(map(str, range(count))):
            return list(map(str, range(count)))
        log.info("The labels are numbers but not 0 to K-1, so their class ids follow their order as text.")
    elif has_class_ids:
        return list(map(str, range(count)))
    return sorted(names)


def _kept_columns(asked: Sequence[str], columns: Collection[str]) -> list[str]:
    """The columns to publish: those named, or `all`."""
    by_spelling = {name.strip().casefold(): name for name in columns}
    # A name may itself hold a comma.
    spellings = [
        spelling.strip()
        for value in asked
        for spelling in ([value] if value.strip().casefold() in by_spelling else value.split(","))
    ]
    wanted = [spelling for spelling in spellings if spelling not in ("", "none")]
    if "all" in wanted:
        return list(columns)
    if unknown := [spelling for spelling in wanted if spelling.casefold() not in by_spelling]:
        raise PrepError(
            f"--keep-cols names {unknown[0]!r}, but the source has {counted(len(columns), 'other column')}"
            f"{': ' if columns else ''}{some(columns, 30)}; name one of those."
        )
    chosen = {spelling if spelling in columns else by_spelling[spelling.casefold()] for spelling in wanted}
    return [name for name in columns if name in chosen]
