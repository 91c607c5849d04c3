"""Use Pillow's decoders on our terms, and leave Pillow as we found it.

Pillow keeps its policies in module globals, and training scripts often change them (`LOAD_TRUNCATED_IMAGES`
would turn a lost half of a picture into silence). `decoding` sets ours for the length of one call and puts
the host's back.
"""

import os
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, features

from prep.images.decode.source import Band, Mode, cut_short, damaged, grey_palette, spans
from prep.images.model import Undecodable

_GLOBALS = threading.RLock()
_OUT_OF_MEMORY = re.compile(
    r"out of memory|insufficient memory|no space for|memory allocation(?!.*limit)", re.IGNORECASE
)
_MODES: dict[str, Mode] = {
    **{mode: mode for mode in ("L", "LA", "P", "RGB", "RGBA", "RGBa", "CMYK", "LAB")},
    **dict.fromkeys(("I", "F", "I;16", "I;16B"), "L"),
    "1": "P",
    "RGBX": "RGB",
}


@contextmanager
def overridden(module: ModuleType, name: str, value: object) -> Iterator[None]:
    """Set a library's global for a while."""
    with _GLOBALS:
        before = getattr(module, name)
        setattr(module, name, value)
        try:
            yield
        finally:
            setattr(module, name, before)


@contextmanager
def diverted_stderr() -> Iterator[Callable[[], str]]:
    """Catch what C libraries print to the process's stderr. Gives a function that returns the start of it."""
    reader, writer = os.pipe()
    with _GLOBALS, open(reader, "rb", buffering=0) as pipe, open(writer, "wb"):
        os.set_blocking(reader, False)
        os.set_blocking(writer, False)  # What does not fit in the pipe is dropped.
        saved = os.dup(2)
        os.dup2(writer, 2)
        try:
            yield lambda: (pipe.read(4096) or b"").decode(errors="replace")
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def require(feature: str, kind: str) -> None:
    """A Pillow built from source, as pillow-simd is, has only the codecs whose headers were installed."""
    if not features.check(feature):
        raise Undecodable(f"this build of Pillow cannot read {kind}; install one with {feature} support")


def raise_if_out_of_memory(error: Exception) -> None:
    """C decoders report a lack of memory as they do a bad file, but it is no reason to reject one."""
    if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)):
        raise MemoryError(str(error)) from error


@contextmanager
def decoding(kind: str, max_pixels: int | None = None) -> Iterator[None]:
    """Run a decoder strictly and silently, and turn whatever it raises over a bad file into `Undecodable`."""
    with ExitStack() as stack:
        stack.enter_context(overridden(Image, "MAX_IMAGE_PIXELS", max_pixels))
        stack.enter_context(overridden(ImageFile, "LOAD_TRUNCATED_IMAGES", False))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        try:
            yield
        except Undecodable:
            raise
        except Image.DecompressionBombError as error:
            raise Undecodable(f"the image has more pixels than --max-pixels {max_pixels} allows") from error
        except Exception as error:  # Plugins raise anything from SyntaxError to struct.error.
            raise_if_out_of_memory(error)
            if re.search(r"truncated|not enough|end of file|no more images", str(error), re.IGNORECASE):
                raise cut_short(kind) from error
            raise damaged(kind, " ".join(str(error).split()) or type(error).__name__) from error


def mode_of(image: Image.Image) -> Mode:
    """The mode of this image's bands."""
    if image.mode not in _MODES:
        raise Undecodable(f"pixels of type {image.mode} are not read; convert the file to PNG")
    return _MODES[image.mode]


def palette_of(image: Image.Image) -> NDArray[np.uint8] | None:
    """The RGBA palette of an image, which need not be loaded."""
    if image.mode == "1":
        return grey_palette(2)
    if image.mode != "P" or image.palette is None:
        return None
    layout, entries = image.palette.getdata()
    holder = Image.new("P", (1, 1))
    holder.putpalette(entries, layout)
    return np.array(holder.getpalette("RGBA"), np.uint8).reshape(-1, 4)


def as_band(image: Image.Image) -> Band:
    """A loaded image's samples."""
    if image.mode == "RGB":  # Pillow holds four bytes a pixel, and so does the resampler.
        samples = np.frombuffer(image.tobytes("raw", "RGBX"), np.uint8)
    elif image.mode == "1":
        samples = np.minimum(np.frombuffer(image.tobytes("raw", "L"), np.uint8), 1)
    elif image.mode == "LAB":  # Packed, a and b are signed, which would not survive averaging.
        samples = np.dstack([np.asarray(channel) for channel in image.split()])
    else:
        samples = np.asarray(image)
    return samples.reshape(image.height, image.width, -1)


def bands_of(image: Image.Image) -> Iterator[Band]:
    """A loaded image's samples, without a second copy of them all."""
    for top, bottom in spans(image.size):
        with overridden(Image, "MAX_IMAGE_PIXELS", None):
            part = image if bottom - top == image.height else image.crop((0, top, image.width, bottom))
        yield as_band(part)
