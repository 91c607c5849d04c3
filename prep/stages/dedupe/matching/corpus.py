"""The distinct images under comparison, and where their bytes lie.

Rows with the same original bytes are one *image* from here on, so a file repeated 100,000 times is hashed
once. Images are numbered in the order of their stored bytes' checksums, the workspace's own before those of
`--against`. Wherever a search or a choice falls back on numbers, it thus depends on content and on no name.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prep.columns import Ints, Mask, as_mask, numbered
from prep.errors import PrepError
from prep.graph import run_starts
from prep.images.model import NEARLY_BLACK, VANISHED
from prep.stages.dedupe.matching.probes import MOST_IMAGES
from prep.stages.dedupe.matching.rows import Rows, Texts, sortable
from prep.workspace import PartReader, Workspace
from prep.workspace.rows import is_set_aside
from prep.workspace.schema import KEPT

IMAGE = np.dtype(
    [
        ("part", "<i4"),  # position in `Corpus.parts`
        ("offset", "<i8"),
        ("length", "<u4"),
        ("checksum", "<u8"),
        ("original_width", "<i4"),
        ("original_height", "<i4"),
        ("scale", "<f8"),  # stored pixels to an original one, along a side
        ("lossless", "?"),  # of the original
        ("padded", "?"),
        ("cropped", "?"),  # by resize, so that part of the original is not stored
        ("vanished", "?"),  # resize warned that the stored pixels do not show the picture
    ]
)

_FLAGS = ("lossless", "padded", "cropped", "vanished")
_PLACE = ["offset", "length", "checksum"]
_COPIED = (*_PLACE, "original_width", "original_height", "lossless")

Images = NDArray[np.void]


@dataclass(frozen=True)
class Part:
    root: Path
    name: str
    suffix: str = ""
    """Workspaces that were made from one source have parts of one name, and may keep other images of them."""

    @property
    def in_cache(self) -> str:
        """The name of its files there, which no other part of the corpus has."""
        return self.name + self.suffix


@dataclass(frozen=True)
class Corpus:
    images: Images
    parts: list[Part]
    image_of: Ints
    """The image of each of the workspace's own rows, or -1 where resize kept or set aside none."""
    foreign: Ints
    """For each image, its first row in the other datasets, or -1 if they do not have it."""
    paths: Texts
    """Of our rows, and after them those of the other datasets."""

    @property
    def rows(self) -> Rows:
        return self.paths.tables[0]

    @cached_property
    def own(self) -> int:
        """How many of the images the workspace itself has."""
        return int(self.image_of.max()) + 1

    @property
    def identities(self) -> NDArray[np.uint64]:
        """A name for each image that holds in any workspace, covering all that comparisons look at."""
        identities: NDArray[np.uint64] = self.images["checksum"] ^ traits(self.images)
        return identities


def traits(images: Images) -> NDArray[np.uint64]:
    """What comparisons look at besides the stored bytes, as one number."""
    packed: NDArray[np.uint64] = images["original_width"].astype(np.uint64)
    packed <<= np.uint64(32)
    packed |= images["original_height"].astype(np.uint64)
    for bit, name in enumerate(_FLAGS, 60):
        packed |= images[name].astype(np.uint64) << bit
    return packed


def read_corpus(workspace: Workspace, others: Sequence[Workspace]) -> Corpus:
    tables = [Rows(each) for each in (workspace, *others)]
    ours, parts = len(tables[0]), dict[Part, int]()
    found, digests, stored = _read(tables, parts)
    rows = np.lexsort(digests[::-1]).astype(np.int32)
    rows = rows[stored[rows]]
    starts = run_starts(*(word[rows] for word in digests))
    del digests
    first = rows[starts]
    if len(first) > MOST_IMAGES:
        raise PrepError(
            f"Dedupe compares up to {MOST_IMAGES:,} different images, and was given {len(first):,}; divide "
            "the source by group into several workspaces."
        )
    order = np.lexsort((found["checksum"][first], first >= ours))
    image_of = np.full(len(stored), -1, np.int32)
    image_of[rows] = np.argsort(order)[starts.cumsum() - 1]
    foreign, theirs = np.full(len(first), -1, np.int32), rows[rows >= ours]
    theirs = theirs[run_starts(image_of[theirs])]
    foreign[image_of[theirs]] = theirs
    return Corpus(found[first[order]], list(parts), image_of[:ours], foreign, Texts(tables, "path"))


def _read(tables: Sequence[Rows], parts: dict[Part, int]) -> tuple[Images, NDArray[np.uint64], Mask]:
    """For each row of the tables: its image, the two halves of its digest, and whether it has those."""
    count, start = sum(map(len, tables)), 0
    images, digests, stored = np.zeros(count, IMAGE), np.zeros((2, count), np.uint64), np.zeros(count, bool)
    for place, table in enumerate(tables):
        root, fit = table.workspace.root, table.workspace.resized().settings["fit"]
        suffixes = dict.fromkeys((part.name for part in parts), f"-{place}")
        for _, piece in table.pieces(["status", "reason", "digest", "width", "height", "part", *_COPIED]):
            counts = as_mask(pc.equal(piece["status"], KEPT)) | (is_set_aside(piece) & (table is tables[0]))
            rows, piece, start = start + np.flatnonzero(counts), piece.filter(counts), start + len(piece)
            part_of, names = numbered(piece["part"])
            own = (Part(root, name, suffixes.get(name, "")) for name in names.to_pylist())
            numbers = [parts.setdefault(part, len(parts)) for part in own]
            images[rows], stored[rows] = _described(piece, np.array(numbers, np.int32)[part_of], fit), True
            digests[:, rows] = sortable(piece["digest"]).view(">u8").reshape(-1, 2).T
    return images, digests, stored


def _described(rows: pa.Table, part_of: Ints, fit: str) -> Images:
    images = np.empty(len(rows), IMAGE)
    images["part"] = part_of
    for column in _COPIED:
        images[column] = rows[column].to_numpy()
    scales = [rows[side].to_numpy() / images[f"original_{side}"] for side in ("width", "height")]
    images["padded"] = fit == "pad"
    images["cropped"] = (fit == "crop") & (scales[0] != scales[1])
    images["scale"] = np.min(scales, axis=0) if fit == "pad" else np.max(scales, axis=0)
    warned = (pc.match_substring(rows["reason"], warning) for warning in (VANISHED, NEARLY_BLACK))
    images["vanished"] = as_mask(pc.or_(*warned))
    return images


@contextmanager
def reading() -> Iterator[Callable[[Part, np.void], bytes]]:
    """Yield the function that reads an image's stored bytes."""
    with ExitStack() as stack:
        reader = cache(lambda root: stack.enter_context(PartReader(root)))
        yield lambda part, image: reader(part.root).read(part.name, *image[_PLACE].item())
