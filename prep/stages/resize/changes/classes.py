"""Which id each class gets: that of `--classes`, or the one that it was published with."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask, as_ints, as_mask
from prep.decoding import UNREAD, decode, unreadable
from prep.errors import PrepError
from prep.fields import Kind, kind_of, kinds
from prep.format import Schema, read_manifest
from prep.format.remote import is_url
from prep.options.changes import read_renames
from prep.options.resize import ResizeOptions
from prep.stages.resize.changes.renames import (
    classified,
    merged,
    new_names,
    prefix_of,
    renames_of,
    respelt,
    spelt_as,
)
from prep.text import without_secrets
from prep.vocabulary import LABEL_NAMES, bare
from prep.wording import counted, some
from prep.workspace import Workspace
from prep.workspace.erased import read_erased
from prep.workspace.history import class_renames, published_classes, respell_classes

Given = Mapping[str, list[str]]
"""The names by id, for each field of another dataset. Those of a file are under ""."""

log = logging.getLogger(__name__)


def read_classes(workspace: Workspace, options: ResizeOptions, copy: Given) -> dict[str, list[str]]:
    """The workspace's `copy` of what was read there last time serves once the place is gone."""
    name_of = read_erased(workspace).class_name
    return {field: list(map(name_of, names)) for field, names in _read(options, copy).items()}


def _read(options: ResizeOptions, copy: Given) -> Given:
    place = os.fspath(options.classes or "")
    if is_url(place) or os.path.isdir(place):
        found = {field.name: list(field.classes) for field in read_manifest(place).schema if field.classes}
        if not found:
            raise PrepError(f"--classes {without_secrets(place)} is a dataset without classes; give another.")
        return found
    if not os.path.exists(place):
        if copy:
            return copy
        raise PrepError(f"--classes {place} does not exist; give a dataset, or a file with one name a line.")
    text = decode(Path(place).read_bytes(), options.encoding)
    if UNREAD in text:
        raise unreadable(place, text)
    lines = (line.strip() for line in text.replace("\x1a", "").splitlines())
    names = [line for line in lines if line and not line.startswith("# ")]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise PrepError(f"--classes {place} has {some(map(repr, twice))} twice; give each class one line.")
    if not names:
        raise PrepError(f"--classes {place} is empty; give it one name a line.")
    return {"": names}


def given_to(schema: Schema, given: Given) -> dict[str, list[str]]:
    """By field. A file's names are for the label, or for the objects, or for both if both use them."""
    if "" not in given:
        takers = {own.name: given[own.name] for own in schema if own.name in given and not own.is_number}
        if takers or not given:
            return takers
        given = {"": next(iter(given.values()))}  # such as a detector's classes, for crops of its objects
    fields = classified(schema) or [kind_of(schema.label)]
    sharing = [own for own in fields if spelt_as(own.field.classes, given[""])]
    return {own.name: given[""] for own in sharing or fields[:1]}


def with_given_ids(table: pa.Table, schema: Schema, given: Given, origin: str) -> tuple[pa.Table, Schema]:
    for name, classes in given_to(schema, given).items():
        field = kind_of(schema[name])
        if field.field.is_number:
            raise PrepError("--classes is for classes, and the labels are numbers; see --label-kind.")
        spellings = spelt_as(field.field.classes, classes)
        if "" in given and bare(classes[0]) in {*LABEL_NAMES, "name", "names"} - set(map(bare, spellings)):
            raise PrepError(
                f"--classes {origin} begins with '{classes[0]}', which would take id 0; remove that header."
            )
        table = respelt(table, field, spellings)
        schema = schema.replacing(replace(field.field, classes=tuple(classes)))
    return table, schema


def refuse_unread_folders(paths: pa.ChunkedArray, schema: Schema, classes: Collection[str]) -> None:
    """For a guessed layout. A workspace keeps its reading, which may be from before it knew the classes."""
    if classified(schema):
        return
    folders = pc.unique(pc.replace_substring_regex(paths, "/?[^/]*$", "")).to_pylist()
    if named := [folder for folder in folders if folder.rpartition("/")[2] in classes]:
        raise PrepError(
            f"No image has a label, although the folder {named[0]} is named like one of --classes; say "
            "whether it is a class with --layout.",
            add=["--layout", "**/{label}/*"],
        )


def check_inside(table: pa.Table, schema: Schema, wanted: Mask, origin: str) -> None:
    """Stop if one of the `wanted` rows has a class that has no id."""
    for field in kinds(schema):
        if field.field.classes:
            _check_inside(table, field, wanted, origin, prefix_of(field, schema))


def _check_inside(table: pa.Table, field: Kind, wanted: Mask, origin: str, prefix: str) -> None:
    paths, lists = table["path"], field.class_names(table)
    names, rows = lists.flatten(), as_ints(pc.list_parent_indices(lists))
    outside = wanted[rows] & ~as_mask(pc.is_in(names, pa.array(field.field.classes, pa.string())))
    if outside.any():
        strangers = pc.unique(names.filter(outside)).to_pylist()
        raise PrepError(
            f"--classes {origin} lacks {counted(len(strangers), 'class', 'classes')} of the source: "
            f"{some(map(repr, strangers), 10)}, as in {paths[rows[outside][0]]}. It has "
            f"{some(map(repr, field.field.classes), 20)}; match them with --rename-class {prefix}OLD=NEW, "
            "or leave those images out with --where."
        )


def follow_with_ids(workspace: Workspace, source: Schema, renames: Mapping[str, str], given: Given) -> None:
    """Bring the published ids into line with these renames. The history says which it is in line with."""
    before, ids = read_renames(class_renames(workspace)), {}
    fixed = given_to(source, given)
    for field in kinds(source):
        if not (published := published_classes(workspace, field.name)):
            continue
        names = published
        then, now = (renames_of(field, source, own) for own in (before, renames))
        if field.field.classes and then != now:
            names = _translated(published, field.field.classes, then, now)
        ids[field.name] = order = fixed.get(field.name) or (
            published if names == published else merged(names)
        )
        places = {name: number for number, name in enumerate(order)}
        if moved := [
            f"{old} was {number} and is {places[new]}"
            for number, (old, new) in enumerate(zip(published, names, strict=True))
            if places.get(new, number) != number
        ]:
            log.warning("Class ids change (%s), so earlier models number them otherwise.", some(moved, 5))
    respell_classes(workspace, [f"{old}={new}" for old, new in renames.items()], ids)


def _translated(
    published: Sequence[str], source: Sequence[str], before: Mapping[str, str], now: Mapping[str, str]
) -> list[str]:
    """Each name as it is to be. If a merge is undone, the id goes to the class that gave the name."""
    then = new_names([*source, *before], before)
    origins = {new: old for old, new in reversed(then.items())}
    origins |= {name: name for name in source if name not in then}
    olds = [origins.get(name, name) for name in published]
    names = new_names(dict.fromkeys([*source, *olds]), now)
    return [names.get(old, old) for old in olds]
