"""Tells which column names the files, and which hold the split, the captions and the labels.

Where the user did not say, a guess is made only when one answer stands out, and is always logged.
"""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from prep.columns import Ints
from prep.errors import PrepError
from prep.options.base import NONE
from prep.options.splits import SplitNames
from prep.sources.annotations.tables.matching import essence, essences, tidy
from prep.sources.questions import KnownLabels
from prep.sources.split_columns import split_options
from prep.tables import TextTable
from prep.tables.cells import filled, matches, quoted
from prep.vocabulary import (
    CAPTION_NAMES,
    GROUP_WORDS,
    ID_COLUMN,
    IMAGE_SUFFIX,
    KNOWN_NAMES,
    LABEL_NAMES,
    PATH_NAMES,
    bare,
    flag,
)
from prep.workspace.cache import find

_GLANCE = 100_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Asked:
    """What the options say of tables. `none` for a column means that there is no such column."""

    path_col: str | None = None
    label_cols: Sequence[str] = ()
    label_sep: str | None = None
    text_col: str | None = None
    split_col: str | None = None
    split_names: SplitNames = field(default_factory=SplitNames)
    encoding: str | None = None
    elsewhere: Collection[str] = ()
    """The columns that it names and that no table need have, as the images have them already."""
    is_settled: Callable[[str, Sequence[str], str], bool] = lambda *_: False
    """As `Draft.is_settled`."""
    prefers_labels: bool = False
    """Whether a table of boxes is read as labels if it can be."""
    fields: Sequence[str] = ()
    """The columns of `--field`, which are not guessed to be anything else."""
    known: KnownLabels = field(default_factory=KnownLabels)

    @property
    def single_columns(self) -> list[str]:
        return [name for name in (self.path_col, self.text_col, self.split_col) if name and name != NONE]


@dataclass(frozen=True)
class Roles:
    """The columns of one table. Its labels are among the `spare` ones, and depend on the other tables."""

    path: str
    split: str | None
    caption: str | None
    spare: list[str]
    fields: Collection[str] = ()
    """Those of them that `--field` names."""

    @property
    def unclaimed(self) -> list[str]:
        return [name for name in self.spare if name not in self.fields]


def find_roles(table: TextTable, path_column: str, asked: Asked) -> Roles:
    fields = set(filter(None, map(table.find, asked.fields)))
    taken = {path_column, *fields, *map(table.find, [*asked.label_cols, *asked.single_columns])}
    free = [name for name in table.names if name not in taken]
    split = next((name for name in free if bare(name) == "split"), None)
    caption = min((name for name in free if bare(name) in CAPTION_NAMES), key=bare, default=None)
    split = table.find(asked.split_col) if asked.split_col else split
    caption = table.find(asked.text_col) if asked.text_col else caption
    spare = [name for name in table.names if name not in (path_column, split, caption)]
    return Roles(path_column, split, caption, spare, fields)


def guess_path_column(table: TextTable, images: Ints, label_cols: Sequence[str]) -> str:
    """The column that names the most `images`, by their `essences`.

    File names outrank ids, and ids other numbers.
    """
    taken = {table.find(spelling) for spelling in label_cols}
    names = [name for name in table.names if name not in taken] or table.names
    if len(names) == 1:
        return names[0]
    hits, rank = {}, {}
    for name in names:
        cells = table.unchecked[name]
        hits[name] = np.count_nonzero(find(images, essences(cells)) >= 0)
        first = cells[filled(cells).argmax() :][:_GLANCE].unique()[:1000]
        has_suffix = matches(first, f"(?i){IMAGE_SUFFIX}$").mean() >= 0.5
        rank[name] = 2 if has_suffix else int(bare(name) in PATH_NAMES)
    if any(rank.values()):
        # Row numbers and class ids match files called 1.jpg, 2.jpg... by chance.
        names = [n for n in names if rank[n] or not matches(table.unchecked[n], r"^[0-9.]*$").all()]
    most = max(hits[name] for name in names)
    names = [name for name in names if hits[name] * 2 >= most]
    top = max(rank[name] for name in names)
    names = [name for name in names if rank[name] == top]
    if most and len(names) > 1:
        first, *others = (essence(tidy(table.unchecked[name])) for name in names)
        if not all(first.equals(other) for other in others):
            raise PrepError(
                f"{table.path} has several columns that name images ({quoted(names, 10)}); choose one "
                "with --path-col."
            )
        # They agree, so take the one that says most about folders.
        return max(names, key=lambda name: int(matches(table.unchecked[name], r"[/\\]").sum()))
    return names[0]


