"""What containers say of their pictures, as a dataset of ours does of its samples."""

from collections.abc import Iterator

import numpy as np

from prep.sources.annotations.draft import CLASS_LIST, MASK, Draft, Notes, Said
from prep.sources.annotations.texts import judge_texts, text_field
from prep.sources.source import prefix_of


def read(draft: Draft) -> Iterator[Said]:
    split = draft.source.split
    for contents in draft.source.contents:
        rows = {image.path: row for row, image in enumerate(draft.source.images, draft.start)}
        at = np.array([rows[prefix_of(split) + path] for path in contents.paths])
        values = {name: cells for name, cells in contents.values.items() if cells.count(None) < len(at)}
        if split:
            values["given_split"] = [split] * len(at)
        are_boxes, are_in_pixels = judge_texts(values.get("text", ()))
        fields = {"labels": CLASS_LIST, "text": text_field(draft, are_boxes=are_boxes), "mask": MASK}
        yield Said(
            at,
            values,
            fields=[field for name, field in fields.items() if name in values],
            columns=contents.columns,
            notes=Notes(
                class_order=contents.class_order,
                has_pixel_texts=are_in_pixels,
                group_column=contents.group_column,
            ),
        )
