"""What people call their columns, and how two spellings of a name are compared."""

import re
import unicodedata
from collections.abc import Sequence

IMAGE_SUFFIX = r"\.(?:jpe?g|jpe|jfif|mpo|a?png|webp|avifs?|tiff?|bmp|gif|p[bgpn]m|hei[cf]|dcm)"
ENDS_AS_IMAGE = re.compile(IMAGE_SUFFIX + "$", re.IGNORECASE)
NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?")

# All in the form that `bare` gives.
PATH_NAMES = frozenset(
    {"path", "file", "filename", "filepath", "fname", "id", "name", "photo", "picture"}
    | {head + tail for head in ("image", "img") for tail in ("", "s", "id", "name", "path", "file")}
    | {"imageindex", "imagefilename"}
)
LABEL_NAMES = frozenset(
    {"label", "labels", "class", "classes", "category", "categories", "target", "targets", "tags"}
    | {head + tail for head in ("label", "class", "category") for tail in ("id", "name")}
    | {"dx", "diagnosis", "findinglabels", "species", "breed"}
)
CAPTION_NAMES = frozenset({"caption", "captions", "text"})
KNOWN_NAMES = PATH_NAMES | LABEL_NAMES | CAPTION_NAMES | {"split"}
GROUP_WORDS = re.compile(
    "id$|group|patient|subject|person|user|author|lesion|study|series|case|video|clip|scene|site"
    "|session|sequence|source|hospital|camera|location|slide|batch|fold|date|time|url"
)


def fold(name: str) -> str:
    """A name without its letter case, Unicode form and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def bare(name: str) -> str:
    """A name's letters and digits alone: `Image ID`, `image_id` and `imageId` are one."""
    return re.sub(r"[\W_]", "", fold(name))


def names_in(row: Sequence[str], expected: Sequence[str]) -> tuple[int, int]:
    """How many of the columns asked for, and of the usual column names, a row holds."""
    return (
        len({fold(cell) for cell in row} & {fold(name) for name in expected}),
        len({bare(cell) for cell in row} & KNOWN_NAMES),
    )