def names_an_image(header: str, images: Ints) -> bool:
    """Only the images can show that a first line such as `a17,cat` is a row and not a header."""
    return bare(header) not in KNOWN_NAMES and essences(pa.array([header]))[0] in images


def choose_label_columns(
    tables: Sequence[TextTable], spare: Sequence[list[str]], asked: Sequence[str], *, by_shape: bool
) -> list[list[str]]:
    """Each table's label columns, out of the `spare` ones that have no other job.

    `by_shape` lets a column be chosen whose name does not say so.
    """
    if asked:
        return _find(tables, asked)
    chosen = [_by_name(table, names) for table, names in zip(tables, spare, strict=True)]
    if by_shape and not any(chosen):
        shaped = [_by_shape(table, names) for table, names in zip(tables, spare, strict=True)]
        # A column that test.csv shares with a wider train.csv is a feature, not the label.
        if len({tuple(names) for names, own in zip(shaped, spare, strict=True) if own}) == 1:
            chosen = shaped
    for table, names in zip(tables, chosen, strict=True):
        if names:
            log.info("%s: guessed that the labels are in %s (--label-col).", table.path, quoted(names, 20))
    return chosen


def other_use(table: TextTable, name: str) -> list[str]:
    """The options for what a column seems to be, if that is a split or captions rather than labels."""
    if bare(name) in LABEL_NAMES:
        return []
    if found := split_options(name, table.unchecked[name]):
        return found.options
    return ["--text-col", name] if holds_prose(table.unchecked[name]) else []


def possible_labels(table: TextTable, spare: Sequence[str]) -> list[str]:
    """The columns that are neither plainly ids nor look like splits."""
    names = (name for name in spare if not ID_COLUMN.fullmatch(bare(name)))
    return [name for name in names if not split_options(name, table.unchecked[name])]


def warn_of_no_label(table: object, names: Sequence[str], *, has_captions: bool = False) -> None:
    log.warning(
        "%s: no column is plainly the label, so it gives none; if one of %s is, name it with --label-col%s.",
        *(table, quoted(names, 20), ", or captions with --text-col" * has_captions),
    )


def _find(tables: Sequence[TextTable], asked: Sequence[str]) -> list[list[str]]:
    has = [any(table.find(spelling) is not None for spelling in asked) for table in tables]
    if not any(has):
        if list(asked) == ["none"]:
            return [[] for _ in tables]
        tables[0].name(asked[0])  # Raises, listing the real columns.
    for table, own in zip(tables, has, strict=True):
        if not own:
            log.warning("%s has no column %s, so it gives no labels.", table.path, quoted(asked))
    return [[table.name(s) for s in asked] if own else [] for table, own in zip(tables, has, strict=True)]


def _by_name(table: TextTable, spare: list[str]) -> list[str]:
    names = [name for name in spare if bare(name) in LABEL_NAMES]
    if len(names) > 1:
        raise PrepError(
            f"{table.path} has several columns that could be the label ({quoted(names, 10)}); choose one "
            "with --label-col."
        )
    return names


def _by_shape(table: TextTable, spare: list[str]) -> list[str]:
    """The only column left, or a block of 0/1 columns."""
    if len(spare) == 1:
        return [] if GROUP_WORDS.search(bare(spare[0])) else spare
    flags = [name for name in spare if _holds_flags(table.unchecked[name])]
    rest = [name for name in set(spare).difference(flags) if not GROUP_WORDS.search(bare(name))]
    return flags if len(flags) > 1 and not rest else []


def holds_prose(column: pa.Array) -> bool:
    """Most cells are several words, and unlike the others."""
    values = [value for value in column[:1000].to_pylist() if value]
    return (
        len({value for value in values if sum(map(str.isalpha, value.split())) > 2}) > 0.6 * len(values) > 0
    )


def _holds_flags(column: pa.Array) -> bool:
    """Most cells are 0 or 1: a few stray ones are for `read_labels` to point at."""
    values = [value for value in column[:1000].to_pylist() if value]
    odd = sum(flag(value) is None for value in values)
    return odd < len(values) and odd <= max(1, len(values) // 100)
