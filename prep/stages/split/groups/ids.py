"""Declared ids: what the user says must stay together, read from columns, folders or paths.

The functions take a table shaped like resize's: `path`, `folder`, and other columns under `COLUMN_PREFIX`.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_ints, as_mask, highest, look_up, numbered
from prep.errors import PrepError, UsageError
from prep.graph import place_in_run
from prep.options.split import NO_GROUPS
from prep.patterns import first_captures
from prep.tables.cells import replaced, unescaped
from prep.vocabulary import MISSING, fold
from prep.wording import counted, some
from prep.workspace.pieces import Rows, cells_of, numbered_pieces, pieces, spans
from prep.workspace.schema import COLUMN_PREFIX, GROUP_PREFIX, SOURCE_PATH

Cells: TypeAlias = Iterable[pa.Array | pa.ChunkedArray]
"""The pieces of a column."""

FOLDER = "folder"
# Every row gets as many slots as the fullest cell needs, so one wild cell must not set the memory for all.
_MOST_IDS = 32
_EXAMPLES = 10


class Grouping(Protocol):
    """The options that declare groups."""

    @property
    def group_by(self) -> Sequence[str]: ...
    @property
    def group_pattern(self) -> str | None: ...


@dataclass(frozen=True)
class Ids:
    """One kind of declared id."""

    kind: str
    """The column's name, `folder` or `pattern`."""
    codes: Ints
    """Slots by rows: positions in `values`, or -1. There is one slot unless a cell holds several ids."""
    values: pa.Array
    """The distinct ids, in the form in which they are compared."""
    spellings: pa.Array
    """The same, as the user first spelt each."""

    @property
    def present(self) -> Mask:
        """Which rows have one."""
        return np.asarray((self.codes >= 0).any(axis=0))

    def highest(self, values: Ints) -> Ints:
        """For each id, the highest value among its rows."""
        return highest(self.codes.ravel(), np.tile(values, len(self.codes)), len(self.values))


def declared_ids(table: Rows, grouping: Grouping, wanted: Mask) -> list[Ids]:
    """Each declared kind of id, for the `wanted` rows."""
    columns = other_columns(table)
    implied = [
        _ids(kind, cells_of(table, GROUP_PREFIX + kind), wanted) for kind in implied_kinds(table, grouping)
    ]
    if grouping.group_by or grouping.group_pattern is not None:
        # One id for all, as `Anonymous` is, would leave the user's groups nothing to divide.
        implied = [ids for ids in implied if len(ids.values) > 1 or not ids.present[wanted].all()]
    kinds = [_column_named(name, columns) for name in grouping.group_by if name != NO_GROUPS]
    declared = [
        column_ids(kind, cells_of(table, COLUMN_PREFIX + kind), wanted)
        if kind in columns
        else _ids(kind, cells_of(table, FOLDER), wanted)
        for kind in dict.fromkeys(kinds)
    ]
    if grouping.group_pattern is not None:
        declared.append(_ids("pattern", _captures(table, grouping.group_pattern, wanted), wanted))
    for ids in declared:
        if wanted.any() and ids.codes.max() < 0:
            raise PrepError(
                f"Every image's {ids.kind} is blank, so it groups nothing; group by something else, "
                "or give --group-by none."
            )
    return declared + implied


def other_columns(table: Rows) -> list[str]:
    return [name.removeprefix(COLUMN_PREFIX) for name in table.column_names if name.startswith(COLUMN_PREFIX)]


def implied_kinds(table: Rows, grouping: Grouping) -> list[str]:
    """The ids that containers give, such as `patient`. They hold beside any others, but for `none`."""
    names = [] if NO_GROUPS in grouping.group_by else table.column_names
    return [name.removeprefix(GROUP_PREFIX) for name in names if name.startswith(GROUP_PREFIX)]


