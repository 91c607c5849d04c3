"""What decides between the rows that show one picture: their splits, annotations and quality."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import as_mask, numbered, split_codes
from prep.stages.dedupe.graph import Mask, Numbers
from prep.stages.split.model import TEST, VAL
from prep.workspace import Workspace
from prep.workspace.history import placements

COLUMNS = [
    *("path", "key", "digest", "labels", "given_split", "text", "has_mask", "mask_checksum"),
    *("original_width", "original_height", "original_bytes", "lossless"),
]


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
    has_boxes: bool
    """Whether the `text` column holds boxes, which copies must agree on, and not captions."""

    def annotations(self, rows: Numbers) -> dict[str, Numbers]:
        """For each kind of annotation, numbers that are equal where these rows agree, or -1 for none."""
        table = self.table.select(["labels", "text", "mask_checksum"]).take(rows)
        labels = [None if names is None else repr(sorted(names)) for names in table["labels"].to_pylist()]
        kinds = {"labels": pa.array(labels, pa.string()), "masks": table["mask_checksum"]}
        if self.has_boxes:
            kinds["boxes"] = pa.array(map(_plain_boxes, table["text"].to_pylist()), pa.large_string())
        return {kind: numbered(values)[0] for kind, values in kinds.items()}


def read_samples(workspace: Workspace, table: pa.Table, image: Numbers, unwanted: Mask) -> Samples:
    """`table` has the COLUMNS of resize's. The `unwanted` rows rank last."""
    given = np.where(image >= 0, split_codes(table["given_split"]), -1)
    annotated = [
        as_mask(has) for has in (table["labels"].is_valid(), table["text"].is_valid(), table["has_mask"])
    ]
    width, height, size, lossless = (
        table[name].cast(pa.int64()).fill_null(0).to_numpy()
        for name in ("original_width", "original_height", "original_bytes", "lossless")
    )
    merits = [
        ~unwanted,
        np.maximum(given, 0),
        *_placed_in(workspace, table),
        np.sum(annotated, axis=0),
        width * height,
        lossless,
        size,
        -image,
    ]
    # The sort is stable and the rows are in path order, so the path chooses only between identical files.
    order = np.lexsort([-merit.astype(np.int64) for merit in reversed(merits)])
    has_boxes = workspace.resized().details["text_kind"] == "boxes"
    return Samples(table, image, np.argsort(order), given == VAL, given == TEST, has_boxes)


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


def _plain_boxes(text: str | None) -> str | None:
    """Boxes in a form that ignores their order, and digits finer than a pixel."""

    def plain(word: str) -> str:
        try:
            return f"{float(word):.3f}"
        except ValueError:
            return word

    if text is None:
        return None
    return "\n".join(sorted(" ".join(map(plain, line.split())) for line in text.splitlines() if line.strip()))
