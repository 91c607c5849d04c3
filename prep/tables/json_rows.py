"""Finds the rows in JSON, JSON Lines and COCO captions."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from prep.columns import Ints
from prep.errors import PrepError
from prep.splits import split_name
from prep.tables.cells import cell_text, quoted
from prep.tables.grid import Grid, grid_of_rows
from prep.tables.table import MAX_COLUMNS, TextTable
from prep.vocabulary import ENDS_AS_IMAGE, KNOWN_NAMES, bare, fold

_SPACE = re.compile(r"\s*")
_GEOMETRY = {"bbox", "segmentation", "keypoints", "segments_info"}


def read_json(path: Path, text: str) -> TextTable | Grid:
    """One document, or one record a line: the content decides."""
    values, lines = _parse(path, text)
    unit = "line"
    if len(values) == 1:
        values = _rows_in(path, values[0])
        lines, unit = np.arange(1, len(values) + 1), "record"
    if values and all(isinstance(value, list) for value in values):
        return grid_of_rows(path, (list(map(cell_text, value)) for value in values), lines, unit)
    columns: dict[str, list[str]] = {}
    names: dict[str, str] = {}
    for row, record in enumerate(values):
        if not isinstance(record, dict):
            raise PrepError(
                f"{path} {unit} {lines[row]} is {quoted([cell_text(record)])}, not an object; write "
                'each row like {"path": "a.jpg", "label": "cat"}.'
            )
        for key, value in record.items():
            name = key
            if key not in columns:
                # `Label` in one record and `label` in the next are one column.
                known = names.setdefault(fold(key), key)
                name = key if known in record else known
            if name not in columns:
                if len(columns) == MAX_COLUMNS or len(columns) * len(values) > 20 * len(text) + 1_000_000:
                    raise PrepError(
                        f"{path} {unit} {lines[row]} has yet another new field, '{key}', after "
                        f"{len(columns):,}; give every row the same fields."
                    )
                columns[name] = [""] * len(values)
            columns[name][row] = cell_text(value)
    cells = {name.strip(): pa.array(column, pa.string()) for name, column in columns.items()}
    return TextTable(path, pa.table(cells), lines, unit)


def _parse(path: Path, text: str) -> tuple[list[Any], Ints]:
    """Every top-level value, with the line it starts on."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):
            for key, value in pairs:
                if record[key] != value:
                    raise PrepError(
                        f"{path} gives '{key}' two values in one object, "
                        f"{quoted([value, record[key]])}; keep one."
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
                f"{quoted(text[error.pos : error.pos + 30].splitlines()[:1]) or 'the end'}); JSON "
                "needs double quotes and closed brackets, and allows no comments or trailing commas."
            ) from error
        except (RecursionError, ValueError) as error:
            raise PrepError(f"{path} line {line} cannot be read ({error}); mend it.") from error
        values.append(value)
        lines.append(line)
    return values, np.array(lines, np.int64)


def _rows_in(path: Path, document: Any) -> list[Any]:
    """The rows of a document, in whichever of the usual shapes it has."""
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
                f"{path} holds several lists of rows ({quoted(nested)}); save each one you need as "
                "its own file."
            )
        return list(document[nested[0]])
    if not has_names and not keyed_by_file and all(map(_lists_files, values)):  # {"cat": ["a.jpg"]}
        field = "split" if all(map(split_name, document)) else "label"
        return [{"path": file, field: name} for name, files in document.items() for file in files]
    if has_names and not keyed_by_file:
        if all(isinstance(value, dict) for value in values):  # pandas, orient="columns"
            index = dict.fromkeys(key for column in values for key in column)
            return [{name: column.get(key) for name, column in document.items()} for key in index]
        if all(isinstance(value, list) for value in values):
            if len(set(map(len, values))) > 1:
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


def _lists_files(value: object) -> bool:
    return isinstance(value, list) and all(ENDS_AS_IMAGE.search(str(item)) for item in value)


def _coco(path: Path, document: dict[str, Any]) -> list[dict[str, Any]]:
    """One row an image, with its captions or classes. Its size stays behind: resizing makes it wrong."""
    captions: dict[str, list[str]] = defaultdict(list)
    classes: dict[str, list[str]] = defaultdict(list)
    try:
        names = {cell_text(kind["id"]): cell_text(kind["name"]) for kind in document.get("categories", ())}
        for note in document["annotations"]:
            image_id = cell_text(note["image_id"])
            if "caption" in note:
                captions[image_id] += filter(None, [" ".join(cell_text(note["caption"]).split())])
            elif _GEOMETRY.isdisjoint(note):
                classes[image_id].append(names[cell_text(note["category_id"])])
            else:
                raise PrepError(
                    f"{path} holds COCO's panoptic segments, or objects that are not in plain JSON; give an "
                    "instances file with no compression or comments, or masks with --masks."
                )
        rows = [
            {"file_name": image["file_name"], "image_id": cell_text(image["id"])}
            for image in document["images"]
        ]
    except (KeyError, TypeError) as error:
        raise PrepError(
            f"{path} is not a whole COCO file ({error!r}); each image needs 'id' and 'file_name', and each "
            "annotation 'image_id' and a 'caption' or a listed 'category_id'."
        ) from error
    owners: dict[str, object] = {}
    for row in rows:
        if (owner := owners.setdefault(row["image_id"], row["file_name"])) != row["file_name"]:
            raise PrepError(
                f"{path} gives the id {row['image_id']} to both '{owner}' and '{row['file_name']}'; give "
                "each image its own."
            )
        for field, values, separator in (("caption", captions, "\n"), ("label", classes, "|")):
            if values:
                row[field] = separator.join(values[row["image_id"]])
    return rows
