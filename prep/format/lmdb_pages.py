"""Where the values of an LMDB file lie, which the library does not tell.

The file is a B+ tree of pages, in the layout of LMDB 0.9 and the machine's byte order:

    page    16 bytes of header, then the 16-bit position of each of its nodes, in key order
    node    8 bytes of header, the key, and in a leaf the value
    large   a value that does not fit in a leaf follows the header of a run of pages, and the leaf has the
            number of the first

Pages 0 and 1 each name a root, and the one of the later transaction counts. The tree is read a level at a
time, so no large value is touched and nothing is done once for each node.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PAGE_HEADER, _NODE_HEADER = 16, 8
_PAGE_END_OF_POSITIONS = 12
_NODE_FLAGS, _NODE_KEY_LENGTH = 4, 6
_META_PAGE_SIZE, _META_DEPTH, _META_ROOT, _META_TRANSACTION = 40, 94, 128, 144
_LARGE = 1


def value_places(path: Path) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The offset and the length of every value, in the order of the keys. There must be at least one."""
    content = np.asarray(np.memmap(path, np.uint8, "r"))

    def read(kind: type[np.integer[Any]], at: NDArray[np.int64]) -> NDArray[np.int64]:
        found = content[at[:, None] + np.arange(np.dtype(kind).itemsize)]
        return np.asarray(found.view(kind)[:, 0], np.int64)

    def nodes_of(pages: NDArray[np.int64]) -> NDArray[np.int64]:
        counts = (read(np.uint16, pages + _PAGE_END_OF_POSITIONS) - _PAGE_HEADER) // 2
        page = pages.repeat(counts)
        number = np.arange(len(page)) - (counts.cumsum() - counts).repeat(counts)
        return page + read(np.uint16, page + _PAGE_HEADER + 2 * number)

    page_size = read(np.uint32, np.array([_META_PAGE_SIZE])).item()
    metas = np.array([0, page_size])
    latest = metas[[read(np.uint64, metas + _META_TRANSACTION).argmax()]]
    nodes = nodes_of(page_size * read(np.uint64, latest + _META_ROOT))
    for _ in range(read(np.uint16, latest + _META_DEPTH).item() - 1):
        # A branch's node has a page number of 48 bits where a leaf's has the length and the flags.
        nodes = nodes_of(page_size * (read(np.uint32, nodes) | read(np.uint16, nodes + _NODE_FLAGS) << 32))

    offsets = nodes + _NODE_HEADER + read(np.uint16, nodes + _NODE_KEY_LENGTH)
    large = read(np.uint16, nodes + _NODE_FLAGS) & _LARGE != 0
    offsets[large] = page_size * read(np.uint64, offsets[large]) + _PAGE_HEADER
    return offsets, read(np.uint32, nodes)
