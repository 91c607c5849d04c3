"""What a path says of its image, and the names of folders that mean the same in any layout.

`folders` guesses a `Layout` for a source, and `masks` tells which images are masks, and whose.
"""

from collections.abc import Callable
from typing import NamedTuple

from prep.splits import HOLDOUT, HOLDOUT_SPELLINGS, TRAIN, split_name, words

Names = tuple[str, ...]

IMAGE_FOLDERS = frozenset({"data", "image", "images", "img", "imgs", "jpegimages"})
_FILLER_WORDS = IMAGE_FOLDERS | {
    *("annotations", "captions", "dataset", "files", "final", "gt", "hidden", "ids", "label", "labels"),
    *("list", "metadata", "private", "public", "set", "split"),
}


class Meaning(NamedTuple):
    """Its members are columns of a scan's rows."""

    given_split: str | None
    label: str | None
    folder: str
    """The folder's path less its wrapping and split folders."""
    doubt: str | None = None
    """Why the image may be held out, although it is in no split."""


Layout = Callable[[str], Meaning]
"""Reads a path below the source."""


def held_out_as(name: str) -> str | None:
    """The split or `HOLDOUT`, if a name such as `test_images` says that and no more: not `test_tube`."""
    word = "".join(word for word in words(name) if word not in _FILLER_WORDS)
    if word in HOLDOUT_SPELLINGS:
        return HOLDOUT
    return split if (split := split_name(word)) != TRAIN else None
