"""A file for each kind of field: what it reads, its value, how it follows the image, and its batch.

    base        what a kind has to say
    origin      `index`, `path` and `meta`, which any dataset has beside its schema
    together    one transform for an image and the fields that follow it
    assembler   the fields that were asked for, as a sample

To add a kind, subclass `Kind`, `Label` or `Follower` in a file of its own, and list it in `_KINDS`.
"""

from collections.abc import Sequence
from typing import cast

from loaders.fields.base import LABEL, Kind, Label
from loaders.fields.class_id import ClassId
from loaders.fields.class_list import ClassList
from loaders.fields.image import MainImage
from loaders.fields.mask import Mask
from loaders.fields.origin import Index, Meta, Path
from loaders.fields.text import Text
from prep.format import Schema

_KINDS: dict[str, type[Kind]] = {
    "image": MainImage,
    "class": ClassId,
    "class list": ClassList,
    "text": Text,
    "mask": Mask,
}


class Catalogue:
    """The fields that can be asked of a dataset."""

    def __init__(self, schema: Schema, *, indexed: bool) -> None:
        declared = [_KINDS[field.kind].of(field) for field in schema]
        origin = [Index("index")] if indexed else []
        self._fields = {field.name: field for field in (*declared, *origin, Path("path"), Meta("meta"))}
        self.label = cast(Label, self._fields[LABEL])

    def pick(self, names: Sequence[str]) -> list[Kind]:
        return [self._fields[name] for name in names]

    def checked(self, names: Sequence[str], dataset: str) -> tuple[str, ...]:
        choice = f"fields must be a tuple of names from {', '.join(self._fields)}"
        if isinstance(names, str) or not names:
            raise ValueError(f"{choice}, not {names!r}.")
        if missing := [name for name in names if name not in self._fields]:
            raise ValueError(f"{dataset} comes without any {missing[0]}: {choice}.")
        if len(set(names)) < len(names):
            raise ValueError(f"fields must name each field once, not {names!r}.")
        return tuple(names)
