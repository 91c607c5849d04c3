"""`--rename-class`: other names for classes, under which some may merge."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from prep.errors import PrepError
from prep.fields import Kind, kinds
from prep.fields.kind import Column
from prep.format import Schema
from prep.wording import some


def classified(schema: Schema) -> list[Kind]:
    """The label and the objects, if they have classes. A `--field` may mean other things by their names."""
    return [own for own in kinds(schema) if own.field.classes and own.field not in schema.added]


def prefix_of(field: Kind, schema: Schema) -> str:
    """What comes before OLD in a rename of this field's classes."""
    return f"{field.name}:" if field.field in schema.added else ""


def renames_of(field: Kind, schema: Schema, renames: Mapping[str, str]) -> dict[str, str]:
    prefix = prefix_of(field, schema)
    return {old.removeprefix(prefix): new for old, new in renames.items() if old.startswith(prefix)}


def spelt_as(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Each of the `names` that is `known`, with its spelling there. A Mac saves accents in another form."""
    known = set(known)
    forms = {unicodedata.normalize("NFC", name): name for name in sorted(known)}
    found = (
        (name, name if name in known else forms.get(unicodedata.normalize("NFC", name))) for name in names
    )
    return {name: spelling for name, spelling in found if spelling is not None}


def new_names(classes: Iterable[str], renames: Mapping[str, str]) -> dict[str, str]:
    """For those of the classes that are renamed. All renames happen at once, so two may swap their names."""
    classes = list(classes)
    targets = spelt_as(renames.values(), classes)
    return {name: targets.get(renames[old], renames[old]) for name, old in spelt_as(classes, renames).items()}


def merged(names: Iterable[str]) -> list[str]:
    """Classes that have come to share a name take the first one's place. Names that are ids stay ids."""
    distinct = list(dict.fromkeys(names))
    ids = list(map(str, range(len(distinct))))
    return ids if set(distinct) == set(ids) else distinct


def with_columns(table: pa.Table, columns: Mapping[str, Column]) -> pa.Table:
    return pa.table({**dict(zip(table.column_names, table.columns, strict=True)), **columns})


def respelt(table: pa.Table, field: Kind, names: Mapping[str, str]) -> pa.Table:
    if all(old == new for old, new in names.items()):
        return table
    lists = field.class_names(table)
    found = pc.index_in(lists.values, pa.array(names, pa.string()))
    values = pc.coalesce(pa.array(names.values(), pa.string()).take(found), lists.values)
    lists = pa.ListArray.from_arrays(lists.offsets, values, mask=lists.is_null())
    return with_columns(table, field.with_class_names(table, lists))


def renamed(
    table: pa.Table, schema: Schema, renames: Mapping[str, str], proven: Collection[str]
) -> tuple[pa.Table, Schema]:
    """A `proven` class was there in an earlier run, and may have left the source since."""
    fields = [own for own in kinds(schema) if own.field.classes]
    known = dict.fromkeys(prefix_of(own, schema) + name for own in fields for name in own.field.classes)
    if unknown := [old for old in renames if old not in proven and not spelt_as([old], known)]:
        raise PrepError(
            f"--rename-class finds no class {some(map(repr, unknown), 5)}; "
            + (
                f"OLD is the name that the source gives, one of {some(known, 60)}."
                if known
                else "neither the labels nor any objects are classes. For masks, see --mask-ids."
            )
        )
    for field in fields:
        if names := new_names(field.field.classes, renames_of(field, schema, renames)):
            classes = merged(names.get(name, name) for name in field.field.classes)
            table = respelt(table, field, names)
            schema = schema.replacing(replace(field.field, classes=tuple(classes)))
    return table, schema
