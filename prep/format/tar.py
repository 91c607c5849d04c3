"""Plain USTAR files whose bytes depend on their members alone: WebDataset shards and workspace parts."""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from prep.format.samples import Layout, Offsets, Sample

BLOCK = 512
_NAME_FIELD = 100
# Mode 0444, owned by root, dated 1970. Only the name, the size and the checksum vary, which makes this
# many times faster than `tarfile.TarInfo.tobuf`; a test holds the two equal.
_BEFORE_SIZE = b"0000444\0" + b"0000000\0" * 2
_AFTER_SIZE = b"00000000000\0"
_AFTER_CHECKSUM = (b"0" + bytes(100) + b"ustar\x0000").ljust(BLOCK - 156, b"\0")
_CONSTANT_SUM = sum(_BEFORE_SIZE + _AFTER_SIZE + b" " * 8 + _AFTER_CHECKSUM)


class TarWriter:
    """Appends members to an open file, and says where the data of each begins."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._position = 0

    def add(self, name: bytes, data: bytes) -> int:
        padding = -len(data) % BLOCK
        self._file.write(header(name, len(data)))
        self._file.write(data)
        self._file.write(bytes(padding))
        offset = self._position + BLOCK
        self._position = offset + len(data) + padding
        return offset

    def finish(self) -> None:
        self._file.write(bytes(2 * BLOCK))


def header(name: bytes, size: int) -> bytes:
    if len(name) > _NAME_FIELD or size >= 8**11:
        raise ValueError(f"A USTAR header cannot hold {name!r} of {size} bytes.")
    digits = b"%011o\0" % size
    checksum = b"%06o\0 " % (_CONSTANT_SUM + sum(name) + sum(digits))
    return b"".join(
        (name.ljust(_NAME_FIELD, b"\0"), _BEFORE_SIZE, digits, _AFTER_SIZE, checksum, _AFTER_CHECKSUM)
    )


def write_wds(path: Path, layout: Layout, samples: Iterable[Sample]) -> list[Offsets]:
    with path.open("wb", buffering=1 << 20) as file:
        tar = TarWriter(file)
        offsets = [
            {member: tar.add(name, data) for member, name, data in sample.files(layout)} for sample in samples
        ]
        tar.finish()
    return offsets
