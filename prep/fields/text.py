"""A text that is passed on as it is: a caption, or the lines of a YOLO label file.

Captions never conflict, as a keeper inherits those of its copies. Boxes must agree.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask, as_mask
from prep.fields.kind import Box, Column, Drawing, Kind

_MOST_BOXES_DRAWN = 50


class Text(Kind):
    is_target = False
    noun = "caption or boxes"
    plural = "boxes"

    @property
    def columns(self) -> Sequence[str]:
        return [self.name]

    def present(self, rows: pa.Table) -> Mask:
        return as_mask(rows[self.name].is_valid())

    def filled(self, rows: pa.Table) -> Mask:
        return as_mask(pc.not_equal(rows[self.name], ""))

    def of_included(self, rows: pa.Table, included: Column) -> dict[str, Column]:
        return {self.name: pc.if_else(included, rows[self.name], None)}

    def versions(self, rows: pa.Table) -> Column | None:
        if not self._holds_boxes:
            return None
        texts = rows[self.name].to_pylist()
        return pa.array([None if text is None else _plain(text) for text in texts], pa.large_string())

    def inherited(self, rows: pa.Table) -> pa.Table:
        return rows if self._holds_boxes else with_inherited_captions(rows, self.name)

    def stored(self, rows: pa.Table) -> Column:
        return rows[self.name].fill_null("")

    def classes(self, rows: pa.Table) -> Column | None:
        """Of boxes, the first word of each line."""
        if not self._holds_boxes:
            return None
        words = pc.utf8_trim_whitespace(pc.replace_substring_regex(rows[self.name], r"(\S+)[^\n]*", r"\1"))
        return pc.utf8_split_whitespace(pc.if_else(pc.equal(words, ""), None, words))

    def drawing(self, row: Mapping[str, Any]) -> Drawing:
        text = row[self.name]
        return Drawing(boxes=list(_boxes(text or ""))) if self._holds_boxes else Drawing(text=text)

    @property
    def _holds_boxes(self) -> bool:
        return self.field.form == "boxes"


def with_inherited_captions(rows: pa.Table, column: str) -> pa.Table:
    """In this column, each keeper's value becomes its own and its copies' distinct captions, one a line."""
    gives = pc.and_(rows["duplicate_of"].is_valid(), pc.not_equal(pc.utf8_trim_whitespace(rows[column]), ""))
    givers = rows.select(["duplicate_of", column]).filter(gives)
    if not len(givers):
        return rows
    inherited = defaultdict(list)
    keepers = pc.index_in(givers["duplicate_of"], rows["path"]).to_pylist()
    for keeper, text in zip(keepers, givers[column].to_pylist(), strict=True):
        inherited[keeper].append(text)
    heirs = list(inherited)
    own = rows[column].take(heirs).to_pylist()
    merged = [_merged(text or "", inherited[heir]) for heir, text in zip(heirs, own, strict=True)]
    order = np.arange(len(rows))
    order[heirs] = len(rows) + np.arange(len(heirs))
    texts = pa.chunked_array([*rows[column].chunks, pa.array(merged, pa.large_string())]).take(order)
    return rows.set_column(rows.schema.get_field_index(column), column, texts)


def _merged(own: str, others: list[str]) -> str:
    known = {line.strip() for line in own.split("\n")} | {""}
    lines = dict.fromkeys(line.strip() for text in others for line in text.split("\n"))
    new = [line for line in lines if line not in known]
    return "\n".join([own.rstrip(), *new]).lstrip("\n") if new else own


def _yolo_lines(text: str) -> Iterator[tuple[str, list[float]]]:
    """The class and the numbers of each line. A line that is anything else stands whole for its class."""
    for name, *words in filter(None, map(str.split, text.splitlines())):
        try:
            yield re.sub(r"\.0*$", "", name), [float(word) for word in words]
        except ValueError:
            yield " ".join([name, *words]), []


def _plain(text: str) -> str:
    """Boxes in a form that ignores their order, and digits finer than a pixel."""
    return repr(
        sorted((name, [f"{number:.3f}" for number in numbers]) for name, numbers in _yolo_lines(text))
    )


def _boxes(text: str) -> Iterator[Box]:
    """After its class, a line has a centre and a size, or the corners of an outline."""
    for name, numbers in islice(_yolo_lines(text), _MOST_BOXES_DRAWN):
        if len(numbers) < 4 or not all(map(math.isfinite, numbers)):
            continue
        xs, ys = numbers[0::2], numbers[1::2]
        if len(numbers) >= 6 and len(xs) == len(ys) and all(0 <= number <= 1 for number in numbers):
            yield Box(name, min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))
        else:
            yield Box(name, xs[0] - xs[1] / 2, ys[0] - ys[1] / 2, xs[1], ys[1])
