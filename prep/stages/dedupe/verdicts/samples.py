"""What decides between the rows that show one picture: their splits, annotations and quality."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import numbered, split_codes
from prep.fields import Kind, annotations, columns_of
from prep.graph import Mask, Numbers
from prep.splits import SPLITS, TEST, VAL
from prep.workspace import Workspace
from prep.workspace.history import placements

_QUALITY = ("original_width", "original_height", "original_bytes", "lossless")


@dataclass(frozen=True)
class Samples:
    """The rows of resize's table."""

    table: pa.Table
    image: Numbers
    """-1 where resize kept none."""
    rank: Numbers
    """The lower, the better a keeper. No two are equal."""
    given_val: Mask
    given_test: Mask
    fields: list[Kind]

    def annotations(self, rows: Numbers) -> dict[str, Numbers]:
        """For each field that copies must agree on, numbers that are equal where these rows do, or -1."""
        table = self.table.select(columns_of(self.fields)).take(rows)
        versions = {field.plural: field.versions(table) for field in self.fields}
        return {name: numbered(values)[0] for name, values in versions.items() if values is not None}


def read_samples(workspace: Workspace, image: Numbers, unwanted: Mask) -> Samples:
    """The `unwanted` rows rank last."""
    fields = annotations(workspace.schema())
    columns = ["path", "key", "digest", "given_split", *_QUALITY, *columns_of(fields)]
    table = workspace.table(workspace.resized(), columns)
    given = np.where(image >= 0, split_codes(table["given_split"]), -1)
    width, height, size, lossless = (
        table[name].cast(pa.int64()).fill_null(0).to_numpy() for name in _QUALITY
    )
    merits = [
        ~unwanted,
        np.maximum(given, 0),
        *_placed_in(workspace, table),
        np.sum([field.present(table) for field in fields], axis=0),
        width * height,
        lossless,
        size,
        -image,
    ]
    # The sort is stable and the rows are in path order, so the path chooses only between identical files.
    order = np.lexsort([-merit.astype(np.int64) for merit in reversed(merits)])
    given_val, given_test = (given == SPLITS.index(split) for split in (VAL, TEST))
    return Samples(table, image, np.argsort(order), given_val, given_test, fields)


def _placed_in(workspace: Workspace, table: pa.Table) -> list[Numbers]:
    """The split that each row's bytes already serve in, and then the one that its path does, or -1.

    Split also remembers the copies that were dropped. A path says less, as files may be renumbered.
    """
    placed = placements(workspace, ["key", "digest", "split", "served"])
    if placed is None:
        return []
    placed = placed.filter(placed["served"])[::-1]  # the latest first
    return [
        split_codes(placed["split"].take(pc.index_in(table[name], placed[name].combine_chunks())))
        for name in ("digest", "key")
    ]
