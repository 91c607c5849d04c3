"""Ids that look like groups although nobody declared them. They would leak, so the command stops to ask."""

import re
import shlex
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from prep.columns import Ints, Mask, highest, position_in
from prep.errors import UsageError
from prep.options.split import NO_GROUPS
from prep.splits import words
from prep.stages.split.groups.ids import Grouping, Ids, column_ids, other_columns
from prep.vocabulary import GROUP_NOUNS, ID_COLUMN, LABEL_NAMES, bare, flag
from prep.wording import counted
from prep.workspace.history import ids_in
from prep.workspace.pieces import Rows, cells_of, numbered_pieces, taken
from prep.workspace.schema import COLUMN_PREFIX

_ALWAYS_IDS = frozenset({"lesion", "participant", "patient", "person", "subj", "subject", "video"})
"""The other nouns may head a column of kinds, as `scene` may, and so need numbers or many values."""
_FEWEST_OF_ANY_NAME = 5
_ENOUGH_TO_JUDGE = 1000

# Python and Arrow read these alike.
_IN_PATHS = (
    rf"(?i)(?:^|[^a-z])((?:{GROUP_NOUNS})[-_ ]?(?:id)?[-_ ]?[0-9]+)",
    r"(?i)([^/]+)[-_ .](?:frame|slice|tile|patch)[-_ ]?[0-9]+[^/]*$",
)


class _Suspect(NamedTuple):
    column: str
    """Of resize's table."""
    noun: str
    ids: Ids
    options: list[str]
    """Those that would declare it."""


def refuse_undeclared(
    table: Rows, grouping: Grouping, known: list[Ids], sides: Ints, settled: Collection[str] = ()
) -> list[str]:
    """`known` are the ids that hold anyway, and `settled` is as in `prep.workspace.history`.

    `sides` is -1 for the rows that take no part. Among the others, two with the same positive number
    will be in one split whatever happens. Returns a warning for each suspect that is settled.
    """
    wanted, warnings = sides >= 0, []
    if grouping.group_by or grouping.group_pattern is not None:
        if known and set(grouping.group_by) - {NO_GROUPS}:
            _refuse_under_other_names(table, known, wanted)
        return []
    for suspect in (*_in_columns(table, wanted), *_in_paths(table, wanted)):
        codes, rows = suspect.ids.codes[suspect.ids.codes >= 0], np.nonzero(suspect.ids.codes >= 0)[1]
        distinct = len(np.unique(codes))
        bounds = [sides - 1, *(ids.codes[0] for ids in known)]
        if not 1 < distinct < len(codes) or any(_lie_within(codes, own[rows]) for own in bounds):
            continue
        text = (
            f"{suspect.noun} repeats {distinct:,} ids over {suspect.ids.present.sum():,} images, which would "
            f"leak between the splits; give {shlex.join(suspect.options)} to keep each together, or "
            "--group-by none."
        )
        if ids_in(suspect.column) not in settled:
            raise UsageError(text, add=suspect.options)
        warnings.append(f"{text} As samples are placed already, that takes --on-leak withhold or --resplit.")
    return warnings


def _lie_within(codes: Ints, sets: Ints) -> bool:
    """Whether all rows of an id that repeats are in one of the sets."""
    repeats = np.bincount(codes)[codes] > 1
    return bool(
        ((sets >= 0) & (highest(codes, sets, codes.max(initial=0) + 1)[codes] == sets))[repeats].all()
    )


def _in_columns(table: Rows, wanted: Mask) -> Iterator[_Suspect]:
    for name in other_columns(table):
        is_named = _is_named_for_ids(table, name)
        if is_named or (words(name)[1:][-1:] in (["id"], ["uid"]) and bare(name) not in LABEL_NAMES):
            ids = column_ids(name, cells_of(table, COLUMN_PREFIX + name), wanted)
            if is_named or (len(ids.values) >= _FEWEST_OF_ANY_NAME and not _are_classes(table, ids)):
                yield _Suspect(COLUMN_PREFIX + name, f"The column '{name}'", ids, ["--group-by", name])


def _in_paths(table: Rows, wanted: Mask) -> Iterator[_Suspect]:
    for pattern in _IN_PATHS if "path" in table.column_names else ():
        named = re.sub(r"\((?!\?)", "(?P<id>", pattern)
        found = (pc.struct_field(pc.extract_regex(paths, named), "id") for paths in cells_of(table, "path"))
        ids = column_ids("pattern", found, wanted)
        if 4 * ids.present.sum() >= wanted.sum() > 0 and not _are_classes(table, ids):
            path = taken(table, "path", [int(ids.present.argmax())])
            part = pc.extract_regex(path, named)[0]["id"]
            own = _simplest(pattern, ids) + ("" if ids.present[wanted].all() else "|$")
            noun = f"The part of the paths that is {part} in {path[0]}"
            yield _Suspect("path", noun, ids, ["--group-pattern", own])


def _simplest(pattern: str, ids: Ids) -> str:
    """The pattern with only the nouns that it found."""
    nouns = pc.unique(pc.utf8_lower(pc.replace_substring_regex(ids.spellings, "(?i)(?:id)?[^a-z].*", "")))
    return pattern.replace(GROUP_NOUNS, "|".join(sorted(nouns.to_pylist())))


def _are_classes(table: Rows, ids: Ids) -> bool:
    """Whether the ids only repeat the labels, as those of people do in a set of faces."""
    if "labels" not in table.column_names:
        return False
    labels = numbered_pieces(pc.binary_join(cells, "|") for cells in cells_of(table, "labels"))[0][
        ids.present
    ]
    codes = ids.codes[0][ids.present]
    return bool((labels >= 0).all()) and _lie_within(codes, labels) and _lie_within(labels, codes)


def _is_named_for_ids(table: Rows, name: str) -> bool:
    """A `person` or `lesion` that is only ever yes or no says what the image shows."""
    if not (found := ID_COLUMN.fullmatch(bare(name))):
        return False
    if found[0] != found["noun"]:
        return True
    cells = numbered_pieces(cells_of(table, COLUMN_PREFIX + name))[1][:_ENOUGH_TO_JUDGE]
    values = [cell for cell in cells.to_pylist() if cell and flag(cell) is None]
    are_ids = found[0] in _ALWAYS_IDS or len(values) >= _FEWEST_OF_ANY_NAME
    return any(are_ids or re.search(r"\d", cell) for cell in values)


def _refuse_under_other_names(table: Rows, declared: list[Ids], wanted: Mask) -> None:
    """Images without a declared id are dealt one by one, so they must not have one under another name."""
    blank = wanted & ~np.any([ids.present for ids in declared], axis=0)
    for name in other_columns(table) if blank.any() else ():
        if _is_named_for_ids(table, name):
            other = column_ids(name, cells_of(table, COLUMN_PREFIX + name), wanted)
            codes = other.codes[0]
            known = np.any([position_in(other.values, ids.values) >= 0 for ids in declared], axis=0)
            recurs = (np.bincount(codes[codes >= 0], minlength=len(known)) > 1) | known
            if count := int(recurs[codes[blank & (codes >= 0)]].sum()):
                raise UsageError(
                    f"{counted(count, 'image')} with a blank {declared[0].kind} would leak by the ids in "
                    f"'{name}'; if the two columns hold the same ids, name them alike, and otherwise give "
                    f"--group-by {shlex.quote(name)} as well."
                )
