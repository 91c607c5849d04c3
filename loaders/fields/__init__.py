"""A file for each kind of field: what it reads, its value, how it follows the image, and its batch.

    base        what a kind has to say
    origin      `index`, `path` and `meta`, which any dataset has beside its schema
    together    one transform for an image and the fields that follow it
    assembler   the fields that were asked for, as a sample

To add a kind, subclass `Kind`, `Label` or `Follower` in a file of its own, and list it in `_KINDS`.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, cast

from loaders.fields.base import LABEL, Kind, Label, Place
from loaders.fields.class_id import ClassId
from loaders.fields.class_list import ClassList
from loaders.fields.image import MainImage
from loaders.fields.mask import Mask
from loaders.fields.number import Number
from loaders.fields.objects import ObjectList
from loaders.fields.origin import Index, Meta, Path
from loaders.fields.paired_image import PairedImage
from loaders.fields.text import Text
from prep.format import Schema

_KINDS: dict[str, type[Kind]] = {
    "image": MainImage,
    "class": ClassId,
    "class list": ClassList,
    "number": Number,
    "paired image": PairedImage,
    "text": Text,
    "mask": Mask,
    "objects": ObjectList,
}

Fields = Sequence[str] | Mapping[str, str]
"""The names of those in a tuple, or by key those in a dict."""


def names_in(fields: Fields) -> list[str]:
    return list(fields.values() if isinstance(fields, Mapping) else fields)


class Catalogue:
    """The fields that can be asked of a dataset."""

    def __init__(self, schema: Schema, *, indexed: bool, **options: Any) -> None:
        declared = [_KINDS[field.kind].of(field).told(options) for field in schema]
        origin = [Index("index")] if indexed else []
        self._fields = {field.name: field for field in (*declared, *origin, Path("path"), Meta("meta"))}
        self.classes = {field.name: field.classes for field in schema if field.classes}
        """The names by id, of each field whose values are ids."""

    @property
    def label(self) -> Label:
        return cast(Label, self._fields[LABEL])

    def renumbered(self, classes: Mapping[str, Sequence[str]]) -> "Catalogue":
        """With the ids of a mix that has these classes."""
        mixed = copy.copy(self)
        mixed._fields = {
            name: field.renumbered(classes[name])
            if tuple(classes.get(name, ())) != self.classes.get(name, ())
            else field
            for name, field in self._fields.items()
        }
        return mixed

    def pick(self, fields: Fields) -> dict[Place, Kind]:
        places = fields.items() if isinstance(fields, Mapping) else enumerate(fields)
        return {place: self._fields[name] for place, name in places}

    def checked(self, fields: Fields, dataset: str) -> Fields:
        choice = f"fields must be a tuple or a dict of names from {', '.join(self._fields)}"
        if isinstance(fields, str) or not fields:
            raise ValueError(f"{choice}, not {fields!r}.")
        names = names_in(fields)
        if missing := [name for name in names if name not in self._fields]:
            raise ValueError(f"{dataset} comes without any {missing[0]}: {choice}.")
        if len(set(names)) < len(names):
            raise ValueError(f"fields must name each field once, not {fields!r}.")
        if isinstance(fields, Mapping) and not all(isinstance(key, str) for key in fields):
            raise ValueError(f"The keys of fields must be strings, not {list(fields)!r}.")
        return dict(fields) if isinstance(fields, Mapping) else tuple(fields)
