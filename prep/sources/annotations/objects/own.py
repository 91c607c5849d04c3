"""The objects in a dataset of ours that is a source again. Shards without their manifest have no names."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from prep.columns import Lookup, digests
from prep.format.objects import Objects
from prep.sources.annotations.draft import Draft
from prep.sources.annotations.found import Found, Gatherer, Item
from prep.sources.stores.cells import as_column
from prep.spill import each_cell


def read(draft: Draft) -> Iterator[Found]:
    for paths, stored in draft.stored_objects:
        at = Lookup(digests(each_cell(draft.rows["path"]))).find(digests(each_cell(paths)))
        rows, gatherer = map(int, at), Gatherer(draft.items, len(draft.rows))
        names, count = dict(enumerate(stored.field.classes)), 0
        for row, member in zip(rows, each_cell(as_column(stored.members, pa.large_binary())), strict=True):
            if member is not None:
                objects = Objects.decoded(member)
                gatherer.describe(row)
                for (x1, y1, x2, y2), label, *rest in zip(*objects, strict=True):
                    gatherer.add(
                        row, item := Item(names.setdefault(label, str(label)), x1, y1, x2, y2, *rest)
                    )
                    count = max(count, len(item.keypoints) // 3)
        classes = (names.get(at, str(at)) for at in range(max(names, default=-1) + 1))
        found = gatherer.found("the shards", classes, stored.field.points or list(map(str, range(count))))
        yield replace(found, mirrored=stored.field.mirrored, is_upright=True)
