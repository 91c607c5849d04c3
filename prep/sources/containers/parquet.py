"""Parquet files with an image's bytes in each row, as the Hugging Face Hub serves them.

`hub` lists their rows. Here a worker reads them, a few rows of one column at a time.
"""

from collections.abc import Iterator
from typing import IO, Any

from prep.images import Undecodable
from prep.images.decode.strict import decoding
from prep.sources.containers.container import Container, Contents, Listing, Opening, Reel

_BATCH_BYTES, _MOST_IN_A_BATCH = 4 << 20, 1024


class ParquetShards(Container):
    name = "Parquet"
    suffixes = (".parquet",)

    def open(self, listing: Listing, opening: Opening) -> Contents | None:
        files = [entry for entry in listing.others if entry.suffix in self.suffixes]
        if not files:
            return None
        from prep.sources.containers.hub import open_shards

        return open_shards([file._replace(container=self.name) for file in files], listing, opening)

    def reel(self, file: IO[bytes]) -> Reel:
        from prep.sources.containers.hub_columns import parquet_file

        with decoding(self.name):
            return _Cells(parquet_file(file)).read


class _Cells:
    """The cells at addresses `GROUP:ROW:COLUMN`."""

    def __init__(self, parquet: Any) -> None:
        self._parquet = parquet
        self._cursors: dict[str, tuple[int, int, Iterator[bytes | Undecodable | None]]] = {}
        """For each column: a row group, the next row of it, and the cells from there on."""

    def read(self, address: str) -> bytes:
        *numbers, column = address.split(":", 2)
        group, row = map(int, numbers)
        if not (cursor := self._cursors.get(column)) or cursor[0] != group or cursor[1] > row:
            cursor = group, 0, self._cells(group, column)
        _, due, cells = cursor
        for _ in range(due, row + 1):
            cell = next(cells)
        self._cursors[column] = group, row + 1, cells
        if isinstance(cell, bytes):
            return cell
        raise cell or Undecodable(f"its row has nothing in {column}")

    def _cells(self, group: int, column: str) -> Iterator[bytes | Undecodable | None]:
        """Without end: after damage, every cell is that error."""
        about = self._parquet.metadata.row_group(group)
        rows = min(max(1, _BATCH_BYTES * about.num_rows // max(1, about.total_byte_size)), _MOST_IN_A_BATCH)
        batches = self._parquet.iter_batches(rows, [group], [column], use_threads=False)
        try:
            while True:
                with decoding("Parquet"):
                    values = next(batches).column(0)
                    cells = (values.flatten()[0] if values.type.num_fields else values).to_pylist()
                yield from cells
        except Undecodable as error:
            while True:
                yield error
