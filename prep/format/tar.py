"""Plain USTAR files whose bytes depend on their members alone: WebDataset shards and workspace parts."""

from collections.abc import Iterable, Mapping, Sequence
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64

from prep.format.batches import Batch, by_sample
from prep.format.files import json_bytes
from prep.format.manifest import Split
from prep.format.schema import Schema
from prep.format.storage import Store
from prep.format.writing import Format, Target, Written

BLOCK = 512
_END = bytes(2 * BLOCK)
_NAME_FIELD = 100
# Mode 0444, owned by root, dated 1970. Only the name, the size and the checksum vary, which makes this
# many times faster than `tarfile.TarInfo.tobuf`; a test holds the two equal.
_BEFORE_SIZE = b"0000444\0" + b"0000000\0" * 2
_AFTER_SIZE = b"00000000000\0"
_AFTER_CHECKSUM = (b"0" + bytes(100) + b"ustar\x0000").ljust(BLOCK - 156, b"\0")
_CONSTANT_SUM = sum(_BEFORE_SIZE + _AFTER_SIZE + b" " * 8 + _AFTER_CHECKSUM)
_SIZE_DIGITS, _CHECKSUM_DIGITS = slice(124, 135), slice(148, 154)
_PADDINGS = np.array([bytes(length) for length in range(BLOCK)], object)


class TarWriter:
    """Appends members to an open file, and says where the data of each begins."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._position = 0
        self.checksum = xxh3_64()
        """Of all that has been written, which so needs no second reading."""

    def add(self, name: bytes, data: bytes) -> int:
        offset = self._position + BLOCK
        self._write([header(name, len(data)), data, bytes(-len(data) % BLOCK)])
        return offset

    def add_many(self, names: Sequence[bytes], contents: Sequence[bytes]) -> list[int]:
        """`add` for a batch, with no Python for each member."""
        sizes = np.fromiter(map(len, contents), np.int64, len(contents))
        paddings = -sizes % BLOCK
        offsets: list[int] = (
            self._position + np.cumsum(BLOCK + sizes + paddings) - paddings - sizes
        ).tolist()
        pieces = [b""] * (3 * len(contents))
        pieces[0::3], pieces[1::3], pieces[2::3] = (
            headers(names, sizes),
            contents,
            _PADDINGS[paddings].tolist(),
        )
        self._write(pieces)
        return offsets

    def finish(self) -> None:
        self._write([_END])

    def _write(self, pieces: Sequence[bytes]) -> None:
        # Joining, hashing and writing one large piece each let other threads run.
        self.checksum.update(joined := b"".join(pieces))
        self._position += self._file.write(joined)


def header(name: bytes, size: int) -> bytes:
    if len(name) > _NAME_FIELD or size >= 8**11:
        raise ValueError(f"A USTAR header cannot hold {name!r} of {size} bytes.")
    digits = b"%011o\0" % size
    checksum = b"%06o\0 " % (_CONSTANT_SUM + sum(name) + sum(digits))
    return b"".join(
        (name.ljust(_NAME_FIELD, b"\0"), _BEFORE_SIZE, digits, _AFTER_SIZE, checksum, _AFTER_CHECKSUM)
    )


def headers(names: Sequence[bytes], sizes: NDArray[np.int64]) -> list[bytes]:
    """The `header` of many members at once."""
    longest = max(names, key=len)
    model = header(longest, int(sizes.max()))  # which refuses what does not fit
    blocks = np.tile(np.frombuffer(model, np.uint8), (len(names), 1))
    letters = np.array(names, f"S{len(longest)}").view(np.uint8).reshape(len(names), -1)
    digits = _octal(sizes, _SIZE_DIGITS)
    blocks[:, : len(longest)] = letters
    blocks[:, _SIZE_DIGITS] = digits
    sums = _CONSTANT_SUM + letters.sum(1, np.int64) + digits.sum(1)
    blocks[:, _CHECKSUM_DIGITS] = _octal(sums, _CHECKSUM_DIGITS)
    found: list[bytes] = blocks.view(f"V{BLOCK}").ravel().tolist()
    return found


class WebDataset(Format):
    name = "wds"
    shard_pattern = "{}.tar"
    suits_threads = holds_only_files = True

    def write(self, target: Target, batches: Iterable[Batch]) -> Written:
        found = []
        with target.path.open("wb") as file:
            tar = TarWriter(file)
            for batch in batches:
                members, names, contents = batch.files(target.schema)
                found += by_sample(members, tar.add_many(names, contents))
            tar.finish()
        return Written(found, tar.checksum.hexdigest())

    def extra_names(self, splits: Iterable[str]) -> list[str]:
        return ["_info.json", "sizes.json"]  # for timm and for open_clip

    def extras(self, store: Store, schema: Schema, splits: Mapping[str, Split]) -> Iterable[Iterable[bytes]]:
        info = {
            name: {
                "name": name,
                "num_samples": split.samples,
                "filenames": [shard.name for shard in split.shards],
                "shard_lengths": [shard.samples for shard in split.shards],
            }
            for name, split in splits.items()
        }
        sizes = {shard.name: shard.samples for split in splits.values() for shard in split.shards}
        return [[json_bytes({"splits": info})], [json_bytes(sizes)]]


def _octal(numbers: NDArray[np.int64], field: slice) -> NDArray[np.int64]:
    """A row of ASCII digits for each number, as wide as the field."""
    shifts = 3 * np.arange(field.stop - field.start)[::-1]
    digits: NDArray[np.int64] = ord("0") + (numbers[:, None] >> shifts & 7)
    return digits


FORMAT = WebDataset()
