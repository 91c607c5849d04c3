"""The options of `prep resize` that change what the source says, as they are typed."""

import re
from collections.abc import Sequence
from typing import Annotated

from prep.errors import UsageError
from prep.options.base import AnyPath, Flag

Where = Annotated[Sequence[str], Flag("Take only the images that meet this, such as 'age>=18'.", "CONDITION")]
Limit = Annotated[int | None, Flag("Take at most so many images, chosen by --seed.", "N", least=1)]
LimitPerClass = Annotated[int | None, Flag("The same, of each class.", "N", least=1)]
RenameClass = Annotated[Sequence[str], Flag("Rename a class. Two with one name merge.", "OLD=NEW")]
Classes = Annotated[
    AnyPath | None,
    Flag("Take the class ids from another dataset, or from a file with one name a line.", "FILE|DATASET"),
]
MaskIds = Annotated[
    Sequence[str], Flag("Change the ids or colours in masks, as in '7=0,#ff0000=1,*=255'.", "OLD=NEW,...")
]

OTHERS = "*"
_MASK_ID = re.compile(r"(\d{1,5}|#[0-9a-f]{6}|\*)=(\d{1,5})", re.ASCII)
_MOST_ID = 0xFFFF


def read_renames(texts: Sequence[str]) -> dict[str, str]:
    """The last `=` divides, since a folder may be called `class=cat`."""
    renames: dict[str, str] = {}
    for text in map(str, texts):
        old, _, new = map(str.strip, text.rpartition("="))
        if not old or not new:
            raise UsageError(f"--rename-class '{text}' is not OLD=NEW; write it as in wolf=dog.")
        if renames.setdefault(old, new) != new:
            raise UsageError(f"--rename-class gives {old} two names, {renames[old]} and {new}; drop one.")
    return dict(sorted(renames.items()))


def read_mask_ids(texts: Sequence[str]) -> dict[str, int]:
    """The new id by the old one, by a colour as `#rrggbb`, or by `*` for all others."""
    ids: dict[str, int] = {}
    for text in (part for typed in texts for part in str(typed).split(",")):
        pair = _MASK_ID.fullmatch("".join(text.lower().split()))
        if not pair or int(pair[2]) > _MOST_ID:
            raise UsageError(
                f"--mask-ids '{text}' is not OLD=NEW, where OLD is an id, a colour such as #ff0000 or *, and "
                f"NEW is an id up to {_MOST_ID}."
            )
        old = str(int(pair[1])) if pair[1].isdigit() else pair[1]
        if ids.setdefault(old, int(pair[2])) != int(pair[2]):
            raise UsageError(f"--mask-ids gives {old} two ids, {ids[old]} and {pair[2]}; drop one.")
    return ids
