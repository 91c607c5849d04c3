"""A sample is a row of typed fields, which the workspace and the manifest declare once.

A field's kind says how it behaves: `prep.fields` has a file for each kind, and so has `loaders.fields`.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import quote

Kind = Literal["image", "class", "class list", "text", "mask", "objects", "number", "paired image"]

_FIRST_KINDS = {"image": ["image"], "label": ["class", "class list"], "text": ["text"], "mask": ["mask"]}

META = "meta"
"""The member `KEY.json`, which every sample has beside those of its fields."""

VALUES = "values"
"""The form of a paired image that is no picture, but a NumPy array of 16-bit or float values."""

_LATER = {"points": (), "mirrored": (), "scale": 1}


def in_index(name: str) -> str:
    """The column of a field in the index, whose header holds only ASCII."""
    return quote(name)


@dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    extension: str | None = None
    """Of the member `KEY.EXTENSION` that holds a sample's value. None if the index holds it."""
    classes: tuple[str, ...] = ()
    """The names by id, for a kind whose values are ids."""
    form: str | None = None
    """What the values are, where the kind leaves that open: a text is a `caption` or YOLO `boxes`.

    A text and the objects that were read from it are both `yolo`. A mask's is the table that its ids were
    changed by, if any, as `--mask-ids` takes it.
    """
    points: tuple[str, ...] = ()
    """The names of each object's keypoints."""
    mirrored: tuple[int, ...] = ()
    """For each of those, the one that it becomes in a mirror. Empty if the source does not tell."""
    scale: float = 1
    """A paired image's pixels to one of the image's, along a side."""

    @property
    def is_number(self) -> bool:
        """Whether the index holds a float for a sample, rather than ids."""
        return self.kind == "number"

    @property
    def is_list(self) -> bool:
        """Whether the index holds any number of ids for a sample, rather than one."""
        return self.kind == "class list"


@dataclass(frozen=True)
class Schema:
    fields: tuple[Field, ...]
    """`image` and `label`, which every dataset has, and then the others."""

    def __iter__(self) -> Iterator[Field]:
        return iter(self.fields)

    def __getitem__(self, name: str) -> Field:
        return {field.name: field for field in self}[name]

    def __contains__(self, name: str) -> bool:
        return any(field.name == name for field in self)

    @property
    def label(self) -> Field:
        return self["label"]

    @property
    def members(self) -> dict[str, str]:
        """The extension of each member that the index locates, in stored order."""
        image, *others = ((field.name, field.extension) for field in self if field.extension)
        return dict([image, (META, "json"), *others])

    @property
    def added(self) -> list[Field]:
        """The fields under names of the user's own, from `--field` and `--pair`."""
        return [field for field in self if field.name not in (*_FIRST_KINDS, "objects")]

    @property
    def has_cls(self) -> bool:
        """Whether samples have `KEY.cls`, which readers take for a single integer."""
        return self.label.kind == "class"

    def replacing(self, field: Field) -> "Schema":
        return Schema(tuple(field if own.name == field.name else own for own in self))

    @property
    def version(self) -> int:
        """Of the dataset's format: 1 if it has only the fields that the first readers knew."""
        return 1 if all(field.kind in _FIRST_KINDS.get(field.name, ()) for field in self) else 2

    def to_json(self) -> list[dict[str, Any]]:
        """What only the later kinds have is left out of the others, whose digests must stay as they are."""
        return [
            {
                name: list(value) if isinstance(value, tuple) else value
                for name, value in dataclasses.asdict(field).items()
                if name not in _LATER or value != _LATER[name]
            }
            for field in self
        ]

    @classmethod
    def from_json(cls, fields: Sequence[Mapping[str, Any]]) -> "Schema":
        def own(value: Any) -> Any:
            return tuple(value) if isinstance(value, list) else value

        return cls(tuple(Field(**{name: own(value) for name, value in field.items()}) for field in fields))

    @classmethod
    def undeclared(
        cls, members: Mapping[str, str], classes: Sequence[str], multi_label: bool, text: str | None = None
    ) -> "Schema":
        """Of data that was stored without a schema, from what its manifest or record says instead."""
        known = (
            Field("image", "image", members["image"]),
            Field("label", "class list" if multi_label else "class", classes=tuple(classes)),
            Field("text", "text", "txt", form=text),
            Field("mask", "mask", "mask.png"),
        )
        return cls(tuple(field for field in known if field.name in members or not field.extension))
