"""A NumPy file of values that lie on an image, as depth maps are often saved."""

import io
import math
from collections.abc import Iterator
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from prep.images.decode.source import Band, Encoded, Mode, Notes, Source, cut_short, damaged
from prep.images.model import Undecodable

_MODES: dict[int, Mode] = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
"""Those with as many channels. Their meaning plays no part."""


def is_array(data: bytes) -> bool:
    return data.startswith(npy.MAGIC_PREFIX)


def open_array(data: bytes) -> Encoded:
    """The header alone is parsed, so that no size that it claims is ever allocated."""
    file = io.BytesIO(data)
    try:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        )
        shape, is_fortran, dtype = read_header(file)
    except (ValueError, SyntaxError, TokenError) as error:
        raise damaged("NumPy", "its header cannot be read") from error
    channels_first = len(shape) == 3 and shape[2] not in _MODES
    if dtype.kind not in "biuf" or len(shape) not in (2, 3) or (channels_first and shape[0] not in _MODES):
        raise Undecodable(
            f"the array is {dtype} {shape}; save numbers by rows and columns, with up to 4 channels"
        )
    if min(shape) < 1:
        raise damaged("NumPy", f"its shape is {shape}")
    if math.prod(shape) * dtype.itemsize > len(data) - file.tell():
        raise cut_short("NumPy")
    flat = np.frombuffer(data, dtype, math.prod(shape), file.tell())
    values = np.atleast_3d(flat.reshape(shape, order="F" if is_fortran else "C"))
    values = values.transpose(1, 2, 0) if channels_first else values

    def read(_: int) -> Iterator[Band]:
        yield values

    def opened(notes: Notes, max_pixels: int) -> Source:
        height, width, channels = values.shape
        return Source((width, height), _MODES[channels], read, lossless=True, unbounded=True)

    return opened
