"""List the rows of Parquet shards. Only the footers and the small columns are read."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from prep.columns import Mask, as_mask, whole
from prep.errors import PrepError, UsageError
from prep.images.decode.source import damaged
from prep.options.resize import ResizeOptions
from prep.sources.columns import ALL
from prep.sources.containers.container import (
    SHARD_NAME,
    Classes,
    Contents,
    Listing,
    Opening,
    faulty,
    picture_in,
)
from prep.sources.containers.hub_columns import (
    chunks_of,
    classes_in,
    features_of,
    holds_bytes,
    leaves_of,
    named,
    parquet_file,
    picture_columns,
)
from prep.sources.stores.cells import ENTRY, long_column
from prep.sources.stores.packed import Entries, paths_of
from prep.sources.stores.seekable import open_stored
from prep.sources.stores.store import DamagedMember, Entry, check_unchanged, locate
from prep.spill import filled
from prep.splits import words
from prep.tables.parquet import text_table
from prep.vocabulary import CAPTION_NAMES, LABEL_NAMES, bare
from prep.wording import some

_IMAGE_NAMES = ("image", "img", "jpg", "png", "photo", "pixelvalues")
_MASK_WORDS = frozenset({"annotation", "gt", "label", "labels", "mask", "masks", "seg", "segmentation"})
_CONCURRENT_READS = 8
# A worker that starts within a row group must read all of it that comes before.
_LEAST_LOT_BYTES, _MOST_LOTS_IN_A_GROUP = 8 << 20, 8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Shard:
    file: Entry
    has_mask: Mask
    """For each of its images."""
    cells: pa.Table | None = None
    """None if the file is damaged."""
    classes: dict[str, Classes] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)


_Rows = tuple[_Shard, Iterable[Entry], Iterable[Entry]]
"""With its images, and the masks that there are."""


def open_shards(files: Sequence[Entry], listing: Listing, opening: Opening) -> Contents | None:
    """A file without images is left to be a table."""
    tables = set(map(locate, opening.options.labels))
    files = sorted(f for f in files if f.file not in tables and not f.dangling and opening.is_wanted(f.path))
    shards, images, masks = list[_Shard](), Entries(), Entries()
    with ThreadPoolExecutor(_CONCURRENT_READS) as pool:
        for start in range(0, len(files), _CONCURRENT_READS):  # or their entries would pile up unpacked
            read = pool.map(partial(_read_shard, opening.options), files[start : start + _CONCURRENT_READS])
            for shard, its_images, its_masks in filter(None, read):
                shards.append(shard)
                images.extend(its_images)
                masks.extend(its_masks)
    sound = [shard for shard in shards if shard.cells is not None]
    if not images or (listing.images and not sound):
        return None
    listing.remove({shard.file.path for shard in shards})
    listing.described.extend(images)
    if unread := sorted({name for shard in sound for name in shard.unread}):
        log.warning(
            "Not read: the Parquet columns %s. One of lists is read if an option such as --keep-cols names "
            "it, and one of images if --path-col does.",
            some(unread, 8),
        )

    cells = pa.concat_tables(
        (pa.table({"": [""]}) if s.cells is None else s.cells for s in shards), promote_options="default"
    )
    rest = iter(masks)
    mask_cells = (next(rest) if has else None for shard in shards for has in shard.has_mask)
    classes: dict[str, Classes] = {}
    for name, own in (item for shard in sound for item in shard.classes.items()):
        classes[name] = own._replace(names=tuple(dict.fromkeys([*classes.get(name, own).names, *own.names])))
    return Contents(
        long_column(paths_of(images), pa.string(), opening.spool),
        {"mask": long_column(mask_cells, ENTRY, opening.spool)} if masks else {},
        {name: column for name, column in filled(cells, opening.spool).items() if name},
        files={shard.file.path: len(shard.has_mask) for shard in shards if len(shard.has_mask)},
        missing=[path for path in _missing([shard.file.path for shard in shards]) if opening.is_wanted(path)],
        classes=classes,
    )


def _missing(paths: Sequence[str]) -> Iterator[str]:
    names = list(filter(None, map(SHARD_NAME.fullmatch, paths)))
    present = {(name["set"], name["count"], int(name["number"])) for name in names}
    for stem, count in sorted({key[:2] for key in present}):
        first = int((stem, count, int(count)) in present)  # some count from 1
        for number in range(first, first + int(count)):
            if (stem, count, number) not in present:
                yield f"{stem}-{number:05}-of-{count}.parquet"


def _read_shard(options: ResizeOptions, file: Entry) -> _Rows | None:
    try:
        with open_stored(file) as opened:
            shard = _rows_of(file, parquet_file(opened), options)
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError, IndexError, DamagedMember) as error:
        cause = "it is truncated, or no Parquet file" if "magic bytes" in str(error) else error
        reason = str(damaged("Parquet", " ".join(str(cause).split())))
        shard = _Shard(file, np.zeros(1, bool)), [faulty(file, reason)], ()
    check_unchanged(file)
    return shard


def _rows_of(file: Entry, parquet: pq.ParquetFile, options: ResizeOptions) -> _Rows | None:
    if not (pictures := picture_columns(parquet)):
        return None
    image, mask = _image_and_mask(file, list(pictures), options)
    features = features_of(parquet.schema_arrow)
    classes = {name: own for name, feature in features.items() if (own := classes_in(feature))}
    leaves = dict(leaf for column in parquet.schema_arrow for leaf in leaves_of(column))
    classes = {name: own for name, own in classes.items() if name in leaves}
    small = [name for name, kind in leaves.items() if not holds_bytes(kind)]
    wanted = [n for n in small if not leaves[n].num_fields or n in classes or _is_wanted_list(n, options)]
    table = parquet.read(wanted, use_threads=False)

    images = Entries(_cells(file, parquet, pictures[image]))
    has_mask = np.full(len(images), bool(mask))
    if mask in table.column_names:  # as its `path` was read, which shows the empty cells
        has_mask = as_mask(table[mask].is_valid())
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    columns = {
        name: named(whole(table[name]), classes[name].names) if name in classes else table[name]
        for name in wanted
        if table[name].null_count < len(table) or name.partition(".")[0] not in pictures
    }
    count = parquet.metadata.num_rows
    cells = (
        text_table(Path(file.path), pa.table(columns)).cells
        if columns
        else pa.table({"": pa.repeat("", count)})
    )
    unread = [name for name in leaves if name not in (*wanted, pictures[image], pictures.get(mask or ""))]
    masks = Entries(compress(_cells(file, parquet, pictures[mask]), has_mask) if mask else ())
    return _Shard(file, has_mask, cells, classes, unread), images, masks


def _is_wanted_list(name: str, options: ResizeOptions) -> bool:
    """Others, such as embeddings, may be larger as text than the images are."""
    asked = [*options.label_col, options.text_col or "", *",".join(options.keep_cols).split(",")]
    return ALL in asked or bare(name) in {*LABEL_NAMES, *CAPTION_NAMES, *map(bare, asked)}


def _image_and_mask(file: Entry, names: list[str], options: ResizeOptions) -> tuple[str, str | None]:
    masks = [name for name in names if _MASK_WORDS.intersection(words(name))]
    images = [name for name in names if options.path_col and bare(name) == bare(options.path_col)]
    if options.path_col and not (images or options.labels):
        raise UsageError(f"{file.path} has no images in '{options.path_col}'; choose from {some(names, 8)}.")
    images = images or [name for name in names if bare(name) in _IMAGE_NAMES]
    images = images or [name for name in names if name not in masks] or names
    if len(images) > 1:
        raise PrepError(
            f"{file.path} has several columns of images ({some(images, 8)}); choose one with --path-col.",
            add=["--path-col", images[0]],
        )
    masks = [name for name in masks if name not in images]
    return images[0], masks[0] if len(masks) == 1 else None


def _cells(file: Entry, parquet: pq.ParquetFile, leaf: str) -> Iterator[Entry]:
    start, last = 0, parquet.metadata.num_rows - 1
    for group, chunk in enumerate(chunks_of(parquet, leaf)):
        count, size = chunk.num_values, chunk.total_compressed_size
        lots = min(1 + size // _LEAST_LOT_BYTES, _MOST_LOTS_IN_A_GROUP)
        for row in range(count):
            lot = group * _MOST_LOTS_IN_A_GROUP + row * lots // count
            yield picture_in(file, start + row, last, f"{group}:{row}:{leaf}@", size // count, lot)
        start += count
