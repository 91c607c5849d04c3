"""Run other libraries' decoders on our terms, and leave the libraries as we found them.

They keep their policies in globals, and training scripts often change Pillow's (`LOAD_TRUNCATED_IMAGES` would
turn a lost half of a picture into silence). `decoding` sets ours for the length of one call and puts the
host's back.
"""

import logging
import os
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from PIL import Image, ImageFile

from prep.errors import PrepError
from prep.images.decode.source import cut_short, damaged
from prep.images.model import Undecodable

_GLOBALS = threading.RLock()
_OUT_OF_MEMORY = re.compile(
    r"out of memory|insufficient memory|no space for|memory allocation(?!.*limit)", re.IGNORECASE
)
_RAN_OUT = re.compile(r"truncated|not enough|end of file|no more images", re.IGNORECASE)


@contextmanager
def overridden(owner: object, name: str, value: object) -> Iterator[None]:
    """Set a library's global for a while."""
    with _GLOBALS:
        before = getattr(owner, name)
        setattr(owner, name, value)
        try:
            yield
        finally:
            setattr(owner, name, before)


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


def raise_if_out_of_memory(error: Exception) -> None:
    """C decoders report a lack of memory as they do a bad file, but it is no reason to reject one."""
    if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)):
        raise MemoryError(str(error)) from error


@contextmanager
def decoding(kind: str, max_pixels: int | None = None) -> Iterator[None]:
    """Run a decoder strictly and silently, and turn whatever it raises over a bad file into `Undecodable`."""
    with (
        overridden(Image, "MAX_IMAGE_PIXELS", max_pixels),
        overridden(ImageFile, "LOAD_TRUNCATED_IMAGES", False),
        overridden(logging.getLogger("tifffile"), "disabled", True),
        overridden(logging.getLogger("imagecodecs"), "disabled", True),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            yield
        except (Undecodable, PrepError):  # The second is from a file that could not be read.
            raise
        except Image.DecompressionBombError as error:
            raise Undecodable(f"the image has more pixels than --max-pixels {max_pixels} allows") from error
        except Exception as error:  # Plugins raise anything from SyntaxError to struct.error.
            raise_if_out_of_memory(error)
            if _RAN_OUT.search(str(error)):
                raise cut_short(kind) from error
            raise damaged(kind, " ".join(str(error).split()) or type(error).__name__) from error
