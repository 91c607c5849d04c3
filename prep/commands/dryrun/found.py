"""What the listing of a source says, before anything is decoded."""

import os
from collections import Counter
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import splits_in
from prep.commands.dryrun.summary import Example, Found, JoinCounts
from prep.fields import Kind, annotations, columns_of
from prep.format import Schema
from prep.options.resize import ResizeOptions
from prep.sources.containers.parquet import ParquetShards
from prep.sources.scan import Scan
from prep.sources.stores import STORES
from prep.splits import in_order
from prep.wording import some
from prep.workspace.schema import KEPT


def as_listed(scan: Scan, listed: pa.Table, schema: Schema) -> Scan:
    """The scan with the labels and the choice of resize's table, in which the user's changes are made."""
    own = {
        name: (listed if name in listed.column_names else scan.rows)[name] for name in scan.rows.column_names
    }
    own["left_out"] = pc.if_else(pc.equal(listed["status"], KEPT), None, listed["reason"])
    return replace(scan, rows=pa.table(own), schema=schema)


def describe(scan: Scan, options: ResizeOptions) -> Found:
    fields = annotations(scan.schema)
    listed = [name for name in columns_of(fields) if name in scan.rows.column_names]
    rows = scan.rows.select(["path", "given_split", "source", *dict.fromkeys(["labels", *listed])])
    rows = rows.filter(scan.rows["left_out"].is_null())
    splits, classes = _tally(rows["given_split"]), _tally(pc.list_flatten(rows["labels"]))
    having = Counter(
        {
            (field.name == "text" and field.field.form) or field.name: int(field.present(rows).sum())
            for field in fields
        }
    )
    return Found(
        images=len(scan.rows),
        left_out=_tally(scan.rows["left_out"]),
        bytes=pc.sum(pc.struct_field(rows["source"], "size"), min_count=0).as_py(),
        layout=_layout(rows, scan, options),
        templates=scan.facts.layout,
        examples=_examples(rows, fields[0]),
        given_splits={name: splits[name] for name in in_order(splits)},
        classes={name: classes.get(name, 0) for name in scan.schema.label.classes},
        unlabelled=len(rows) - having["label"],
        masks=having["mask"],
        captions=having["caption"],
        boxes=having["boxes"] + having["objects"],
        targets={field.name: int(field.present(rows).sum()) for field in fields[1:] if field.in_words(rows)},
        columns=scan.facts.kept_columns,
        join=_join_counts(scan),
        skipped=scan.skipped,
    )


def _tally(values: pa.ChunkedArray) -> dict[str, int]:
    return {row["values"]: row["counts"] for row in pc.value_counts(values.drop_null()).to_pylist()}


def _layout(rows: pa.Table, scan: Scan, options: ResizeOptions) -> str:
    if not len(rows):
        return "nothing to read"
    stores = pc.unique(pc.struct_field(rows["source"], "store")).to_pylist()
    places = " and ".join(sorted({STORES[name].noun for name in stores}))
    if scan.schema.label.is_number:
        return f"{places}, labelled by the numbers in '{scan.facts.label_column}'"
    if not scan.schema.label.classes:
        return f"{places}, with no class labels"
    if scan.join and scan.join.classes:
        several = ", several labels an image" if scan.schema.label.is_list else ""
        return f"{places}, labelled by {some(map(os.fspath, options.labels)) or 'its metadata'}{several}"
    first = rows[pc.index(rows["labels"].is_valid(), True).as_py() :][:1].to_pylist()[0]
    if options.layout or options.label_col or first["source"]["container"] == ParquetShards.name:
        by_paths = options.layout and not options.label_col
        return f"{places}, labelled by {'their paths' if by_paths else 'a column'}"
    in_folders = f"/{first['labels'][0]}/" in f"/{first['path']}"
    return f"{places}, {'in class folders' if in_folders else 'labelled by their .cls files'}"


def _examples(rows: pa.Table, label: Kind) -> list[Example]:
    """The first image of each given split, and of those in none."""
    splits = rows["given_split"].fill_null("")
    firsts = [pc.index(splits, name).as_py() for name in (*splits_in(splits), "")]
    chosen = (rows[row : row + 1].to_pylist()[0] for row in firsts if row >= 0)
    return [Example(row["path"], row["given_split"], list(label.drawing(row).names)) for row in chosen]


def _join_counts(scan: Scan) -> JoinCounts | None:
    if (join := scan.join) is None:
        return None
    return JoinCounts(
        rows_matched=join.rows_with_file,
        rows_without_file=join.rows_without_file,
        images_without_row=int((join.covered & ~join.matched).sum()),
        images_not_covered=int((~join.covered).sum()),
    )
