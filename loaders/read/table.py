"""A split's samples as an Arrow table: the index, and what each `KEY.json` holds."""

import json
from abc import ABC, abstractmethod
from functools import cached_property
from multiprocessing.context import get_spawning_popen
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from loaders.read.memory import SharedBytes
from loaders.read.readahead import read_ahead
from loaders.read.stored import StoredSplit
from prep.format import FLAG_SETS
from prep.format.flags import read_flags
from prep.format.schema import META

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS_AT_ONCE = 8192
_SIDES = ("width", "height")
_FROM_INDEX = (*_SIDES, "flags")


def read_table(stored: StoredSplit) -> "pa.Table":
    import pyarrow as pa  # late, as it is slow to import

    reader, rows = stored.reader, stored.rows(None)
    chunks = np.array_split(rows, max(1, len(rows) // _ROWS_AT_ONCE))
    fetched = read_ahead(reader, chunks, [META] if reader.is_remote else [])
    tables = []
    for chunk in filter(len, chunks):
        metas = [json.loads(reader.member(row, META, next(fetched))) for row in chunk.tolist()]
        tables.append(pa.Table.from_struct_array(pa.array(metas)))
    table = pa.concat_tables(
        tables or [pa.table({"path": pa.array([], pa.string())})], promote_options="default"
    )
    table = table.rename_columns(
        [f"source_{name}" if name in _FROM_INDEX else name for name in table.column_names]
    )
    for name in _SIDES:
        table = table.append_column(name, pa.array(stored.column(name)))
    bits = read_flags(reader.store, reader.manifest, reader.name)
    flags = pa.array(FLAG_SETS).take(pa.nulls(len(rows), pa.uint8()) if bits is None else bits[rows])
    table = table.append_column("flags", flags)
    first = [name for name in ("path", "label", *_FROM_INDEX) if name in table.column_names]
    return table.select([*first, *(name for name in table.column_names if name not in first)])


def rows_at(table: "pa.Table", rows: NDArray[Any]) -> "pa.Table":
    """As `table.take`, which fails once a column holds 2 GiB of text."""
    import pyarrow as pa

    wide = [one.with_type(pa.large_string()) if one.type == pa.string() else one for one in table.schema]
    joined = table.cast(pa.schema(wide)).combine_chunks()
    chunks = np.array_split(rows, max(1, len(rows) // _ROWS_AT_ONCE))
    return pa.concat_tables(joined.take(chunk).cast(table.schema) for chunk in chunks)


class SharedTable:
    """A table in memory that all workers share, which can pass only to a process that is starting."""

    def __init__(self, table: "pa.Table") -> None:
        import pyarrow as pa

        def write(sink: Any) -> None:
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table)

        write(counter := pa.MockOutputStream())
        self._block = SharedBytes.allocate(counter.size())
        write(pa.FixedSizeBufferWriter(pa.py_buffer(self._block.map)))

    @cached_property
    def table(self) -> "pa.Table":
        import pyarrow as pa

        return pa.ipc.open_stream(pa.py_buffer(self._block.map)).read_all()

    def __getstate__(self) -> dict[str, Any]:
        return {"_block": self._block}


class HasTable(ABC):
    """A dataset that can say which samples it has without reading them."""

    _table: SharedTable | None = None

    @abstractmethod
    def _read_table(self) -> "pa.Table": ...

    @property
    def table(self) -> "pa.Table":
        """A row for each sample, in order: path, label, width, height, flags and the source's columns."""
        if self._table is None:
            self._table = SharedTable(self._read_table())
        return self._table.table

    def filenames(self, basename: bool = False, absolute: bool = False) -> list[str]:
        """Each sample's path in the source, as timm's scripts ask for it."""
        return [_named(path, basename, absolute) for path in self.table["path"].to_pylist()]

    def filename(self, index: int, basename: bool = False, absolute: bool = False) -> str:
        return _named(self.table["path"][index].as_py(), basename, absolute)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_table": self._table if get_spawning_popen() else None}


def _named(path: str, basename: bool, absolute: bool) -> str:
    if absolute and not basename:
        raise ValueError("A dataset knows only paths within its source: join them to that folder yourself.")
    return path.rpartition("/")[2] if basename else path
