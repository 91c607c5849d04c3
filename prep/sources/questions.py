"""Where a source could be read in two ways. Readers gather questions, and the scan asks them all at once."""

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import pyarrow as pa

from prep.errors import PrepError
from prep.format import Field
from prep.sources.globs import Places

About = Literal["no split", "train", "classes", "groups", "labels", "loss", "files"]
"""When a question needs no answer, as `prep.sources.annotations.asking` decides.

no split    its images have come to be in a split after all, as by a table
train       they have come to be held out
classes     their folders do not end up as their labels
groups      groups are declared
labels      no labels are published
loss        `--allow-loss` is given
files       never
"""

_EXAMPLES, _FEW = 3, 3


class Answer(NamedTuple):
    options: Sequence[str]
    """As they would be typed."""
    meaning: str


@dataclass(frozen=True)
class Question:
    key: str
    """The same whenever it comes up again, so that a workspace can remember that it is settled."""
    about: About
    text: str
    """The cause, and the option that answers it."""
    paths: Sequence[str]
    """The images that it concerns."""
    answers: Sequence[Answer] = ()
    is_plain: bool = False
    """Whether the first answer is very likely the right one."""
    are_groups: bool = False
    """Whether the folders in doubt look like groups, so that declaring groups confirms them as no classes."""
    shows_paths: bool = True
    source: str | None = None
    """The prefix of the paths of the one source whose layout it is about."""

    @property
    def is_of_layout(self) -> bool:
        """One `--layout` answers all of these, so only the first is asked."""
        return any("--layout" in answer.options for answer in self.answers)


@dataclass(frozen=True)
class Precedent:
    """How a workspace has read its source so far."""

    globs: Places = field(default_factory=dict)
    """Those that have matched, and so may match nothing now."""
    templates: Sequence[str] = ()
    """The same for those of `--layout` and `--masks`."""
    guessed: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The layout of each source, by the prefix of its paths, if samples were placed by a guess."""
    unopened: Sequence[str] = ()
    """The containers that it began without, and goes on without."""
    settled: frozenset[str] = frozenset()
    """The keys of the questions that are not to be asked again."""
    rows: Callable[[], pa.Table] = pa.schema({"path": pa.string(), "given_split": pa.string()}).empty_table
    """Of the images that no option left out. Most runs have no need of them."""
    elsewhere: Callable[[], Sequence[str]] = list
    """The paths of stored images that the tables and masks may be for, under `--append`."""
    classes: Sequence[str] = ()
    """Those that the options name, or the stored images have under `--append`. A lone folder may be one."""
    label: Field | None = None
    label_column: str | None = None
    """The column that the labels came from, or "" if none. None if the release did not record it."""
    is_unasked: bool = False
    """Whether a release that asked no questions read those, so that all about them are settled."""


class KnownLabels(NamedTuple):
    """What a label column holds, where that need not be guessed."""

    asked: Literal["class", "number"] | None = None
    earlier: Field | None = None
    earlier_column: str | None = None

    def kept(self, name: str, cells: Iterable[str]) -> Literal["class", "number"] | None:
        """How the workspace has read this column so far. If it does not say which, its classes tell."""
        if self.earlier is None or self.earlier_column not in (None, name):
            return None
        if self.earlier.is_number:
            return "number"
        return "class" if self.earlier_column or not set(self.earlier.classes).isdisjoint(cells) else None


def costs_much(lost: int, total: int) -> bool:
    """Over a quarter, unless that is just a few odd files."""
    return lost > max(_FEW, total / 4)


def layouts(templates: Iterable[str]) -> list[str]:
    return [word for template in templates for word in ("--layout", template)]


def refusal(questions: Sequence[Question]) -> PrepError:
    lines: list[str] = []
    for question in questions:
        lines.append(f"Also: {question.text}" if lines else question.text)
        paths, last = question.paths, len(question.paths) - 1
        shown = dict.fromkeys(paths[last * step // (_EXAMPLES - 1)] for step in range(_EXAMPLES))
        lines += [f"    {path}" for path in shown if question.shows_paths]
        for answer in question.answers:
            lines += [f"  {answer.meaning}:", f"    {shlex.join(answer.options)}"]
    if all(question.is_plain for question in questions):
        add = [word for question in questions for word in question.answers[0].options]
        return PrepError(lines[0], details=[*lines[1:], "The first answer is the likely one."], add=add)
    return PrepError(lines[0], details=lines[1:])
