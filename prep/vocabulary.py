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
GROUP_NOUNS = (
    "patient|subject|subj|participant|person|lesion|video|"
    "case|clip|donor|exam|pat|scene|seq|sequence|series|session|slide|study|sub|user|vid|writer"
)
"""What has several images that must share a split, as a regular expression."""
_ENDINGS = "id|uid|instanceuid|uuid|no|nr|num|number|name|code|key|idx|index|identifier|file|filename|path"
ID_COLUMN = re.compile(
    rf"(?:anon|source|src)?(?P<noun>{GROUP_NOUNS}|group|identity|mrn)(?P<ending>{_ENDINGS})?|id(?:{GROUP_NOUNS})"
)
GROUP_WORDS = re.compile(
    "id$|group|patient|subject|person|user|author|lesion|study|series|case|video|clip|scene|site"
    "|session|sequence|source|hospital|camera|location|slide|batch|fold|date|time|url"
)
MISSING = frozenset({"na", "n/a", "nan", "null", "<na>", "?", "\\n"})
"""How R, pandas, Weka and databases write a blank, in lower case."""

_WHOLE = re.compile(r"(-?\d+)(?:[.,]0{1,2}|\.0+)?")
_EXPONENT = re.compile(r"-?\d(?:\.\d+)?[Ee]\+0\d")  # As numpy.savetxt writes every number.
_FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x"), 1),
    **dict.fromkeys(("0", "false", "no", "n"), 0),
    "-1": -1,
}


def flag(cell: str) -> int | None:
    """1, 0 or -1 for a cell that says yes or no, else None."""
    return _FLAGS.get(whole_number(cell) or cell.lower())


def whole_number(cell: str) -> str | None:
    """The plain digits of a whole number, however a spreadsheet or pandas wrote it."""
    cell = unicodedata.normalize("NFKC", cell)
    if _EXPONENT.fullmatch(cell) and float(cell).is_integer():
        return str(int(float(cell)))
    return found[1] if (found := _WHOLE.fullmatch(cell)) else None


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
