"""Captions that teach a model little: the empty ones, those that images share, and those that one repeats."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, as_mask, numbered
from prep.spill import cells_at

_EXAMPLES = 20


@dataclass(frozen=True)
class Shared:
    text: str
    """In lower case, as captions are compared."""
    images: int
    paths: list[str]
    """Of a few of them."""


@dataclass(frozen=True)
class Captions:
    """Counts of kept images. Each line of an image's text is a caption."""

    empty: int
    shared: int
    """With a caption that another image has too."""
    across_splits: int
    """Of those, the ones whose caption occurs in more than one split."""
    repeated: int
    """With one caption twice."""
    commonest: list[Shared]
    empty_paths: list[str]
    repeated_paths: list[str]
    """A few of each."""

    def line(self) -> str:
        shared = f"{self.shared:,} shared with another image"
        if self.shared:
            text, images = self.commonest[0].text, self.commonest[0].images
            shown = text if len(text) <= 40 else text[:37] + "..."
            shared += f' ({self.across_splits:,} across splits; {images:,} say "{shown}")'
        return f"  captions: {self.empty:,} empty, {shared}, {self.repeated:,} repeated within an image"


def count_captions(texts: pa.ChunkedArray, paths: pa.ChunkedArray, splits: Ints) -> Captions:
    """Case and spacing make no difference. `splits` numbers the images' splits from 0."""
    lists = pc.split_pattern(texts.fill_null(""), "\n")
    words = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(pc.utf8_lower(pc.list_flatten(lists))))
    lines = pc.binary_join(words, pa.scalar(" ", texts.type))
    said = as_mask(pc.not_equal(lines, ""))
    codes, distinct = numbered(lines.filter(said))
    owners = np.repeat(np.arange(len(texts)), pc.list_value_length(lists).to_numpy())[said]
    pairs, times = np.unique(owners << 32 | codes, return_counts=True)
    owners, codes = pairs >> 32, pairs & 0xFFFFFFFF
    images = np.bincount(codes, minlength=len(distinct))
    one_split = np.empty(len(distinct), splits.dtype)
    one_split[codes] = splits[owners]
    spans = np.bincount(codes, one_split[codes] != splits[owners], len(distinct)) > 0
    empty = np.flatnonzero(np.bincount(owners, minlength=len(texts)) == 0)
    repeated = np.unique(owners[times > 1])
    common = np.flatnonzero(images > 1)

    def examples(rows: Ints) -> list[str]:
        return list(cells_at(paths, rows[:_EXAMPLES]).to_pylist())

    return Captions(
        empty=len(empty),
        shared=len(np.unique(owners[images[codes] > 1])),
        across_splits=len(np.unique(owners[spans[codes]])),
        repeated=len(repeated),
        commonest=[
            Shared(distinct[code].as_py(), int(images[code]), examples(owners[codes == code])[:4])
            for code in common[np.argsort(-images[common], kind="stable")[:_EXAMPLES]]
        ],
        empty_paths=examples(empty),
        repeated_paths=examples(repeated),
    )
