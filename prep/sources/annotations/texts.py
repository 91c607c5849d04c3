"""Whether texts are captions, YOLO boxes, or annotations in pixels."""

import math
import os
import re
from collections.abc import Iterable

from prep.errors import PrepError
from prep.fields.text import yolo_lines
from prep.format import Field
from prep.sources.annotations.draft import BOXES, CAPTIONS, Draft, Said
from prep.sources.columns import ALL

_NUMBER = re.compile(r"-?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")


def judge_texts(texts: Iterable[str | None]) -> tuple[bool, bool]:
    """Whether most are YOLO rows, and whether most seem to hold coordinates in pixels."""
    count = boxes = in_pixels = 0
    for row in (text.strip().partition("\n")[0] for text in texts if text and text.strip()):
        count, boxes, in_pixels = count + 1, boxes + _is_box(row), in_pixels + _holds_pixels(row)
    return 2 * boxes > count, 2 * in_pixels > count


def text_field(draft: Draft, *, are_boxes: bool) -> Field:
    """The boxes of one source make the texts of all boxes, which must agree and cannot be cropped."""
    return BOXES if are_boxes or draft.has_boxes else CAPTIONS


def check_they_hold(draft: Draft) -> Iterable[Said]:
    """Say nothing, but stop if boxes would be lost or come out wrong."""
    if draft.purpose in ("audit", "match"):
        return ()
    options, in_pixels = draft.options, draft.notes.has_pixel_texts
    source = os.fspath(options.source)
    if (missed := draft.notes.boxes_outside) and not (options.labels or options.masks):
        above = os.path.commonpath([os.path.abspath(source), missed])
        raise PrepError(
            f"Annotations such as {missed} lie outside SRC, and would be lost; give {above} as SRC, or go "
            "without them with --exclude '*.txt'."
        )
    if (draft.has_boxes or in_pixels) and options.fit in ("crop", "pad"):
        what = "coordinates" if in_pixels else "YOLO boxes"
        raise PrepError(
            f"--fit {options.fit} would put the {what} of {source} in the wrong place; use --fit shorter or "
            "longer.",
            add=["--fit", "longer" if options.fit == "pad" else "shorter"],
        )
    if in_pixels and options.size and ALL not in options.keep_cols:
        raise PrepError(
            f"The text files of {source} hold coordinates in pixels, which resizing would make wrong; keep "
            "the size with --size 0, leave them out with --exclude '*.txt', or give --keep-cols all to "
            "publish them as they are, beside each image's original size.",
            add=["--size", "0"],
        )
    return ()


def _is_box(row: str) -> bool:
    name, numbers = next(yolo_lines(row))
    return name.isdecimal() and len(numbers) >= 4 and all(map(math.isfinite, numbers))


def _holds_pixels(row: str) -> bool:
    """Whether a row is mostly numbers, and after any class some are too large for shares of a side."""
    cells = re.split(r"[\s,;]+", row)
    numbers = [float(cell) for cell in cells[1:] if _NUMBER.fullmatch(cell)]
    return len(numbers) >= max(3, len(cells) / 2) and max(map(abs, numbers)) > 2
