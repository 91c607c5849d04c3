"""Tables with a row for each box. The label join pairs them with the images, and reads the other columns."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Floats, Ints, Mask, as_mask, look_up
from prep.decoding import decode
from prep.errors import PrepError
from prep.fields.objects.column import FARTHEST, ITEM
from prep.sources.annotations.found import MOST_SIDE, Found, Reach
from prep.sources.annotations.metadata import as_file
from prep.sources.annotations.objects.files import GLANCE, Files
from prep.sources.annotations.tables import Located
from prep.sources.annotations.tables.boxes import BoxTable, box_columns
from prep.sources.annotations.tables.labels import Labels, classes_of
from prep.sources.layout import folder_of
from prep.spill import Spill
from prep.tables import TextTable
from prep.tables.cells import matches, quoted
from prep.vocabulary import IMAGE_SUFFIX, MISSING, flag, whole_number

_MOST_TRIED, _MOST_TITLES = 64, 10
_BARE_ROW = re.compile(rf"(?i)[^,]+{IMAGE_SUFFIX}(,[\d.]+){{4}},[^,]+")
_CELL = re.compile(r"[^,;\t|\"\r\n]+")
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?$"
_NAMELESS = "object"
_NO_SHAPES: Sequence[tuple[str, object]] = (("keypoints", []), ("outlines", []), ("runs", ""))


def seems_one(file: Path, encoding: str | None) -> bool:
    with suppress(OSError), file.open("rb") as stream:
        return bool(_cells(decode(stream.read(GLANCE), encoding)))
    return False


def lying_in(files: Files) -> Iterator[Located]:
    """Those whose header has a box's columns, and whose first rows name an image."""
    for number, entry in enumerate(files.ending(".csv", ".tsv")[:_MOST_TRIED]):
        names = [cell for cell in _cells(files.start_of(entry)) if not re.fullmatch(r"[\d.]{,3}", cell)]
        if names and files.named_like(pa.array(names, pa.string())).any():
            file = as_file(entry, files.draft.visit.spool / f"boxes{number}")
            if all(file.resolve() != one.file.resolve() for one in files.draft.tables):
                files.used.append(entry)
                yield Located(file, folder_of(entry.path), is_named=False)


def read(tables: Sequence[BoxTable], rows: Ints, items: Spill) -> list[Found]:
    """`rows` has the row of each image that was joined. The classes of all tables are sorted together."""
    found = [_read(boxed, rows, items) for boxed in tables]
    classes = sorted({name for one in found for name in one.classes})
    classes = sorted(classes, key=len) if all(map(str.isdecimal, classes)) else classes
    return [replace(one, classes=classes) for one in found]


def _read(boxed: BoxTable, rows: Ints, items: Spill) -> Found:
    table, columns, owners = boxed.table, boxed.columns, look_up(rows, boxed.files)
    numbers = _numbers(table, _box_cells(table, columns.box))
    is_blank = np.isnan(numbers)
    if len(partial := np.flatnonzero(is_blank.any(axis=1) & ~is_blank.all(axis=1))):
        raise PrepError(
            f"{table.where(partial[0])} has only a part of a box; fill in {quoted(columns.box, 4)}."
        )
    is_box = ~is_blank.any(axis=1)
    start, rest = numbers[:, :2], numbers[:, 2:]
    form = columns.form or _form_of_lists(table, columns.box[0], start[is_box], rest[is_box])
    start = start - rest / 2 if form == "centre" else start
    corners = np.concatenate([start, rest if form == "corners" else start + rest], axis=1)

    names = table.column(boxed.label) if boxed.label else pa.repeat(_NAMELESS, len(table))
    if len(nameless := np.flatnonzero(is_box & as_mask(pc.equal(names, "")))):
        raise PrepError(f"{table.where(nameless[0])} has a box but no '{boxed.label}'; fill it in.")
    chosen, encoded = is_box & (owners >= 0), names.filter(is_box).dictionary_encode()
    spelt = [whole_number(name) or name for name in encoded.dictionary.to_pylist()]
    crowds = [flag(cell) == 1 for cell in table.column(columns.crowd).to_pylist()] if columns.crowd else False
    count = int(chosen.sum())
    values = [
        pa.array(spelt, pa.string()).take(encoded.indices).filter(chosen[is_box]),
        *corners[chosen].T.clip(-FARTHEST, FARTHEST).astype(np.float32),
        (np.zeros(len(table), np.int8) | crowds)[chosen].astype(np.int8),
        *(pa.repeat(pa.scalar(nothing, ITEM[name].type), count) for name, nothing in _NO_SHAPES),
    ]
    own, place = pa.StructArray.from_arrays(values, fields=list(ITEM)), items.length
    items.add(pa.table({"item": own}))
    described, first = np.unique(owners, return_index=True)
    given = np.zeros((len(table), 2))
    if columns.size:
        given = np.nan_to_num(_numbers(table, {name: table.column(name) for name in columns.size}))
    sizes = given[first[described >= 0]].clip(0, MOST_SIDE).round().astype(np.int32)
    classes = classes_of([table], [Labels(names, False, tuple(spelt))])
    in_fractions = Reach().with_those_of(own).in_fractions
    return Found(
        str(table.path),
        described[described >= 0],
        sizes,
        place,
        owners[chosen],
        classes,
        (),
        (),
        in_fractions,
    )


