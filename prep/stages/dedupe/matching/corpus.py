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

from prep.columns import Ints, as_mask, numbered, whole
from prep.images.model import NEARLY_BLACK, VANISHED
from prep.workspace import PartReader, Workspace
from prep.workspace.rows import is_set_aside
from prep.workspace.schema import KEPT

IMAGE = np.dtype(
    [
        ("part", "<i8"),  # position in `Corpus.parts`
        ("offset", "<i8"),
        ("length", "<i8"),
        ("checksum", "<u8"),
        ("original_width", "<i8"),
        ("original_height", "<i8"),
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


@dataclass(frozen=True)
class Corpus:
    images: Images
    parts: list[Part]
    image_of: Ints
    """The image of each of the workspace's own rows, or -1 where resize kept or set aside none."""
    foreign_paths: pa.Array
    """For each image, its first path in the other datasets, or null if they do not have it."""

    @property
    def own(self) -> int:
        """How many of the images the workspace itself has."""
        return int(self.image_of.max()) + 1

    @cached_property
    def identities(self) -> NDArray[np.uint64]:
        """A name for each image that holds in any workspace, covering all that comparisons look at."""
        sizes = (self.images["original_width"] << 32 | self.images["original_height"]).astype(np.uint64)
        flags = sum(self.images[name].astype(np.uint64) << bit for bit, name in enumerate(_FLAGS, 60))
        identities: NDArray[np.uint64] = (self.images["checksum"] ^ sizes) + flags
        return identities


def read_corpus(workspace: Workspace, others: Sequence[Workspace]) -> Corpus:
    found, names, stored, parts = [], [], [], list[Part]()
    for each in (workspace, *others):
        record = each.resized()
        table = each.table(
            record, ["path", "status", "reason", "digest", "width", "height", "part", *_COPIED]
        )
        stored.append(as_mask(pc.equal(table["status"], KEPT)) | (is_set_aside(table) & (each is workspace)))
        table = table.filter(stored[-1])
        part_of, part_names = numbered(table["part"])
        found.append(_described(table, part_of + len(parts), record.settings["fit"]))
        names.append(table.select(["path", "digest"]))
        parts += [Part(each.root, name) for name in part_names.to_pylist()]

    rows, ours = pa.concat_tables(names), len(names[0])
    numbers, digests = numbered(rows["digest"])
    first = np.unique(numbers, return_index=True)[1]
    images = np.concatenate(found)[first]
    order = np.lexsort((pc.rank(digests).to_numpy(), images["checksum"], first >= ours))
    numbers = np.argsort(order)[numbers]
    image_of = np.full(len(stored[0]), -1)
    image_of[stored[0]] = numbers[:ours]
    foreign_rows = pc.index_in(np.arange(len(images)), pa.array(numbers[ours:]))
    return Corpus(images[order], parts, image_of, whole(rows["path"][ours:]).take(foreign_rows))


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