def plain_ids(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The form in which ids are compared, or null for a blank. An id in that form stays as it is.

    Taking two ids for one only constrains the split, while taking one for two is a leak. So `P_01` is `p1`,
    and `007` is `7`, as a spreadsheet saves it, and `7.0`, as pandas does.
    """
    plain = pc.utf8_trim_whitespace(pc.utf8_lower(pc.utf8_normalize(unescaped(cells), "NFKD")))
    plain = replaced(plain, "'", "'", "")  # as typed to keep the zeros
    plain = replaced(plain, "_", "_", " ")
    plain = replaced(plain, "-", r"([^- ])[- ]+", r"\1 ")  # a minus sign stays
    plain = replaced(plain, " ", r" +([^\d ]|$)", r"\1")
    plain = replaced(plain, " ", r"(^|[^\d ]) +|(\d ) +", r"\1\2")  # `1 23` is not `12 3`
    plain = replaced(plain, ".0", r"^(-?\d+)\.0+$", r"\1")
    plain = replaced(plain, ",0", r"^(-?\d+),00?$", r"\1")
    plain = replaced(plain, "0", r"(^\D*|[^\d.,])0+(\d)", r"\1\2")
    return pc.if_else(pc.equal(plain, ""), None, plain)


def _without_blanks(ids: pa.Array) -> pa.Array:
    """`NA` among numbers is a blank, and not one large group."""
    is_marker = pc.is_in(ids, pa.array(MISSING, ids.type))
    if not pc.any(is_marker).as_py():
        return ids
    are_numbered = pc.all(pc.match_substring_regex(ids.filter(pc.invert(is_marker)), r"\d")).as_py()
    return pc.if_else(is_marker, None, ids) if are_numbered else ids


def _column_named(spelling: str, names: list[str]) -> str:
    close = [name for name in names if name == spelling] or [n for n in names if fold(n) == fold(spelling)]
    if len(close) == 1:
        return close[0]
    if spelling == FOLDER:
        return FOLDER
    raise UsageError(
        f"--group-by: there is no column '{spelling}'; choose from {some([*names, FOLDER, NO_GROUPS], 60)}."
    )


def _ids(kind: str, cells: Cells, wanted: Mask) -> Ids:
    """One id a cell."""
    return _merged(kind, *numbered_pieces(cells), wanted)


def _merged(kind: str, codes: Ints, spellings: pa.Array, wanted: Mask) -> Ids:
    """With one id for all the spellings of it."""
    plain = _without_blanks(pa.concat_arrays([plain_ids(spellings[span]) for span in spans(len(spellings))]))
    merged, values = numbered(plain)
    first = np.full(len(values) + 1, len(merged), np.int32)
    np.minimum.at(first, merged, np.arange(len(merged), dtype=np.int32))
    return Ids(kind, np.where(wanted, look_up(merged, codes), -1)[None], values, spellings.take(first[:-1]))


def column_ids(name: str, cells: Cells, wanted: Mask) -> Ids:
    """`a|b` is two ids: that is how the rows of an image that differ in a column are joined."""
    numbers, distinct = numbered_pieces(cells)
    is_several = np.append(as_mask(pc.match_substring(distinct, "|")), False)
    if not (wanted & is_several[numbers]).any():
        return _merged(name, numbers, distinct, wanted)
    lists = pc.split_pattern(distinct, "|").take(pa.array(numbers, mask=~wanted | (numbers < 0)))
    rows = as_ints(pc.list_parent_indices(lists)).astype(np.int64)
    ids = _ids(name, [lists.flatten()], np.ones(len(rows), np.bool_))
    (codes,) = ids.codes
    rows, codes = np.divmod(np.unique((rows * len(ids.values) + codes)[codes >= 0]), max(len(ids.values), 1))
    slots = place_in_run(rows)
    count = int(slots.max(initial=0)) + 1
    if count > _MOST_IDS:
        raise PrepError(
            f"One image has {count:,} ids in '{name}', and the limit is {_MOST_IDS}; leave out the image "
            "whose cell has so many '|', or group by another column."
        )
    table = np.full((count, len(numbers)), -1, np.int32)
    table[slots, rows] = codes
    return replace(ids, codes=table)


def _captures(table: Rows, pattern: str, wanted: Mask) -> Iterator[pa.Array]:
    misses, examples = 0, list[str]()
    for span, piece in pieces(table, *(name for name in (SOURCE_PATH, "path") if name in table.column_names)):
        own = wanted[span]
        names = pc.coalesce(*piece.columns).filter(own).fill_null("").to_pylist()
        found = first_captures(pattern, names)
        if len(found) < len(names):
            raise PrepError(
                f"--group-pattern '{pattern}' backtracks too much to finish on {names[len(found)]}; rewrite "
                "it so that no text can match in many ways, as it can when one repeat holds another."
            )
        missed = [name for name, capture in zip(names, found, strict=True) if capture is None]
        misses, examples = misses + len(missed), [*examples, *missed][:_EXAMPLES]
        yield pa.array(found, pa.string()).take(pa.array(np.cumsum(own) - 1, mask=~own))
    if misses:
        raise PrepError(
            f"--group-pattern '{pattern}' misses {counted(misses, 'file')} of {wanted.sum():,} "
            f"({some(examples)}); widen it, or end it with '|$' to leave such files in no group."
        )
