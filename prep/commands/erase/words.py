"""The words that go with the erased rows, and how they are taken out of options, settings and reasons."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask, as_ints, as_mask, position_in, whole
from prep.commands.erase.choosing import Chosen
from prep.conditions import Condition, named, read_condition, values_of
from prep.options.memory import OF_A_SOURCE
from prep.patients import group_of
from prep.stages.resize.append.stored import WHEN_READ
from prep.stages.split.groups.ids import plain_ids
from prep.vocabulary import fold
from prep.workspace.history import renamed
from prep.workspace.rows import source_labels
from prep.workspace.schema import COLUMN_PREFIX, GROUP_PREFIX, SOURCE_PATH, UNCHOSEN

SOMETHING_ERASED = "an erased image"

_PATH_ENDS = re.compile(r" in |; |$")


@dataclass(frozen=True)
class Words:
    """What was said of the erased rows alone."""

    paths: set[str]
    others: pa.ChunkedArray
    """The paths that stay."""
    ids: dict[str, set[str]]
    """By the folded name of their column or kind, as `plain_ids` spells them."""
    classes: dict[str, str]
    """Those that a condition names, each with the name that takes over its id.

    One that merely loses its last image is nobody's secret.
    """

    @classmethod
    def of(cls, chosen: Chosen, conditions: Sequence[Condition], taken: int) -> "Words":
        """`taken` is the number of classes that were erased before."""
        rows, going = chosen.rows, chosen.going
        columns = [rows[name] for name in ("path", SOURCE_PATH) if name in rows.column_names]
        gone, staying = (
            pa.chunked_array([c for one in columns for c in one.filter(side).chunks], pa.string())
            for side in (going, ~going)
        )
        ids = defaultdict[str, set[str]](set)
        for kind in chosen.ids:
            theirs = (kind.highest(going.astype(int)) > 0) & (kind.highest((~going).astype(int)) < 1)
            ids[fold(kind.kind)].update(kind.values.filter(theirs).to_pylist())
        for condition in conditions:
            column = named(condition.column, rows.column_names)
            if condition.operator == "=" and column.stored[0].startswith((COLUMN_PREFIX, GROUP_PREFIX)):
                at, values = values_of(rows, column)
                said = plain_ids(pa.array(condition.value.split("|"), values.type)).drop_null()
                left = plain_ids(values.filter(~going[at]).unique())
                ids[fold(column.name)].update(said.filter(position_in(said, left) < 0).to_pylist())
        numbered = enumerate(_named_classes(chosen, conditions), taken + 1)
        classes = {name: f"erased-{number}" for number, name in numbered}
        return cls(set(gone.drop_null().to_pylist()), staying, ids, classes)

    def class_name(self, name: str) -> str:
        return self.classes.get(name, name)

    def without(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """A stage's options, settings or details, less what speaks of the erased alone."""
        left = {name: self._value(name, value) for name, value in values.items()}
        # One patient's own table or folder can only have been appended, and no later run needs it.
        for name in left.keys() & OF_A_SOURCE if left.get("append") else ():
            if isinstance(left[name], list):
                left[name] = [place for place in left[name] if not self.in_place(place)]
            elif self.in_place(left[name]):
                del left[name]
        return left

    def in_place(self, place: str) -> bool:
        """Whether a file or folder, or the folder that it is in, is named after an erased id or class."""
        names = (name for part in PurePath(place).parts[-2:] for name in (part, part.partition(".")[0]))
        return any(self._has_id(name) or name in self.classes for name in names)

    def in_reason(self, reason: str) -> str:
        """A path in a reason follows a space, and ends it or is followed by its split."""
        if found := re.fullmatch(f"(?s)(.*{UNCHOSEN}--where )(.*?)({WHEN_READ})?", reason):
            return found[1] + (self._condition(found[2]) or SOMETHING_ERASED) + (found[3] or "")
        starts = [space.end() for space in re.finditer(" ", reason)]
        for end in (found.start() for found in _PATH_ENDS.finditer(reason)):
            if start := next((start for start in starts if reason[start:end] in self.paths), None):
                return reason[:start] + SOMETHING_ERASED + self.in_reason(reason[end:])
        return reason

    def _value(self, name: str, value: Any) -> Any:
        match name, value:
            case "include" | "exclude", list():
                return [glob for glob in value if not self._in_glob(glob)]
            case "globs", dict():
                return {glob: own for glob, own in value.items() if not self._in_glob(glob)}
            case "where" | "put", list():
                return list(filter(None, (self._condition(text, has_split=name == "put") for text in value)))
            case "rename_class", list():
                return [renamed(text, self.class_name) for text in value]
            case "renames", dict():
                return {self.class_name(old): self.class_name(new) for old, new in value.items()}
            case "classes", list():
                return list(map(self.class_name, value))
            case "classes", dict():
                return {field: self._value(name, own) for field, own in value.items()}
            case "fields" | "source_fields", list():
                return [self.without(own) if own["name"] == "label" else own for own in value]
            case "changes", dict():
                return self.without(value)
        return value

    def _in_glob(self, glob: str) -> bool:
        """Whether it spells out an erased file, folder or id, and nothing of a file that stays."""
        literal = glob.strip("*/")
        if self._has_id(bare := literal.strip("_-.")):
            return not pc.any(pc.match_substring(self.others, bare)).as_py()
        whole_names = f"(^|/){re.escape(literal)}($|[/#])"
        is_theirs = any(map(re.compile(whole_names).search, self.paths))
        candidates = self.others.filter(pc.match_substring(self.others, literal)) if is_theirs else ()
        return is_theirs and not any(re.search(whole_names, path.as_py()) for path in candidates)

    def _has_id(self, text: str, column: str | None = None) -> bool:
        spellings = plain_ids(pa.array([text, group_of(text)])).to_pylist()
        return any(not ids.isdisjoint(spellings) for name, ids in self.ids.items() if column in (None, name))

    def _condition(self, text: str, *, has_split: bool = False) -> str | None:
        """With the values that are left, if any."""
        start, _, rest = text.partition(":") if has_split else ("", "", text)
        condition = read_condition(rest)
        column, values = fold(condition.column), condition.value.split("|")

        def tells(value: str) -> bool:
            if column == "path":
                return self._in_glob(value)
            return value in self.classes if column == "label" else self._has_id(value, column)

        left = [value for value in values if condition.orders or not tells(value)]
        if left == values:
            return text
        return (
            f"{start}{':' * has_split}{condition.column}{condition.operator}{'|'.join(left)}"
            if left
            else None
        )


def _named_classes(chosen: Chosen, conditions: Sequence[Condition]) -> list[str]:
    """Those that are left without an image, under the user's name and under the source's."""
    if "labels" not in chosen.rows.column_names:  # they are numbers
        return []
    spelt = {word.strip() for one in conditions for word in re.split("[/|*]", one.value)}
    columns = [chosen.rows["labels"], source_labels(chosen.rows)["labels"]]

    def names(rows: Mask) -> set[str]:
        return {name for own in columns for name in pc.list_flatten(own.filter(rows)).unique().to_pylist()}

    emptied = names(chosen.going) - names(~chosen.going)
    having = np.zeros_like(chosen.going)
    for lists in map(whole, columns):
        is_spelt = position_in(lists.flatten(), pa.array(emptied & spelt, pa.string())) >= 0
        having[as_ints(pc.list_parent_indices(lists))[is_spelt]] = True
    others = emptied & names(having & ~as_mask(pc.equal(*(pc.binary_join(own, "|") for own in columns))))
    return sorted(emptied & spelt | others)
