"""TIFF stacks. Each page is cut out as a TIFF file of its own, and is then an image like any other."""

import struct
from collections.abc import Iterator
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
    from tifffile import TiffFile, TiffPage

_LONG, _LONG8 = 4, 16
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


def _page_at(tiff: "TiffFile", offset: int) -> "TiffPage":
    from tifffile import TiffPage

    tiff.filehandle.seek(offset)
    return TiffPage(tiff, index=1)


def _addresses(tiff: "TiffFile") -> Iterator[str]:
    """`DIRECTORY+SHIFT` for each page that is no thumbnail, mask or smaller level of a pyramid."""
    first = page = tiff.pages.first
    form, handle, seen = tiff.tiff, tiff.filehandle, set()
    while page.offset not in seen:
        seen.add(page.offset)
        is_level = first.is_tiled and page.imagewidth < first.imagewidth
        if not (page.is_reduced or page.is_mask or is_level):
            yield f"{page.offset}+0"
        try:  # tifffile takes a chain of directories that breaks off for one that ends
            handle.seek(page.offset)
            (tags,) = struct.unpack(form.tagnoformat, handle.read(form.tagnosize))
            handle.seek(tags * form.tagsize, 1)
            if not (following := struct.unpack(form.offsetformat, handle.read(form.offsetsize))[0]):
                break
            page = _page_at(tiff, following)
        except (ValueError, struct.error):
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


def _cut_out(tiff: "TiffFile", address: str) -> bytes:
    """A file of one page, with only the tags that decoding needs, so that equal pages give equal bytes."""
    from prep.images.decode.tiff import PIXEL_TAGS

    directory, shift = map(int, address.split("+"))
    order, handle = tiff.byteorder, tiff.filehandle

    def read(offset: int, length: int) -> bytes:
        handle.seek(offset)
        if offset + length > handle.size:
            raise cut_short("TIFF")
        return bytes(handle.read(length))

    def longs(values: list[int]) -> tuple[int, int, bytes]:
        return _LONG, len(values), struct.pack(f"{order}{len(values)}I", *values)

    with decoding("TIFF"):
        page = _page_at(tiff, directory)
        lengths = list(page.databytecounts)
        if sum(lengths) > min(handle.size, _MOST_PAGE_BYTES):
            raise cut_short("TIFF") if sum(lengths) > handle.size else Undecodable("the page is over 4 GiB")
        pieces = [
            read(start + shift, length) for start, length in zip(page.dataoffsets, lengths, strict=True)
        ]
        tags = {
            tag.code: longs([tag.value])
            if tag.dtype == _LONG8 and tag.count == 1
            else (tag.dtype, tag.count, read(tag.valueoffset, tag.valuebytecount))
            for tag in page.tags.values()
            if tag.code in PIXEL_TAGS
        }
        *starts, end = accumulate(lengths, initial=8)
        tags |= zip((324, 325) if page.is_tiled else (273, 279), (longs(starts), longs(lengths)), strict=True)

    entries, values = [], bytearray(end % 2)
    for code, (kind, count, value) in sorted(tags.items()):
        inline = value if len(value) <= 4 else struct.pack(f"{order}I", end + len(values))
        entries.append(struct.pack(f"{order}HHI4s", code, kind, count, inline))
        values += value + bytes(len(value) % 2) if len(value) > 4 else b""
    header = struct.pack(f"{order}2sHI", b"II" if order == "<" else b"MM", 42, end + len(values))
    return b"".join([header, *pieces, values, struct.pack(f"{order}H", len(entries)), *entries, bytes(4)])
