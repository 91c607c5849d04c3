"""What containers say of their pictures, as a dataset of ours does of its samples."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from prep.columns import Ints
from prep.format import Field
from prep.sources.annotations.draft import CLASS_LIST, MASK, Draft, Notes, Said, paired_image
from prep.sources.annotations.texts import judge_texts, text_field
from prep.sources.containers.container import Contents
from prep.sources.rows import as_entries, as_lists
from prep.sources.source import prefix_of
from prep.workspace.schema import column_of


def rows_of(draft: Draft, contents: Contents) -> Ints:
    rows = {image.path: row for row, image in enumerate(draft.source.images, draft.start)}
    return np.array([rows[prefix_of(draft.source.split) + path] for path in contents.paths], np.int64)


def read(draft: Draft) -> Iterator[Said]:
    split = draft.source.split
    for contents in draft.source.contents:
        at = rows_of(draft, contents)
        values = {name: cells for name, cells in contents.values.items() if cells.count(None) < len(at)}
        if contents.objects:
            draft.stored_objects.append(
                ([prefix_of(split) + path for path in contents.paths], contents.objects)
            )
        if split:
            values["given_split"] = [split] * len(at)
        are_boxes, are_in_pixels = judge_texts(values.get("text", ()))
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


def _target(draft: Draft, at: Ints, field: Field, cells: Sequence[Any]) -> Said:
    if field.extension:
        field = paired_image(field.name, draft.options.encode)
        return Said(at, {field.name: as_entries(cells)}, fields=[field])
    if field.is_number:
        return Said(at, {column_of(field): pa.array(cells, pa.float64())}, fields=[field])
    return Said(
        at,
        {column_of(field): as_lists(pa.array([cell or None for cell in cells], pa.string()))},
        fields=[field],
    )
