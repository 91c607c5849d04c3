"""The values of `--field` and `--pair`, each of which adds a field under a name that the user chooses."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, cast

from prep.errors import UsageError
from prep.options.templates import Template, is_template

Measure = Literal["number", "class"]

MOST_FIELDS = 56
"""Dedupe keeps a bit of one word for each."""

# A field's name is also a key of the loader's samples, of `KEY.json`, of the index and of `prep list`.
_TAKEN = re.compile(
    r"image|labels?|text|mask|objects|index|meta|json|cls|class|key|path|source(_path)?|group|split|fold"
    r"|(original_)?(width|height)|shard|part|rank|status|reason|cluster|duplicate_of|offset|length"
    r"|(image|meta|text|mask|objects)_(offset|length|checksum)|label_(start|count)"
)
# That of a pair is a column of resize's table as well.
_TAKEN_FOR_PAIRS = re.compile(
    r"warning|folder|version|left_out|given_split|has_\w+|\w+_(offset|length|checksum)"
)
_FIELD = re.compile(r"(?:(?P<name>[^=]+)=)?(?P<column>.+):(?P<kind>number|class)", re.DOTALL)
_PAIR = re.compile(r"(?P<name>[A-Za-z][A-Za-z0-9_]{0,39})=(?P<place>.+)", re.DOTALL)


class Head(NamedTuple):
    """A column that is a further target."""

    name: str
    column: str
    kind: Measure

    @classmethod
    def read(cls, text: str) -> "Head":
        if not (found := _FIELD.fullmatch(text)):
            raise UsageError(
                f"--field must be COLUMN:number or COLUMN:class, as in age:number, not {text!r}."
            )
        return cls((found["name"] or found["column"]).strip(), found["column"], cast(Measure, found["kind"]))


class Pair(NamedTuple):
    """A place that holds second images. Several may have one name."""

    name: str
    place: str

    @classmethod
    def read(cls, text: str) -> "Pair":
        if not (found := _PAIR.fullmatch(text)):
            raise UsageError(
                f"--pair must be NAME=DIR or NAME=TEMPLATE where NAME is a word, as in depth=src/depth, "
                f"not {text!r}."
            )
        return cls(found["name"], found["place"])

    @property
    def template(self) -> Template | None:
        return Template.of_files(self.place, "--pair") if is_template(self.place) else None


def pair_name(folder: str) -> str:
    """A name that `--pair` takes, after that of a folder."""
    name = re.sub(r"\W+", "_", folder, flags=re.ASCII).strip("_")[:30]
    is_taken = _TAKEN.fullmatch(name.lower()) or _TAKEN_FOR_PAIRS.fullmatch(name)
    return name if name[:1].isalpha() and not is_taken else f"pair{name}"


def check_names(heads: Sequence[Head], pairs: Sequence[Pair]) -> None:
    of_pairs = list(dict.fromkeys(pair.name for pair in pairs))
    places = {f"{name}_{column}" for name in of_pairs for column in ("offset", "length", "checksum")}
    for head in heads:
        if _TAKEN.fullmatch(head.name) or head.name in places:
            raise UsageError(
                f"A dataset has a '{head.name}' of its own; give the field another name, as in --field "
                f"'my_{head.name}={head.column}:{head.kind}'."
            )
    for name in of_pairs:
        if _TAKEN.fullmatch(name.lower()) or _TAKEN_FOR_PAIRS.fullmatch(name):
            raise UsageError(f"A dataset has a '{name}' of its own; give --pair another NAME.")
        if len({pair.template is None for pair in pairs if pair.name == name}) > 1:
            raise UsageError(f"--pair {name} takes folders or templates, but not both at once.")
    names = [name.casefold() for name in (*(head.name for head in heads), *of_pairs)]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"--field and --pair name '{twice}' twice; give each field a name of its own.")
    if len(names) > MOST_FIELDS:
        raise UsageError(
            f"--field and --pair add up to {MOST_FIELDS} fields, not {len(names)}; give 0/1 columns to "
            "--label-col, or publish the others with --keep-cols."
        )
