"""A text that is passed on as it is: a caption, or the lines of a YOLO label file.

Captions never conflict, as a keeper inherits those of its copies. Boxes must agree. Lines that were read
as objects too leave all that to the objects.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask, as_mask
from prep.fields.kind import Box, Column, Drawing, Held, Kind

_MOST_BOXES_DRAWN = 50


class Text(Kind):
    is_target = False
    noun = "caption or boxes"
    plural = "boxes"

    @property
    def columns(self) -> Sequence[str]:
        return [self.name]

    def present(self, rows: pa.Table) -> Mask:
        return self.filled(rows) if self.field.form == "yolo" else as_mask(rows[self.name].is_valid())

    def filled(self, rows: pa.Table) -> Mask:
        return as_mask(pc.not_equal(rows[self.name], ""))

    def of_included(self, rows: pa.Table, included: Column) -> dict[str, Column]:
        return {self.name: pc.if_else(included, rows[self.name], None)}

    def versions(self, rows: pa.Table) -> Column | None:
        if not self._holds_boxes:
            return None
        texts = rows[self.name].to_pylist()
        return pa.array([None if text is None else _plain(text) for text in texts], pa.large_string())

    @property
    def captions(self) -> Sequence[str]:
        return () if self.field.form in ("boxes", "yolo") else self.columns

    def stored(self, rows: pa.Table) -> Column:
        return rows[self.name].fill_null("")

    def restored(self, held: Held) -> dict[str, Column]:
        return {self.name: pa.array(held.members, pa.large_string())}

    def classes(self, rows: pa.Table) -> Column | None:
        """Of boxes, the first word of each line."""
        if not self._holds_boxes:
            return None
        words = pc.utf8_trim_whitespace(pc.replace_substring_regex(rows[self.name], r"(\S+)[^\n]*", r"\1"))
        return pc.utf8_split_whitespace(pc.if_else(pc.equal(words, ""), None, words))

    def drawing(self, row: Mapping[str, Any]) -> Drawing:
        text = None if self.field.form == "yolo" else row[self.name]
        return Drawing(boxes=list(_boxes(text or ""))) if self._holds_boxes else Drawing(text=text)

    @property
    def _holds_boxes(self) -> bool:
        return self.field.form == "boxes"


def yolo_lines(text: str) -> Iterator[tuple[str, list[float]]]:
    """The class and the numbers of each line. A line that is anything else stands whole for its class."""
    for name, *words in filter(None, map(str.split, text.splitlines())):
        try:
            yield re.sub(r"\.0*$", "", name), [float(word) for word in words]
        except ValueError:
            yield " ".join([name, *words]), []


def _plain(text: str) -> str:
    """Boxes in a form that ignores their order, and digits finer than a pixel."""
    return repr(sorted((name, [f"{number:.3f}" for number in numbers]) for name, numbers in yolo_lines(text)))


def _boxes(text: str) -> Iterator[Box]:
    """After its class, a line has a centre and a size, or the corners of an outline."""
    for name, numbers in islice(yolo_lines(text), _MOST_BOXES_DRAWN):
        if len(numbers) < 4 or not all(map(math.isfinite, numbers)):
            continue
        xs, ys = numbers[0::2], numbers[1::2]
        if len(numbers) >= 6 and len(xs) == len(ys) and all(0 <= number <= 1 for number in numbers):
            yield Box(name, min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))
        else:
            yield Box(name, xs[0] - xs[1] / 2, ys[0] - ys[1] / 2, xs[1], ys[1])
