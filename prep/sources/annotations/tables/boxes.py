"""Tells a table with a row for each box, and takes its box and class out, which leaves an ordinary one."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from prep.columns import Ints, numbered
from prep.errors import PrepError
from prep.options.base import NONE
from prep.sources.annotations.tables.pairing import Paired
from prep.tables import TextTable
from prep.tables.cells import filled, matches, quoted
from prep.vocabulary import GROUP_WORDS, LABEL_NAMES, bare

_SIZES = (("w", "h"), ("width", "height"))
_FORMS: dict[str | None, list[tuple[str, ...]]] = {
    "corners": [
        ("xmin", "ymin", "xmax", "ymax"),
        ("minx", "miny", "maxx", "maxy"),
        ("x1", "y1", "x2", "y2"),
        ("x0", "y0", "x1", "y1"),
        ("xtl", "ytl", "xbr", "ybr"),
        ("left", "top", "right", "bottom"),
        ("xyxy",),
    ],
    "centre": [
        (*middle, *size)
        for middle in (("xcenter", "ycenter"), ("centerx", "centery"), ("cx", "cy"), ("xc", "yc"))
        for size in _SIZES
    ],
    "size": [
        *((*corner, *size) for corner in (("x", "y"), ("xmin", "ymin"), ("left", "top")) for size in _SIZES),
        ("xywh",),
    ],
    None: [("",)],  # a list in one cell, named just `bbox`
}
_PREFIX = re.compile(r"^(?:b|bnd|bounding)?box")
_IMAGE_SIZES = (("imagewidth", "imageheight"), ("imgwidth", "imgheight"), ("imgw", "imgh"), _SIZES[1])
_CLASS_WORDS = re.compile(r"class|label|categor|type|name|object|kind|tag")

log = logging.getLogger(__name__)


class Columns(NamedTuple):
    box: Sequence[str]
    form: str | None
    """Two `corners`, a corner and a `size`, or a `centre` and a size. None if the name leaves it open."""
    size: Sequence[str]
    """Of the image, if the table has it."""
    crowd: str | None


class BoxTable(NamedTuple):
    table: TextTable
    files: Ints
    columns: Columns
    label: str | None


def box_columns(names: Sequence[str]) -> Columns | None:
    plain = {bare(name): name for name in names if bare(name)}
    own = plain | {_PREFIX.sub("", key): name for key, name in plain.items() if _PREFIX.match(key)}
    if "x3" in own or {"x0", "x2"} <= own.keys():  # landmarks, or the corners of a quadrilateral
        return None
    for form, spellings in _FORMS.items():
        for box in ([own[key] for key in keys] for keys in spellings if own.keys() >= set(keys)):
            sizes = ([plain[key] for key in keys] for keys in _IMAGE_SIZES if plain.keys() >= set(keys))
            size = next((size for size in sizes if size[0] not in box), ())
            return Columns(box, form, size, plain.get("iscrowd") or plain.get("isgroupof"))
    return None


def take_boxes(
    one: Paired, label_cols: Sequence[str], *, only_if_needed: bool
) -> tuple[Paired, BoxTable | None]:
    """With a row an image, the class is the image's label too, so such a table stays whole.

    `only_if_needed` passes over any table that can be read as labels, as it was before boxes were.
    """
    table = one.table
    asked = [name for spelling in label_cols if (name := table.find(spelling))]
    columns = box_columns([name for name in one.roles.unclaimed if name not in asked])
    columns = columns or _unnamed_columns(table, one.roles.spare)
    if columns is None:
        return one, None
    files = one.files[one.files >= 0]
    images = np.count_nonzero(np.bincount(files))
    is_single = images == len(files)
    if (only_if_needed and is_single) or not _hold_boxes(table, columns):
        return one, None
    if (
        is_single
        and asked
        and (asked[1:] or not (bare(asked[0]) in LABEL_NAMES or _is_worded(table, asked[0])))
    ):
        return one, BoxTable(
            table, one.files, columns, None
        )  # such as a face's age, which is no class of box
    taken = {*columns.box, *columns.size, columns.crowd}
    label = _class_column(table, [name for name in one.roles.unclaimed if name not in taken], label_cols)
    classes = numbered(table.unchecked[label])[0][one.files >= 0] if label else np.zeros_like(files)
    if only_if_needed and len(np.unique(files.astype(np.int64) << 32 | classes)) == images:
        return one, None
    log.info(
        "%s: has boxes in %s, and their classes in %s.", table.path, quoted(columns.box, 4), label or "none"
    )
    boxed = BoxTable(table, one.files, columns, label)
    if is_single and label and (asked or bare(label) in LABEL_NAMES):
        return one, boxed
    spare = [name for name in one.roles.spare if name not in (*taken, label)]
    rest = replace(table, verbatim=table.verbatim.drop_columns([name for name in (*taken, label) if name]))
    return replace(one, table=rest, roles=replace(one.roles, spare=spare)), boxed


def _unnamed_columns(table: TextTable, spare: Sequence[str]) -> Columns | None:
    """RetinaNet's table has no header: a path, two corners and a class."""
    box = table.names[1:5]
    if list(spare) != [f"column{number}" for number in range(2, 7)] or len(table.names) != 6:
        return None
    if not all(matches(table.unchecked[name], r"^(\d+(\.\d+)?)?$").all() for name in box):
        return None
    x1, y1, x2, y2 = (
        np.array([float(cell or 0) for cell in table.unchecked[name].to_pylist()]) for name in box
    )
    return Columns(box, "corners", (), None) if ((x1 <= x2) & (y1 <= y2)).all() and x2.max() > 1 else None


def _hold_boxes(table: TextTable, columns: Columns) -> bool:
    """Unlike a column `box` of words, or a point beside the one size that all images have."""
    if len(columns.box) == 1:
        cells = table.unchecked[columns.box[0]]
        return bool(
            2 * matches(cells, r"^[\[(]?\s*([-+.\deE]+[,\s]+){3}[-+.\deE]+\s*[\])]?$").sum()
            > filled(cells).sum()
        )
    if list(map(bare, columns.box)) == ["x", "y", "width", "height"] and len(table) > 1:
        return any(pc.count_distinct(table.unchecked[name]).as_py() > 1 for name in columns.box[2:])
    return True


def _is_worded(table: TextTable, name: str) -> bool:
    """Blank cells, as in the rows of background images, say nothing."""
    cells = table.unchecked[name]
    return bool(2 * (~matches(cells, r"^[-+]?[\d.,]*$")).sum() > filled(cells).sum())


def _class_column(table: TextTable, spare: Sequence[str], asked: Sequence[str]) -> str | None:
    """The one asked for; else one named so, words before numbers; else the only one of words."""
    if named := [name for spelling in asked if (name := table.find(spelling))]:
        candidates = named
    elif list(asked) == [NONE]:
        return None
    else:
        worded = [name for name in spare if _is_worded(table, name)]
        usual = [name for name in spare if bare(name) in LABEL_NAMES]
        free = [name for name in worded if not GROUP_WORDS.search(bare(name))]
        likely = [name for name in free if _CLASS_WORDS.search(bare(name))]
        candidates = [name for name in usual if name in worded] or usual or likely or free
    if len(candidates) > 1:
        raise PrepError(
            f"{table.path} has several columns that could be its boxes' class ({quoted(candidates, 10)}); "
            "choose one with --label-col, or give --label-col none."
        )
    return candidates[0] if candidates else None
