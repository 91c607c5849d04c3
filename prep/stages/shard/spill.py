"""Put the rows of a table in a given order without holding it: through files, a bucket of rows at a time."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from prep.columns import Ints

_MOST_BUCKETS = 64  # each is an open file
_LEAST_BUCKET_ROWS = 1 << 14
_PLACE = "place:"


def spill(path: Path, tables: Iterable[pa.Table]) -> None:
    with ExitStack() as stack:
        writer = None
        for table in tables:
            writer = writer or _writer(stack, path, table.schema)
            writer.write_table(table)


def in_runs(path: Path, places: Ints, counts: Sequence[int]) -> Iterator[pa.Table]:
    """The spilt rows, each at its place, as a table for each of the `counts`. The file is used up."""
    starts = np.cumsum(counts) - counts
    buckets = starts // max(_LEAST_BUCKET_ROWS, len(places) // _MOST_BUCKETS + 1)
    firsts = starts[np.unique(buckets, return_index=True)[1]]
    files = [path.with_suffix(f".{number}") for number in range(len(firsts))]
    with ExitStack() as stack:
        writers: list[pa.RecordBatchStreamWriter] = []
        done = 0
        for table in _taken(path):
            own = places[done : (done := done + len(table))]
            order = np.argsort(own)
            rows = table.append_column(_PLACE, pa.array(own)).take(order)
            writers = writers or [_writer(stack, file, rows.schema) for file in files]
            edges = [*own[order].searchsorted(firsts), len(own)]
            for writer, (start, stop) in zip(writers, pairwise(edges), strict=True):
                if start < stop:
                    writer.write_table(rows[start:stop])
    for file, bucket in zip(files, np.unique(buckets), strict=True):
        rows = pa.concat_tables(_taken(file)).combine_chunks()
        order, done = np.argsort(rows[_PLACE].to_numpy()), 0
        for run in np.flatnonzero(buckets == bucket).tolist():
            yield rows.drop_columns(_PLACE).take(order[done : (done := done + counts[run])])


def _writer(stack: ExitStack, path: Path, schema: pa.Schema) -> pa.RecordBatchStreamWriter:
    # Python's file, since Arrow's own would not say by its error number that the disk is full.
    return stack.enter_context(pa.ipc.new_stream(stack.enter_context(path.open("wb")), schema))


def _taken(path: Path) -> Iterator[pa.Table]:
    with pa.OSFile(os.fsencode(path)) as file:
        for batch in pa.ipc.open_stream(file, options=pa.ipc.IpcReadOptions(use_threads=False)):
            yield pa.Table.from_batches([batch])
    path.unlink()
