"""TIFF stacks. Each page is cut out as a TIFF file of its own, and is then an image like any other."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate, islice
from typing import IO, TYPE_CHECKING

from prep.images import Undecodable
from prep.images.decode.source import cut_short, damaged
from prep.images.decode.strict import decoding
from prep.sources.containers.container import FAULT, Reel
from prep.sources.containers.stack import MOST_PICTURES, Stack, Survey, check_count

if TYPE_CHECKING:
    from tifffile import TiffFile

_LONG, _LONG8 = 4, 16
_WHOLE = {3: "H", _LONG: "I", _LONG8: "Q"}
_SIZES = {1: 1, 3: 2, _LONG: 4, 5: 8, 7: 1, 8: 2, 9: 4, _LONG8: 8}
"""The bytes in a value, by its type."""
_STRIPS, _TILES = (273, 279), (324, 325)
"""The tags of their offsets and lengths."""
_MOST_PAGE_BYTES = 2**32 - 2**24


class TiffStacks(Stack):
    name = "TIFF"
    suffixes = (".tif", ".tiff")
    group = "stack"

    def survey(self, file: IO[bytes], fps: float) -> Survey:
        addresses: list[str] = []
        with (
            suppress(Undecodable),
            decoding("TIFF"),
        ):  # an ordinary image's decoder says what is wrong with it
            addresses += islice(_addresses(_opened(file)), MOST_PICTURES + 1)
        check_count(len(addresses), "pages or more")
        is_stack = sum(not address.startswith(FAULT) for address in addresses) > 1
        return Survey(dict(enumerate(addresses))) if is_stack else Survey()

    def reel(self, file: IO[bytes]) -> Reel:
        with decoding("TIFF"):
            return partial(_cut_out, _opened(file))


def _opened(file: IO[bytes]) -> "TiffFile":
    from tifffile import TiffFile

    return TiffFile(file, name="", is_lsm=False, is_ndpi=False, is_scanimage=False)


def _addresses(tiff: "TiffFile") -> Iterator[str]:
    """`DIRECTORY+SHIFT` for each page that is no thumbnail, mask or smaller level of a pyramid."""
    from tifffile import TiffPage

    first = page = tiff.pages.first
    seen = set()
    while page.offset not in seen:
        seen.add(page.offset)
        is_level = first.is_tiled and page.imagewidth < first.imagewidth
        if not (page.is_reduced or page.is_mask or is_level):
            yield f"{page.offset}+0"
        try:  # tifffile takes a chain of directories that breaks off for one that ends
            if not (following := _directory(tiff, page.offset)[1]):
                break
            tiff.filehandle.seek(following)
            page = TiffPage(tiff, index=len(seen))
        except (Undecodable, ValueError, struct.error):
            yield FAULT + str(damaged("TIFF", "this page and any after it are lost"))
            return
    if len(seen) == 1 and (planes := _planes(tiff)) > 1 and first.is_contiguous:
        yield from (f"{first.offset}+{plane * first.nbytes}" for plane in range(1, planes))


def _planes(tiff: "TiffFile") -> int:
    """ImageJ gives a stack of over 4 GiB one directory, and so may tifffile and MetaMorph."""
    if tiff.is_imagej:
        return int((tiff.imagej_metadata or {}).get("images", 1))
    if tiff.is_stk or (tiff.is_shaped and "truncated" in tiff.pages.first.description):
        return int(tiff.series[0].size // tiff.pages.first.size)
    return 1


def _read(tiff: "TiffFile", offset: int, length: int) -> bytes:
    if offset + length > tiff.filehandle.size:
        raise cut_short("TIFF")
    tiff.filehandle.seek(offset)
    return bytes(tiff.filehandle.read(length))


def _directory(tiff: "TiffFile", offset: int) -> tuple[list[tuple[int, int, int, bytes]], int]:
    """Its entries, unparsed as that would take a tenth of a small page's time, and where the next one is."""
    form = tiff.tiff
    (count,) = struct.unpack(form.tagnoformat, _read(tiff, offset, form.tagnosize))
    rest = _read(tiff, offset + form.tagnosize, count * form.tagsize + form.offsetsize)
    (following,) = struct.unpack(form.offsetformat, rest[-form.offsetsize :])
    return list(struct.iter_unpack(form.tagheaderformat, rest[: -form.offsetsize])), following


def _cut_out(tiff: "TiffFile", address: str) -> bytes:
    """A file of one page, with only the tags that decoding needs, so that equal pages give equal bytes."""
    from prep.images.decode.tiff import PIXEL_TAGS

    directory, shift = map(int, address.split("+"))
    order, tags = tiff.byteorder, {}
    for code, kind, count, value in _directory(tiff, directory)[0]:
        if code in PIXEL_TAGS and kind in _SIZES:
            if (length := count * _SIZES[kind]) > len(value):
                value = _read(tiff, struct.unpack(tiff.tiff.offsetformat, value)[0], length)
            tags[code] = kind, count, value[:length]

    def numbers(code: int) -> tuple[int, ...]:
        kind, count, value = tags.get(code, (0, 0, b""))
        if kind not in _WHOLE:
            raise damaged("TIFF", "its directory is not valid")
        return struct.unpack(f"{order}{count}{_WHOLE[kind]}", value)

    def longs(values: Sequence[int]) -> tuple[int, int, bytes]:
        return _LONG, len(values), struct.pack(f"{order}{len(values)}I", *(min(n, 2**32 - 1) for n in values))

    places = _TILES if _TILES[0] in tags else _STRIPS
    offsets, lengths = map(numbers, places)
    if sum(lengths) > min(tiff.filehandle.size, _MOST_PAGE_BYTES):
        raise (
            cut_short("TIFF")
            if sum(lengths) > tiff.filehandle.size
            else Undecodable("the page is over 4 GiB")
        )
    pieces = [_read(tiff, offset + shift, length) for offset, length in zip(offsets, lengths, strict=False)]
    *starts, end = accumulate(map(len, pieces), initial=8)
    tags |= {code: longs(numbers(code)) for code, (kind, *_) in tags.items() if kind == _LONG8}
    tags |= zip(places, (longs(starts), longs(lengths)), strict=True)

    entries, values = [], bytearray(end % 2)
    for code, (kind, count, value) in sorted(tags.items()):
        inline = value if len(value) <= 4 else struct.pack(f"{order}I", end + len(values))
        entries.append(struct.pack(f"{order}HHI4s", code, kind, count, inline))
        values += value + bytes(len(value) % 2) if len(value) > 4 else b""
    header = struct.pack(f"{order}2sHI", b"II" if order == "<" else b"MM", 42, end + len(values))
    return b"".join([header, *pieces, values, struct.pack(f"{order}H", len(entries)), *entries, bytes(4)])
