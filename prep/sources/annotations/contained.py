"""What containers say of their pictures, as a dataset of ours does of its samples."""

from collections.abc import Iterator

import pyarrow as pa

from prep.columns import Ints, Lookup, digests, whole
from prep.format import Field
from prep.sources.annotations.draft import CLASS_LIST, MASK, Draft, Notes, Said, paired_image
from prep.sources.annotations.texts import judge_texts, text_field
from prep.sources.containers.container import Contents
from prep.sources.rows import as_lists
from prep.sources.source import prefix_of
from prep.sources.stores.cells import ENTRY, Cells, as_column
from prep.sources.stores.packed import paths_of
from prep.spill import cells_at, each_cell
from prep.workspace.schema import column_of


def rows_of(draft: Draft, contents: Contents) -> Ints:
    rows = Lookup(digests(paths_of(draft.source.images)))
    prefix, paths = prefix_of(draft.source.split), each_cell(as_column(contents.paths, pa.string()))
    found = rows.find(digests(prefix + path for path in paths), last=True)
    assert (found >= 0).all(), "A container describes a picture that it has not listed."
    return draft.start + found


def read(draft: Draft) -> Iterator[Said]:
    split = draft.source.split
    for contents in draft.source.contents:
        at = rows_of(draft, contents)
        values = {name: as_column(cells, draft.rows[name].type) for name, cells in contents.values.items()}
        values = {name: cells for name, cells in values.items() if cells.null_count < len(at)}
        if contents.objects:
            draft.stored_objects.append((cells_at(draft.rows["path"], at), contents.objects))
        if split:
            values["given_split"] = pa.repeat(split, len(at))
        are_boxes, are_in_pixels = judge_texts(each_cell(values["text"]) if "text" in values else ())
        fields = {"labels": CLASS_LIST, "text": text_field(draft, are_boxes=are_boxes), "mask": MASK}
        yield Said(
            at,
            values,
            fields=[field for name, field in fields.items() if name in values],
            columns={} if contents.files else contents.columns,  # see `contained_tables`
            notes=Notes(
                class_order=contents.class_order,
                has_pixel_texts=are_in_pixels,
                group_column=contents.group_column,
            ),
        )
        yield from (_target(draft, at, *one) for one in contents.targets.items())


def _target(draft: Draft, at: Ints, field: Field, cells: Cells) -> Said:
    if field.extension:
        field = paired_image(field.name, draft.options.encode)
        return Said(at, {field.name: as_column(cells, ENTRY)}, fields=[field])
    if field.is_number:
        return Said(at, {column_of(field): as_column(cells, pa.float64())}, fields=[field])
    return Said(at, {column_of(field): as_lists(whole(as_column(cells, pa.string())))}, fields=[field])
