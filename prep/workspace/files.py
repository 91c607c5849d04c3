"""The JSON and Parquet files of a workspace: written whole, and named if they are found damaged."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from prep.errors import PrepError
from prep.format.files import fingerprint, replacing, write_json
from prep.spill import regrouped

BATCH_ROWS = 1 << 15
"""In a row group, and in a piece of a table that is read in pieces."""

Batches: TypeAlias = pa.Table | Iterable[pa.Table]
"""A table, whole or in one or more pieces of any size. A generator keeps only one of them in memory."""


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise damaged(path, f"is damaged ({error})") from None


def write_checked(path: Path, content: Mapping[str, Any]) -> None:
    write_json(path, {**content, "checksum": fingerprint(content)})


def read_checked(path: Path) -> dict[str, Any]:
    """What `write_checked` wrote, or a JSON object of version 1, which has no checksum."""
    content = read_json(path)
    if not isinstance(content, dict) or content.pop("checksum", None) not in (None, fingerprint(content)):
        raise damaged(path, "is damaged")
    return content


def write_table(path: Path, table: Batches) -> None:
    """Write Parquet whose bytes depend on the values alone, not on how they were chunked."""
    groups = regrouped([table] if isinstance(table, pa.Table) else table, BATCH_ROWS)
    group = next(groups)
    with (
        replacing(path) as temporary,
        temporary.open("wb") as file,
        pq.ParquetWriter(file, group.schema, compression="zstd", write_page_checksum=True) as writer,
    ):
        while group is not None:
            writer.write_table(group.combine_chunks())
            group = next(groups, None)


def read_table(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    with _opened(path) as file:
        return file.read(columns, use_threads=False)


def read_batches(path: Path, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """The table in pieces of `BATCH_ROWS` and then the rest, so that two of one length keep in step."""
    with _opened(path) as file:
        schema = file.read_row_groups([], columns, use_threads=False)
        batches = file.iter_batches(BATCH_ROWS, columns=columns, use_threads=False)
        yield from regrouped(chain([schema], (pa.Table.from_batches([one]) for one in batches)), BATCH_ROWS)


def read_shape(path: Path) -> tuple[int, pa.Schema]:
    """The number of rows and the columns, from the footer alone."""
    with _opened(path) as file:
        return file.metadata.num_rows, file.schema_arrow


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    # Arrow opens the file itself: its threads would read a Python file even as the interpreter exits.
    try:
        with pa.OSFile(os.fsencode(path)) as file:
            yield pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
    except FileNotFoundError:
        raise damaged(path, "is missing") from None
    except (pa.ArrowInvalid, OSError) as error:
        if getattr(error, "errno", None):  # the system's complaint, not Parquet's
            raise
        raise damaged(path, f"is damaged ({str(error).splitlines()[0]})") from None


def damaged(path: Path, how: str) -> PrepError:
    """Most files of a workspace can be made again from the source, but not what it has promised."""
    remedy = "`prep run` makes it again, as does the stage that wrote it"
    if path.name.startswith(("split", "history")):
        remedy = (
            "restore it from a copy, as it holds samples in their splits and classes to their ids, or give "
            "--resplit to start over"
        )
    return PrepError(f"{path} {how}; {remedy}.")
