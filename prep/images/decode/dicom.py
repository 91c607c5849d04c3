"""Read the frames of a DICOM file with pydicom, one at a time."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import cache
from typing import IO, Any

from pydicom import dcmread, uid
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.utils import as_pixel_options

from prep.images.decode.dicom_tones import source_of
from prep.images.decode.source import Band, Notes, Source, cut_short, damaged
from prep.images.decode.strict import decoding, diverted_stderr, raise_if_out_of_memory
from prep.images.model import Undecodable

_KIND = "DICOM"
_KEYWORDS = {0x0010: "PixelData", 0x0008: "FloatPixelData", 0x0009: "DoubleFloatPixelData"}
_PIXEL_GROUP, _ITEM, _END_OF_ITEMS, _UNDEFINED = 0x7FE0, 0xE000, 0xE0DD, 0xFFFFFFFF
_SHAPE = (
    *("SOPClassUID", "Rows", "Columns", "NumberOfFrames"),
    *("SamplesPerPixel", "BitsAllocated", "PhotometricInterpretation"),
)
_PLAIN_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


class Scan:
    """A file whose header has been read. Given `keywords`, only those are, and no frame can be opened."""

    def __init__(self, file: IO[bytes], keywords: Sequence[str] = ()) -> None:
        with decoding(_KIND):
            tags: Any = [*keywords, *_SHAPE] if keywords else None
            self.header = header = dcmread(file, stop_before_pixels=True, force=True, specific_tags=tags)
            if header.preamble is None and "SOPClassUID" not in header and "Rows" not in header:
                raise Undecodable("not a DICOM file")
            is_implicit, is_little = map(bool, header.original_encoding)
            self._syntax = (
                header.file_meta.get("TransferSyntaxUID") or _PLAIN_SYNTAXES[is_implicit, is_little]
            )
            self._file: Any = header.buffer if self._syntax == uid.DeflatedExplicitVRLittleEndian else file
            self._coming: tuple[int, Iterator[tuple[Band, Any]]] | None = None
            self.frames = self._find_pixels("<" if is_little else ">")

    def _find_pixels(self, order: str) -> int:
        """Returns the number of frames. pydicom has stopped before the pixels, or at the file's end."""
        if len(head := self._file.read(8)) < 8:
            kind = self.header.get("SOPClassUID") or self.header.file_meta.get("MediaStorageSOPClassUID")
            if not kind or "Image Storage" in kind.name:
                raise Undecodable("the DICOM file has no pixels, so it may be truncated; copy it again")
            return 0
        group, element, length = struct.unpack(f"{order}HHI", head)
        if group != _PIXEL_GROUP:
            raise damaged(_KIND, "its pixels cannot be found")
        self._options: dict[str, Any] = {"pixel_keyword": _KEYWORDS[element]}
        if head[4:] in (b"OB\0\0", b"OW\0\0", b"OF\0\0", b"OD\0\0", b"UN\0\0"):
            self._options["pixel_vr"] = head[4:6].decode()
            (length,) = struct.unpack(f"{order}I", self._file.read(4))
        self._start, self._length = self._file.tell(), length
        return max(1, int(self.header.get("NumberOfFrames") or 1))

    def check_whole(self) -> None:
        """Decoders fill up what a cut has taken, and pydicom reads on past pixels that are too few."""
        header = self.header
        with decoding(_KIND):
            if self._length == _UNDEFINED:
                if len(list(self._items())) <= self.frames and self._is_decoded:
                    raise damaged(_KIND, "frames are missing")
                return
            samples = 2 if header.PhotometricInterpretation == "YBR_FULL_422" else header.SamplesPerPixel
            bits = self.frames * header.Rows * header.Columns * samples * header.BitsAllocated
            if 8 * min(self._length, self._file.seek(0, 2) - self._start) < bits:
                raise cut_short(_KIND)

    def _items(self) -> Iterator[tuple[int, int]]:
        """The place and length of each piece of compressed pixels. The first is a table of the others."""
        size, place = self._file.seek(0, 2), self._start
        while place + 8 <= size:
            self._file.seek(place)
            _, element, length = struct.unpack("<HHI", self._file.read(8))
            if element == _END_OF_ITEMS:
                return
            if element != _ITEM:
                raise damaged(_KIND, "its pixels are not in order")
            yield place, length
            place += 8 + length
        raise cut_short(_KIND)

    def _offsets(self) -> dict[str, Any]:
        """Where that table is empty, pydicom would go through the whole file for each frame."""
        if self._length != _UNDEFINED or next(items := self._items())[1]:
            return {}
        places, lengths = map(list, zip(*items, strict=True))
        offsets = [place - places[0] for place in places]
        return {"extended_offsets": (offsets, lengths)} if len(places) == self.frames else {}

    @property
    def _is_decoded(self) -> bool:
        try:
            return get_decoder(self._syntax).is_available
        except NotImplementedError:
            return False

    def open(self, frame: int, notes: Notes, max_pixels: int) -> Source:
        with decoding(_KIND):
            if not self._is_decoded:
                raise Undecodable(
                    f"no decoder for its coding ({self._syntax.name}) is installed; the usual ones come with "
                    "pip install 'shardprep[dicom]'"
                )
            if self.header.get("BurnedInAnnotation") == "YES":
                notes.append("its header says that text in the picture may identify the patient")
            is_lossy = (
                self.header.get("LossyImageCompression") == "01" or self._syntax == uid.JPEGBaseline8Bit
            )
            return source_of(self.header, frame, cache(lambda: self._decode(frame)), lossless=not is_lossy)

    def _decode(self, frame: int) -> Band:
        """As rows, columns and channels, with any YBR turned into RGB."""
        (due, frames), self._coming = self._coming or (-1, iter(())), None
        with diverted_stderr() if self._length == _UNDEFINED else nullcontext(), decoding(_KIND):
            if frame != due:
                options = as_pixel_options(self.header, **self._options, number_of_frames=self.frames)
                options |= self._offsets() if frame else {}
                self._file.seek(self._start)
                indices = range(frame, self.frames) if frame else None  # without them it seeks less
                frames = get_decoder(self._syntax).iter_array(self._file, indices=indices, **options)
            try:
                samples, _ = next(frames)
            except BaseException as error:
                # The first has a paragraph from each decoder, and the second is how the one in Rust fails.
                if type(error).__name__ not in ("RuntimeError", "PanicException"):
                    raise
                raise_if_out_of_memory(RuntimeError(error))
                raise damaged(_KIND, f"its {self._syntax.name} pixels cannot be decoded") from error
            self._coming = frame + 1, frames
            return samples.reshape(self.header.Rows, self.header.Columns, -1)
