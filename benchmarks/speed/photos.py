"""Pick photos from any folder, and lay them out so that every contender can read them."""

import os
import random
import warnings
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from statistics import median

from PIL import Image

LARGE, ORDINARY = "large", "ordinary"
_LARGE_PIXELS = 7_900_000  # cameras call 3264×2448 eight megapixels
_MOST_TRIED = 20_000
_CLASSES = 10


@dataclass(frozen=True)
class Photo:
    path: Path
    pixels: int


def pick(folder: Path, kind: str, most: int) -> list[Photo]:
    """A fixed random sample of the folder's JPEGs of one kind.

    Only sound colour and grey JPEGs are taken, since most peers stop at anything else.
    """
    paths = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths += [Path(parent, name) for name in names if not name.startswith(".")]
    paths.sort()
    random.Random(0).shuffle(paths)
    paths.sort(key=lambda path: path.suffix.lower() not in (".jpg", ".jpeg"))
    photos = []
    for path in paths[: max(most, _MOST_TRIED)]:
        if len(photos) < most and (photo := _examine(path, kind)):
            photos.append(photo)
    return photos


def _examine(path: Path, kind: str) -> Photo | None:
    try:
        if not path.is_file():  # opening a pipe would never return
            return None
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=["JPEG"]) as image:
            pixels = image.width * image.height
            if image.mode not in ("RGB", "L") or (pixels >= _LARGE_PIXELS) != (kind == LARGE):
                return None
            image.draft("RGB", (1, 1))
            image.load()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    return Photo(path, pixels)


def describe(photos: list[Photo]) -> str:
    megapixels = median(photo.pixels for photo in photos) / 1e6
    kilobytes = median(photo.path.stat().st_size for photo in photos) / 1e3
    return f"{len(photos):,} distinct, with a median of {megapixels:.2f} MP and {kilobytes:,.0f} kB"


def place(folder: Path, number: int, picture: int) -> Path:
    """CLASS/NUMBER.jpg, with all repeats of a picture in one class."""
    path = folder / str(picture % _CLASSES) / f"{number:07}.jpg"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def repeat(paths: list[Path], count: int, folder: Path) -> None:
    """Fill a folder with `count` files. Trailing bytes make them distinct, so none can be skipped."""
    for number, (picture, path) in zip(range(count), cycle(enumerate(paths))):
        place(folder, number, picture).write_bytes(path.read_bytes() + b"%d" % number)
