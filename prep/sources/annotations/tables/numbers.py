"""Columns of numbers: read them as people save them, and tell measurements from class ids."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from typing import Literal

import numpy as np
import pyarrow as pa

from prep.columns import numbered
from prep.errors import PrepError
from prep.splits import words
from prep.tables.cells import quoted
from prep.vocabulary import LABEL_NAMES, MISSING, bare, whole_number

Verdict = Literal["number", "class", "unsure"]

_BLANKS = MISSING | {"", "none", "-"}
_NUMERIC = re.compile(r"[-+]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_WITH_UNIT = re.compile(r"[-+(<>$€£¥ ]*\d[\d.,]* ?(?:[-+)%°$€£¥]|[^\W\d]{1,6})?")
_GROUPING = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")
# How a column's numbers are spelt, by its decimal mark. The other mark may stand between thousands.
_SPELLINGS = {
    mark: re.compile(rf"[-+]?(?:[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?")
    for mark, other in (".,", ",.")
}
_LARGEST = float(np.finfo(np.float32).max)

_OPEN_NAMES = frozenset({"label", "target"})
_CLASS_WORDS = frozenset(
    {"breed", "category", "class", "cls", "code", "diagnosis", "dx", "icd", "id", "identity", "idx"}
    | {"species", "type", "categories", "classes", "ids", "labels", "tags", "targets"}
)
_MEASURE_WORDS = frozenset(
    {"age", "altitude", "amount", "angle", "area", "bmi", "boneage", "calories", "cost", "count", "days"}
    | {"depth", "distance", "height", "length", "mass", "months", "price", "rating", "score", "size", "speed"}
    | {"steering", "temperature", "volume", "weight", "width", "year", "years", "yield"}
)
_HIGHEST_GRADE, _FEW_CLASSES = 10, 20
_MOSTLY = 0.9


def read_numbers(column: pa.Array, name: str, where: Callable[[int], str], remedy: str) -> pa.Array:
    """float64, and null for a blank. `where` says which row a message is about."""
    codes, distinct = numbered(column)
    cells = list(map(_plain, distinct.to_pylist()))

    def fault(cell: str, what: str) -> PrepError:
        row = int(np.argmax(codes == cells.index(cell)))
        return PrepError(f"{where(row)} has {quoted([column[row]])} in '{name}', which {what}.")

    filled = [cell for cell in cells if cell.lower() not in _BLANKS]
    misfits = {
        mark: [cell for cell in filled if not (_NUMERIC.fullmatch(cell) and spelling.fullmatch(cell))]
        for mark, spelling in _SPELLINGS.items()
    }
    mark = min(misfits, key=lambda mark: len(misfits[mark]))
    if misfits[mark]:
        raise fault(misfits[mark][0], f"is no number like the others; mend or empty the cell, or {remedy}")
    if not any(misfits.values()) and (cell := next((cell for cell in filled if "," in cell), None)):
        raise fault(cell, "may have decimals or thousands; save the numbers with a point for decimals")
    to_python = str.maketrans({",": None, ".": None, mark: "."})
    values = {cell: float(cell.translate(to_python)) + 0.0 for cell in filled}  # which makes -0 a 0
    if cell := next((cell for cell, value in values.items() if abs(value) > _LARGEST), None):
        raise fault(cell, "is more than a float32 holds; give the column in larger units")
    return pa.array(map(values.get, cells), pa.float64()).take(codes)


def judge(name: str, columns: Sequence[pa.Array]) -> Verdict:
    """What the label column of this name holds, given its cells in each table."""
    distinct = {_plain(cell) for column in columns for cell in column.unique().to_pylist()}
    cells = [cell for cell in distinct if cell.lower() not in _BLANKS]
    is_open, is_measured = bare(name) in _OPEN_NAMES, not _MEASURE_WORDS.isdisjoint(words(name))
    numeric = list(filter(_NUMERIC.fullmatch, cells))
    # `$12.50` is no class, so reading it as a number must stop the run. But `1.5T` beside `3T` is one.
    if is_measured or sum("." in cell for cell in cells) > _FEW_CLASSES:
        numeric = [cell for cell in cells if _NUMERIC.fullmatch(cell) or _WITH_UNIT.fullmatch(cell)]
    is_for_classes = bare(name) in LABEL_NAMES or not _CLASS_WORDS.isdisjoint(words(name)[-1:])
    if 2 * len(numeric) <= len(cells) or (is_for_classes and not is_open):
        return "class"
    wholes = list(map(whole_number, numeric))
    if None in wholes:
        return "number"
    if words(name)[-1:] == ["index"]:  # of a class, unless fractions have shown it to be one of body mass
        return "class"
    rows = sum(map(len, columns))
    return _judge_whole(set(filter(None, wholes)), rows, is_open=is_open, is_measured=is_measured)


def _judge_whole(wholes: Collection[str], rows: int, *, is_open: bool, is_measured: bool) -> Verdict:
    """Ages from 0 to 99 look just like class ids, so the column's name has the first say."""
    if any(re.match(r"0\d", one) or len(one) > 15 for one in wholes):
        return "class"
    count, low, high = len(wholes), min(map(int, wholes)), max(map(int, wholes))
    if is_measured:
        return "class" if -1 <= low <= high <= _HIGHEST_GRADE else "number"
    are_ids = low in ((-1, 0, 1) if is_open else (0,)) and count >= math.floor(_MOSTLY * (high - low))
    return "class" if count <= _FEW_CLASSES or are_ids or (is_open and 2 * count <= rows) else "unsure"


def _plain(cell: str) -> str:
    """With an ordinary minus, and no spaces or apostrophes between thousands."""
    if cell.isascii() and " " not in cell and "'" not in cell:
        return cell
    return _GROUPING.sub("", unicodedata.normalize("NFKC", cell).replace("\u2212", "-").strip())
