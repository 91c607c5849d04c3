"""What the columns of a Parquet file hold, by their types and by the `features` that Hugging Face records."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from prep.images import looks_like_image
from prep.sources.containers.container import Classes

_BUFFER = 1 << 20
_SNIFFED = 8


def parquet_file(file: IO[bytes]) -> pq.ParquetFile:
    """It reads page by page, and hands the file to no thread of Arrow's, which could abort the exit."""
    return pq.ParquetFile(file, buffer_size=_BUFFER, pre_buffer=False, page_checksum_verification=True)


def features_of(schema: pa.Schema) -> dict[str, Any]:
    with suppress(KeyError, TypeError, ValueError):
        return dict(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    return {}


def picture_columns(parquet: pq.ParquetFile) -> dict[str, str]:
    """For each column of images, the path to their bytes. Sound comes in the same kind of struct."""
    features, found = features_of(parquet.schema_arrow), {}
    for field in parquet.schema_arrow:
        leaves = {name: kind for name, kind in leaves_of(field) if _is_bytes(kind)}
        if (
            leaf := next((one for one in (f"{field.name}.bytes", field.name) if one in leaves), None)
        ) is None:
            continue
        kind = _kind(features.get(field.name))
        if kind not in ("Image", "Value", None) or _is_empty(parquet, leaf):  # as where rows only name files
            continue
        if kind == "Image" or _begins_with_images(parquet, leaf):
            found[field.name] = leaf
    return found


def chunks_of(parquet: pq.ParquetFile, leaf: str) -> list[pq.ColumnChunkMetaData]:
    """What the footer says of a column, in each row group."""
    about = parquet.metadata
    column = next(at for at in range(about.num_columns) if about.schema.column(at).path == leaf)
    return [about.row_group(group).column(column) for group in range(about.num_row_groups)]


def _is_empty(parquet: pq.ParquetFile, leaf: str) -> bool:
    nulls = sum(chunk.statistics.null_count or 0 for chunk in chunks_of(parquet, leaf) if chunk.is_stats_set)
    return bool(0 < nulls == parquet.metadata.num_rows)


def _begins_with_images(parquet: pq.ParquetFile, leaf: str) -> bool:
    for batch in parquet.iter_batches(_SNIFFED, columns=[leaf], use_threads=False):
        cells = pa.table(batch).flatten().column(0).drop_null().to_pylist()
        if cells:
            return any(looks_like_image(cell[:64]) for cell in cells)
    return False


def leaves_of(field: pa.Field) -> Iterator[tuple[str, pa.DataType]]:
    """The columns that flattening it gives."""
    if pa.types.is_struct(field.type):
        for member in field.flatten():
            yield from leaves_of(member)
    else:
        yield field.name, field.type


def holds_bytes(kind: pa.DataType) -> bool:
    return _is_bytes(kind) or any(holds_bytes(kind.field(at).type) for at in range(kind.num_fields))


def _is_bytes(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind))


def _kind(feature: Any) -> str | None:
    return feature.get("_type") if isinstance(feature, dict) else None


def classes_in(feature: Any) -> Classes | None:
    """Of a `ClassLabel`, or a list of them in any of the ways that `datasets` has spelt one."""
    is_list = isinstance(feature, list) or _kind(feature) in ("List", "LargeList", "Sequence")
    if is_list:
        feature = next(iter(feature), None) if isinstance(feature, list) else feature.get("feature")
    if _kind(feature) != "ClassLabel" or not feature.get("names"):
        return None
    names, seen = [], Counter[str]()
    for number, name in enumerate(str(name).strip() for name in feature["names"]):
        seen[name] += 1  # ImageNet has two classes called crane
        names.append(name if name and seen[name] == 1 else f"{name} ({number})".strip())
    return Classes(tuple(names), is_list)


def named(ids: pa.Array, names: Sequence[str]) -> pa.Array:
    """Class ids, or lists of them, as names. -1 is none, and any other that has no name an `IndexError`."""
    if ids.type.num_fields:
        return pa.array(
            [own and [names[id] for id in own if id >= 0] for own in ids.to_pylist()], pa.list_(pa.string())
        )
    return pa.array(names).take(pc.if_else(pc.less(ids, 0), None, ids))
