"""The JSON and Parquet files of a workspace: written whole, and named if they are found damaged."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from prep.errors import PrepError
from prep.format.files import fingerprint, replacing, write_json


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


def write_table(path: Path, table: pa.Table) -> None:
    """Write Parquet whose bytes depend on the values alone, not on how the table was chunked."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        pq.write_table(table.combine_chunks(), file, compression="zstd", write_page_checksum=True)


def read_table(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    # Arrow opens the file itself: its threads would read a Python file even as the interpreter exits.
    try:
        with pa.OSFile(os.fsencode(path)) as file:
            return pq.ParquetFile(file, page_checksum_verification=True).read(columns, use_threads=False)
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