def _cells(start: str) -> list[str]:
    """Those of a text's rows, if one of its first lines has a box's columns or is a row of RetinaNet's."""
    lines = start.splitlines()
    for at, line in enumerate(lines[:_MOST_TITLES]):
        if box_columns(_CELL.findall(line)) or _BARE_ROW.fullmatch(line):
            return _CELL.findall("\n".join(lines[at:]))
    return []


def _box_cells(table: TextTable, names: Sequence[str]) -> dict[str, pa.Array]:
    """Four columns, even if one holds `[10, 20, 30, 40]`."""
    if len(names) == 4:
        return {name: table.column(name) for name in names}
    cells = pc.utf8_trim(table.column(names[0]), "[]() ")
    lists = pc.split_pattern_regex(pc.if_else(_is_blank(cells), ",,,", cells), r"\s*,\s*|\s+")
    if len(wrong := np.flatnonzero(pc.list_value_length(lists).to_numpy() != 4)):
        raise PrepError(f"{table.where(wrong[0])} has no four numbers in '{names[0]}'; give each box a row.")
    return {f"{names[0]}[{at}]": pc.list_element(lists, at) for at in range(4)}


def _is_blank(cells: pa.Array) -> Mask:
    return as_mask(pc.is_in(pc.utf8_lower(cells), pa.array(["", *MISSING])))


def _numbers(table: TextTable, columns: dict[str, pa.Array]) -> Floats:
    """NaN where blank. A comma is a decimal one, unless all could stand before thousands."""
    found = []
    every = pa.concat_arrays([cells.cast(pa.string()) for cells in columns.values()])
    with_commas = every.filter(pc.match_substring(every, ","))
    is_unclear = matches(with_commas, r"^-?[1-9]\d{0,2},\d{3}$").all()
    for name, cells in columns.items():
        plain, is_blank = cells if is_unclear else pc.replace_substring(cells, ",", "."), _is_blank(cells)
        if len(wrong := np.flatnonzero(~is_blank & ~matches(plain, _NUMBER))):
            raise PrepError(
                f"{table.where(wrong[0])} has {quoted([cells[wrong[0]].as_py()])} in '{name}'; write a plain "
                "number such as 1234.5."
            )
        found.append(pc.if_else(is_blank, None, plain).cast(pa.float64()).to_numpy(zero_copy_only=False))
    return np.stack(found, axis=1)


def _form_of_lists(table: TextTable, name: str, start: Floats, rest: Floats) -> str:
    """A width is often less than its x, and a second corner never."""
    if 10 * (rest < start).any(axis=1).sum() > len(start):
        return "size"
    if (rest >= start).all() and len(start) >= 50:
        return "corners"
    raise PrepError(
        f"The lists in '{name}' of {table.path} may end in a corner or in a size; rename the column "
        "bbox_xyxy or bbox_xywh."
    )
