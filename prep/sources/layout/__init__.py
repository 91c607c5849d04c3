"""What a path says of its image. A layout is a list of templates, whether the user typed it or not.

reading     a layout applied to paths
folders     what the folders of a source seem to mean
guess       that meaning as the templates that the user could have typed
doubts      where the guess may be wrong, as questions with the templates that would fit
masks       which images are masks, by their names
by_stem     the mask or second image that has each image's name
partners    the file that a template gives each image, such as its mask

Here are the names that mean the same in any layout.
"""

import re
from typing import NamedTuple

from prep.splits import HOLDOUT, HOLDOUT_SPELLINGS, TRAIN, split_name, words

Names = tuple[str, ...]

IMAGE_FOLDERS = frozenset({"data", "image", "images", "img", "imgs", "jpegimages"})
FILLER_WORDS = IMAGE_FOLDERS | {
    *("annotations", "captions", "dataset", "files", "final", "gt", "hidden", "ids", "label", "labels"),
    *("list", "metadata", "private", "public", "set", "split"),
}

NUMBERED_PIECE = re.compile(
    r"(?i)(?:.*[^a-z])?(?:archive|batch|chunk|data|dis[ck]|download|files?|fold|folder|images?|imgs?|pack|part"
    r"|set|shard|split|subset|tar|train|vol|zip)[-_. ]*\(?#\)?(?:[-_ ]of[-_ ]#)?"
)
"""The name of one part of a download, with `#` for each number."""


class Meaning(NamedTuple):
    """Its members are columns of a scan's rows."""

    given_split: str | None
    label: str | None
    folder: str
    """The folder's path, less the names that the template spells out or takes for the split."""


def held_out_as(name: str) -> str | None:
    """The split or `HOLDOUT`, if a name such as `test_images` says that and no more: not `test_tube`."""
    word = "".join(word for word in words(name) if word not in FILLER_WORDS)
    if word in HOLDOUT_SPELLINGS:
        return HOLDOUT
    return split if (split := split_name(word)) != TRAIN else None


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]
