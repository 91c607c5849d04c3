"""The first frame of a GIF file. Pillow reads the header; we feed its decoder, to see which rows arrive."""

import io
from collections.abc import Iterator
from functools import partial

import numpy as np
from PIL import GifImagePlugin, Image

from prep.images.decode.pillow import bands_of, decoding, palette_of
from prep.images.decode.source import LACKS_END, Band, Mode, Notes, Source, cut_short, spare_rows
from prep.images.model import Size, Undecodable


def open_gif(data: bytes, notes: Notes, max_pixels: int) -> Source:
    """Read a GIF file as far as its first frame."""
    with decoding("GIF", max_pixels):  # Pillow may allocate a frame while it opens the file.
        image = GifImagePlugin.GifImageFile(io.BytesIO(data))
        palette = palette_of(image)
        _, box, offset, coding = image.tile[0]
    if box is None or not isinstance(coding, tuple) or box[0] == box[2] or box[1] == box[3]:
        raise Undecodable("the GIF file's first frame is empty")
    clear = image.info.get("transparency")
    read = partial(_read_gif, memoryview(data)[offset:], image.size, box, coding[:2], clear or 0, notes)
    mode: Mode = "L" if palette is None else "P"
    return Source(
        image.size,
        mode,
        read,
        lossless=True,
        palette=palette,
        transparent=None if clear is None else (clear,),
    )


def _read_gif(
    body: memoryview,
    size: Size,
    box: tuple[int, int, int, int],
    coding: tuple[int, ...],
    blank: int,
    notes: Notes,
    _: int,
) -> Iterator[Band]:
    position = last = 0
    while position < len(body) and body[position]:
        last, position = position, position + 1 + body[position]
    stream = bytes(body[:position])
    if position > len(body):  # The decoder waits for whole blocks, so shorten the one that was cut.
        stream = stream[:last] + bytes([len(body) - last - 1]) + stream[last + 1 :]
    if b";" not in bytes(body[position:][-256:]):
        notes.append(LACKS_END)

    def decode(fill: int) -> tuple[Image.Image, bool]:
        frame = Image.new("L", (box[2] - box[0], box[3] - box[1]), fill)
        try:
            frame.frombytes(stream, "gif", *coding, -1)
        except ValueError as error:
            if "not enough" not in str(error):
                raise
            return frame, False
        return frame, True

    with decoding("GIF"):
        frame, complete = decode(0)
        if not complete:
            _mend_rows(frame, decode(1)[0])
            notes.append(LACKS_END)
        if frame.size != size:
            canvas = Image.new("L", size, blank)
            canvas.paste(frame, box)
            frame = canvas
    return bands_of(frame)


def _mend_rows(frame: Image.Image, other: Image.Image) -> None:
    """Two decodings onto different backgrounds differ in just the rows that the data did not complete."""
    edge = (frame.width - 1, 0, frame.width, frame.height)
    lost = np.flatnonzero(np.asarray(frame.crop(edge)) != np.asarray(other.crop(edge))).tolist()
    if len(lost) > spare_rows(frame.height):
        raise cut_short("GIF")
    for row in lost:
        frame.paste(frame.crop((0, row - 1, frame.width, row)), (0, row))
