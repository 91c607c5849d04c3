"""The stored rows and SRC's as one scan."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import as_mask, position_in
from prep.fields import PixelKind, annotations, columns_of
from prep.format import Field, Schema
from prep.images import PixelSettings
from prep.options.base import NONE
from prep.options.conditions import read_condition
from prep.options.resize import ResizeOptions
from prep.options.splits import Put
from prep.sources.columns import kept_columns, with_coordinates
from prep.sources.scan import Facts, Precedent, Scan
from prep.sources.stores.cells import as_entries
from prep.spill import rows_at
from prep.stages.resize.append import merging, stored
from prep.stages.resize.append.clashes import who_stays
from prep.stages.resize.as_read import EARLIER
from prep.stages.resize.receipts import Receipts
from prep.workspace import Record, Workspace
from prep.workspace.remembered import Remembered, recall
from prep.workspace.schema import COLUMN_PREFIX, GROUP_PREFIX, SOURCE_PATH

_CARRIED = pa.schema(
    {
        **dict.fromkeys(
            ("path", "key", "left_out", "warning", "given_split", "folder", EARLIER), pa.string()
        ),
        "labels": pa.list_(pa.string()),
        "version": pa.binary(16),
    }
)


def nothing_new(options: ResizeOptions, precedent: Precedent) -> Scan:
    """The scan of an empty folder, which leaves the workspace's way of reading as it is."""
    rows = _CARRIED.empty_table().append_column("source", as_entries([]))
    facts = Facts(
        [],
        [],
        dict(precedent.globs),
        templates=list(precedent.templates),
        guessed={prefix: list(own) for prefix, own in precedent.guessed.items()},
        settled=sorted(precedent.settled),
        label_column=precedent.label_column,
        unopened=list(precedent.unopened),
    )
    return Scan(
        rows, {}, Schema((Field("image", "image", options.encode), Field("label", "class"))), facts, {}
    )


def with_stored(
    workspace: Workspace,
    record: Record,
    found: Scan,
    receipts: Receipts,
    settings: PixelSettings,
    options: ResizeOptions,
    groups: Sequence[str],
) -> tuple[Scan, Receipts]:
    """Also gives the receipts, which know more if a damaged part has been salvaged."""
    everything = stored.stored_rows(workspace, record, receipts)
    old_stay, new_stay = who_stays(everything, found.rows, receipts)
    old, new = everything.filter(old_stay), found.rows.filter(new_stay)
    details, before = record.details, workspace.source_schema(record)
    names = [name.removeprefix(COLUMN_PREFIX) for name in old.column_names if name.startswith(COLUMN_PREFIX)]
    theirs = merging.spelt_as_before(names, found.columns)
    if len(_included(new)):
        merging.check_columns(_needed_columns(workspace, options, groups), names, theirs)
        if not options.allow_loss and details.get("label_column") not in (None, found.facts.label_column):
            merging.check_same_classes(before.label, found.schema.label)
    # A table or a folder that is not missed must not take the annotations of its images with it.
    replaced, is_newcomer = everything.filter(~old_stay), position_in(new["path"], everything["path"]) < 0
    merging.check_none_lost(before, _included(replaced), _included(new.filter(~is_newcomer)), options)
    if not len(old):
        return found, receipts
    stored.check_same_pixels(old, record, settings)
    old, receipts = stored.sound(workspace, old, receipts, settings, options)

    before = _without_classes_of(before, replaced, old)
    schema = merging.merged_schema(before, found.schema, _included(old), _included(new))
    # What was allowed once stays so.
    asked = new.filter(is_newcomer) if all(field.name in before for field in schema) else new
    merging.check_alike(annotations(schema), _included(old), _included(asked), options)

    for name, cells in theirs.items():
        new = new.append_column(COLUMN_PREFIX + name, cells.filter(new_stay).cast(pa.large_string()))
    rows = _joined(old, new, schema)
    columns = {name: rows[COLUMN_PREFIX + name].fill_null("") for name in dict.fromkeys([*names, *theirs])}
    heads = {field.name for field in schema.added}
    published = [name for name in kept_columns(options.keep_cols, columns) if name not in heads]
    in_pixels = [
        name
        for name in (*details["pixel_annotations"], *found.facts.pixel_annotations)
        if name not in columns
    ]
    facts = replace(
        found.facts,
        kept_columns=published,
        pixel_annotations=with_coordinates(published) + list(dict.fromkeys(in_pixels)),
        group_column=found.facts.group_column or details.get("group_column"),
        earlier=len(_included(old)),
    )
    rows = rows.drop_columns([COLUMN_PREFIX + name for name in columns])
    return replace(found, rows=rows, columns=columns, schema=schema, facts=facts), receipts


def _needed_columns(workspace: Workspace, options: ResizeOptions, groups: Sequence[str]) -> dict[str, str]:
    """The option that goes by each. A run has remembered the options of its split by now."""
    split = workspace.last("split")
    groups = groups or (split.settings["group_by"] if split else ())
    puts = (recall(workspace, "split") or Remembered()).options.get("put", ())
    conditions = [
        *map(read_condition, options.where),
        *(Put.read(one).condition for one in puts if one != NONE),
    ]
    return {one.column: one.flag for one in conditions} | dict.fromkeys(groups, "--group-by")


def _included(rows: pa.Table) -> pa.Table:
    return rows.filter(rows["left_out"].is_null())


def _without_classes_of(schema: Schema, replaced: pa.Table, staying: pa.Table) -> Schema:
    """A label that SRC now spells otherwise is no class of the rest."""
    if not schema.label.classes:
        return schema
    theirs, others = (
        set(pc.list_flatten(rows["labels"]).unique().to_pylist()) for rows in (replaced, staying)
    )
    classes = (name for name in schema.label.classes if name in others or name not in theirs)
    return schema.replacing(replace(schema.label, classes=tuple(classes)))


def _joined(old: pa.Table, new: pa.Table, schema: Schema) -> pa.Table:
    """In the order of the paths, with a null for each file of an old row."""
    fields = annotations(schema)
    pictures = [field for field in fields if isinstance(field, PixelKind)]
    wanted = {*_CARRIED.names, *columns_of(fields)}.difference(*(field.place for field in pictures))
    others = (COLUMN_PREFIX, GROUP_PREFIX, SOURCE_PATH)
    old = old.select([name for name in old.column_names if name in wanted or name.startswith(others)])
    rows = pa.concat_tables([new, old], promote_options="permissive")
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    for field in pictures:
        columns.setdefault(field.name, pa.nulls(len(rows), new["source"].type))
        columns[field.columns[0]] = as_mask(columns[field.columns[0]])
    return rows_at(pa.table(columns), pc.sort_indices(columns["path"]))
