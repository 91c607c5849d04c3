"""The distinct images under comparison, and where their bytes lie.

Rows with the same original bytes are one *image* from here on, so a file repeated 100,000 times is hashed
once. Images are numbered in the order of their stored bytes' checksums, the workspace's own before those of
`--against`. Wherever a search or a choice falls back on numbers, it thus depends on content and on no name.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from prep.graph import Numbers
from prep.images.model import NEARLY_BLACK, VANISHED
from prep.workspace import PartReader, Workspace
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
_COPIED = ("offset", "length", "checksum", "original_width", "original_height", "lossless")

Images = NDArray[np.void]


@dataclass(frozen=True)
class Part:
    root: Path
    name: str


@dataclass(frozen=True)
class Corpus:
    images: Images
    parts: list[Part]
    image_of: list[Numbers]
    """For each workspace, the image of each of its rows, or -1 where resize kept none."""

    @property
    def own(self) -> int:
        """How many of the images the first workspace has."""
        return int(self.image_of[0].max()) + 1

    @property
    def identities(self) -> NDArray[np.uint64]:
        """A name for each image that holds in any workspace, covering all that comparisons look at."""
        sizes = (self.images["original_width"] << 32 | self.images["original_height"]).astype(np.uint64)
        flags = sum(self.images[name].astype(np.uint64) << bit for bit, name in enumerate(_FLAGS, 60))
        identities: NDArray[np.uint64] = (self.images["checksum"] ^ sizes) + flags
        return identities


class Read(Protocol):
    def __call__(self, part: Part, image: np.void) -> bytes: ...


def read_corpus(workspaces: Sequence[Workspace]) -> Corpus:
    images, digests, stored, parts = [], [], [], list[Part]()
    for workspace in workspaces:
        record = workspace.resized()
        table = workspace.table(record, ["status", "reason", "digest", "width", "height", "part", *_COPIED])
        is_stored = pc.equal(table["status"], KEPT)
        table = table.filter(is_stored)
        names = table["part"].combine_chunks().dictionary_encode()
        found = np.empty(len(table), IMAGE)
        found["part"] = names.indices.to_numpy() + len(parts)
        for column in _COPIED:
            found[column] = table[column].to_numpy()
        scales = [table[side].to_numpy() / found[f"original_{side}"] for side in ("width", "height")]
        found["padded"] = padded = record.settings["fit"] == "pad"
        found["cropped"] = (record.settings["fit"] == "crop") & (scales[0] != scales[1])
        found["scale"] = np.min(scales, axis=0) if padded else np.max(scales, axis=0)
        warned = (pc.match_substring(table["reason"], warning) for warning in (VANISHED, NEARLY_BLACK))
        found["vanished"] = pc.or_(*warned).fill_null(False).to_numpy()
        parts += [Part(workspace.root, name) for name in names.dictionary.to_pylist()]
        images.append(found)
        digests.append(table["digest"].combine_chunks())
        stored.append(is_stored.to_numpy())

    numbers = pa.concat_arrays(digests).dictionary_encode().indices.to_numpy()
    first = np.unique(numbers, return_index=True)[1]
    distinct = np.concatenate(images)[first]
    by_digest = pc.rank(pa.concat_arrays(digests).take(first)).to_numpy()
    order = np.lexsort((by_digest, distinct["checksum"], first >= len(images[0])))
    image_of = np.full(sum(map(len, stored)), -1)
    image_of[np.concatenate(stored)] = np.argsort(order)[numbers]
    ends = np.cumsum([len(rows) for rows in stored])
    return Corpus(distinct[order], parts, np.split(image_of, ends[:-1]))


@contextmanager
def one_thread() -> Iterator[None]:
    """For work on pixels. The arrays are too small to share out, and sums then round alike in any process."""
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
        yield


@contextmanager
def reading() -> Iterator[Read]:
    """Set up for work on pixels, and yield the function that reads an image's stored bytes."""
    readers: dict[Path, PartReader] = {}
    with one_thread(), ExitStack() as stack:

        def read(part: Part, image: np.void) -> bytes:
            if part.root not in readers:
                readers[part.root] = stack.enter_context(PartReader(part.root))
            place = (int(image[field]) for field in ("offset", "length", "checksum"))
            return readers[part.root].read(part.name, *place)

        yield read
