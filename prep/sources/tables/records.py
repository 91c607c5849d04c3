"""Reads the formats that name their own fields: JSON, JSON Lines, COCO captions and Parquet."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from prep.errors import PrepError
from prep.sources.tables.arrays import some
from prep.sources.tables.cells import cell_text
from prep.sources.tables.grid import grid_of_rows, table_in
from prep.sources.tables.table import TextTable, trim
from prep.sources.tables.vocabulary import ENDS_AS_IMAGE, KNOWN_NAMES, bare, fold

_SPACE = re.compile(r"\s*")
_MAX_FIELDS = 20_000


def read_parquet(path: Path, data: bytes) -> TextTable:
    try:
        table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False).flatten()
    except (pa.ArrowException, OSError) as error:
        raise PrepError(f"{path} is damaged Parquet ({error}); export it again.") from error
    columns = {
        name.strip(): trim(_as_text(column))
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    return TextTable(path, pa.table(columns), np.arange(1, len(table) + 1), "row")


def _as_text(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if not (pa.types.is_floating(column.type) or pa.types.is_temporal(column.type)):
        try:
            return column.cast(pa.string())
        except pa.ArrowNotImplementedError:  # Lists.
            pass
        except pa.ArrowInvalid:  # Bytes that are no text, such as an embedded picture.
            return pa.repeat("", len(column))
    return pa.array(map(cell_text, column.to_pylist()), pa.string())


def read_json(path: Path, text: str, expected: Sequence[str], *, headed: bool) -> TextTable:
    """One document, or one record a line: the content decides."""
    values, lines = _parse(path, text)
    unit = "line"
    if len(values) == 1:
        values = _rows_in(path, values[0])
        lines, unit = list(range(1, len(values) + 1)), "record"
    if values and all(isinstance(value, list) for value in values):
        rows = ([cell_text(cell) for cell in value] or [""] for value in values)
        grid = grid_of_rows(path, zip(lines, rows, strict=True), unit)
        return table_in(path, grid, expected, headed=headed)
    columns: dict[str, list[str]] = {}
    names: dict[str, str] = {}
    for row, record in enumerate(values):
        if not isinstance(record, dict):
            raise PrepError(
                f"{path} {unit} {lines[row]} is {some([cell_text(record)])}, not an object; write "
                'each row like {"path": "a.jpg", "label": "cat"}.'
            )
        for key, value in record.items():
            if key not in columns:
                if len(columns) == _MAX_FIELDS:
                    raise PrepError(
                        f"{path} has over {_MAX_FIELDS:,} different fields; give every row the same ones."
                    )
                # `Label` in one record and `label` in the next are one column.
                name = names.setdefault(fold(key), key)
                if name == key or name in record:
                    columns[key] = [""] * len(values)
                else:
                    key = name
            columns[key][row] = cell_text(value)
    cells = {name.strip(): trim(pa.array(column, pa.string())) for name, column in columns.items()}
    return TextTable(path, pa.table(cells), np.array(lines, np.int64), unit)


def _parse(path: Path, text: str) -> tuple[list[Any], list[int]]:
    """Every top-level value, with the line it starts on."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):
            for key, value in pairs:
                if record[key] != value:
                    raise PrepError(
                        f"{path} gives '{key}' two values in one object, "
                        f"{some([value, record[key]])}; keep one."
                    )
        return record

    decoder = json.JSONDecoder(object_pairs_hook=unique, strict=False)
    values: list[Any] = []
    lines: list[int] = []
    end, counted, line = 0, 0, 1
    while (gap := _SPACE.match(text, end)) and (start := gap.end()) < len(text):
        line += text.count("\n", counted, start)
        counted = start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise PrepError(
                f"{path} line {error.lineno} is not valid JSON ({error.msg}, at "
                f"{some(text[error.pos : error.pos + 30].splitlines()[:1]) or 'the end'}); JSON "
                "needs double quotes and closed brackets, and allows no comments or trailing commas."
            ) from error
        except (RecursionError, ValueError) as error:
            raise PrepError(f"{path} line {line} cannot be read ({error}); mend it.") from error
        values.append(value)
        lines.append(line)
    return values, lines


def _rows_in(path: Path, document: Any) -> list[Any]:
    """The rows of a document, in whichever of the usual layouts it has."""
    if isinstance(document, list):
        return [{"path": row} if isinstance(row, str) else row for row in document]
    if "images" in document and "annotations" in document:
        return _coco(path, document)
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [document["columns"], *document["data"]]  # pandas, orient="split"
    values = list(document.values())
    has_names = any(bare(key) in KNOWN_NAMES for key in document)
    keyed_by_file = any(map(ENDS_AS_IMAGE.search, document))
    nested = [
        key
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict | list)
    ]
    if nested and not keyed_by_file:
        if len(nested) > 1:
            raise PrepError(
                f"{path} holds several lists of rows ({some(nested)}); save each one you need as "
                "its own file."
            )
        return list(document[nested[0]])
    if has_names and not keyed_by_file:
        if all(isinstance(value, dict) for value in values):  # pandas, orient="columns"
            index = dict.fromkeys(key for column in values for key in column)
            return [{name: column.get(key) for name, column in document.items()} for key in index]
        if all(isinstance(value, list) for value in values):
            if len(Counter(map(len, values))) > 1:
                raise PrepError(f"{path} has columns of different lengths; make them equal.")
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
        return [document]
    if not keyed_by_file and any(isinstance(value, str) and ENDS_AS_IMAGE.search(value) for value in values):
        return [document]
    return [
        {"key" if "path" in value else "path": key, **value}
        if isinstance(value, dict)
        else {"path": key, "label": value}
        for key, value in document.items()
    ]


def _coco(path: Path, document: dict[str, Any]) -> list[dict[str, Any]]:
    """One row an image. Sizes and the like are left behind, since resizing makes them wrong."""
    captions: dict[str, list[str]] = defaultdict(list)
    try:
        for note in document["annotations"]:
            if "caption" not in note:
                raise PrepError(
                    f"{path} holds COCO annotations other than captions, and resizing would make "
                    "boxes, outlines and keypoints wrong; give a captions file, or masks with "
                    "--masks."
                )
            captions[cell_text(note["image_id"])].append(" ".join(note["caption"].split()))
        return [
            {
                "file_name": image["file_name"],
                "image_id": image["id"],
                "caption": "\n".join(filter(None, captions[cell_text(image["id"])])),
            }
            for image in document["images"]
        ]
    except (KeyError, TypeError, AttributeError) as error:
        raise PrepError(
            f"{path} is not a whole COCO captions file ({error!r}); each image needs 'id' and "
            "'file_name', and each annotation 'image_id' and a 'caption' text."
        ) from error
