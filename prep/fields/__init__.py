"""What each kind of field does between the source and the shards. Start reading at `prep.fields.kind`.

A new kind is a file here and one in `loaders/fields`, its line in `_KINDS`, and its name in
`prep.format.schema`.
"""

from collections.abc import Callable, Iterable

from prep.fields.class_list import ClassList
from prep.fields.image import Image
from prep.fields.kind import Kind, PixelKind
from prep.fields.mask import SegmentationMask
from prep.fields.number import Number
from prep.fields.objects import Objects
from prep.fields.one_class import OneClass
from prep.fields.paired_image import PairedImage
from prep.fields.text import Text
from prep.format.schema import Field, Schema
from prep.workspace.parts import Place

__all__ = [
    "Kind",
    "PixelKind",
    "annotations",
    "columns_of",
    "converters",
    "kind_of",
    "kinds",
    "places",
]

_KINDS: dict[str, type[Kind]] = {
    "image": Image,
    "class": OneClass,
    "class list": ClassList,
    "number": Number,
    "paired image": PairedImage,
    "text": Text,
    "mask": SegmentationMask,
    "objects": Objects,
}


def kind_of(field: Field) -> Kind:
    return _KINDS[field.kind](field)


def kinds(schema: Schema) -> list[Kind]:
    return list(map(kind_of, schema))


def annotations(schema: Schema) -> list[Kind]:
    """All fields but the image: what is said about it."""
    return kinds(schema)[1:]


def columns_of(fields: Iterable[Kind]) -> list[str]:
    """What these fields need of resize's table."""
    return [column for field in fields for column in field.columns]


def converters(schema: Schema) -> dict[str, Callable[[bytes], bytes]]:
    """By name, for the fields whose files are changed on their way from the parts to a dataset."""
    pixels = (field for field in kinds(schema) if isinstance(field, PixelKind))
    return {field.name: convert for field in pixels if (convert := field.converter)}


def places(schema: Schema) -> dict[str, Place]:
    """By name, the fields whose values are files in the workspace's parts."""
    return {field.name: field.place for field in kinds(schema) if isinstance(field, PixelKind)}
