"""Reads Parquet, with each value spelt as a sheet's would be."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from prep.errors import PrepError
from prep.tables.cells import cell_text, quoted
from prep.tables.table import MAX_BYTES, TextTable


def read_parquet(path: Path, data: bytes) -> TextTable:
    try:
        table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False).flatten()
    except (pa.ArrowException, OSError) as error:
        raise PrepError(f"{path} is damaged Parquet ({error}); export it again.") from error
    return text_table(path, table)


def text_table(path: Path, table: pa.Table) -> TextTable:
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            columns[name.strip()] = pc.fill_null(_as_text(column), "")
        except (ValueError, OverflowError) as error:  # Times that Python cannot hold, as in a list.
            raise PrepError(
                f"{path} has values in '{name}' ({column.type}) that cannot be spelt as text; save that "
                "column as text, or leave it out."
            ) from error
    if len(columns) < table.num_columns:
        raise PrepError(f"{path} has two columns of one name ({quoted(table.column_names, 60)}); rename one.")
    if any(column.nbytes > MAX_BYTES for column in columns.values()):
        raise PrepError(f"{path} has a column of over {MAX_BYTES / 1e9:g} GB; cut it into several tables.")
    return TextTable(path, pa.table(columns), np.arange(1, len(table) + 1), "row")


def _as_text(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if pa.types.is_floating(column.type):  # As `cell_text` does, a column at a time.
        wide = column.cast(pa.float64())
        whole = pc.and_(pc.equal(pc.floor(wide), wide), pc.less(pc.abs(wide), 1e15))
        digits = pc.if_else(whole, wide, None).cast(pa.int64()).cast(pa.string())
        return pc.if_else(pc.is_nan(wide), "", pc.coalesce(digits, column.cast(pa.string())))
    if pa.types.is_timestamp(column.type) and column.type.unit == "ns":
        return _nanoseconds_as_text(column)
    # Arrow's cast of times fails for a zone such as +01:00 in release 18, and has no summer time after 2037.
    if not pa.types.is_timestamp(column.type):
        try:
            return column.cast(pa.string())
        except pa.ArrowNotImplementedError:  # Lists.
            pass
        except pa.ArrowInvalid:  # Bytes that are no text, such as an embedded picture.
            return pa.repeat("", len(column))
    return pa.array(map(cell_text, column.to_pylist()), pa.string())


def _nanoseconds_as_text(column: pa.ChunkedArray) -> pa.Array:
    """Python's times stop at microseconds, and Arrow refuses finer ones unless it has loaded pandas."""
    ticks = column.cast(pa.int64()).to_pylist()
    times = pa.array([tick and tick // 1000 for tick in ticks], pa.timestamp("us", column.type.tz))
    texts = []
    for time, tick in zip(times.to_pylist(), ticks, strict=True):
        if tick and tick % 1000:
            text, end = time.isoformat(" ", "microseconds"), len("2000-01-01 00:00:00.000000")
            texts.append(f"{text[:end]}{tick % 1000:03}{text[end:]}")
        else:
            texts.append(cell_text(time))
    return pa.array(texts, pa.string())
