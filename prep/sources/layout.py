"""What the folders of a source mean: wrapping, splits and classes.

Folders are read from the top:

    pets/            one folder that holds everything only wraps it
      train/         split folders, if there are any
        images/      a lone folder with such a name only wraps its split
          cat/       the class
            indoor/  anything deeper is just a place

The rules look at distinct folders, never at files, so they cost nothing on a large source.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from prep.splits import split_name
from prep.wording import some

Names = tuple[str, ...]

IMAGE_FOLDERS = frozenset({"data", "image", "images", "img", "imgs", "jpegimages"})
_HELD_OUT_WORDS = frozenset(
    {"dev", "eval", "evaluation", "heldout", "holdout", "out", "pred", "predict", "query", "unseen"}
)
_FILLER_WORDS = IMAGE_FOLDERS | {
    *("annotations", "captions", "dataset", "files", "final", "gt", "hidden", "ids", "label", "labels"),
    *("list", "metadata", "private", "public", "set", "split"),
}
_MOST_SPLIT_FOLDERS = 5


class Meaning(NamedTuple):
    split: str | None
    label: str | None
    folder: str
    """The folder's path less its wrapping and split folders."""
    doubt: str | None = None
    """Why its images may be held out, although they are in no split."""


def words(name: str) -> list[str]:
    """The words of `train_set` or `TrainSet`, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def split_in(name: str) -> str | None:
    """The split that a longer name mentions once, as `train_images` and `val-000012` do."""
    found = {split for word in words(name) if (split := split_name(word))}
    return found.pop() if len(found) == 1 else None


def held_out_as(name: str) -> str | None:
    """`val`, `test` or `holdout`, if a name such as `test_images` says that and no more: not `test_tube`."""
    word = "".join(word for word in words(name) if word not in _FILLER_WORDS)
    if word in ("eval", "evaluation", "heldout", "holdout"):
        return "holdout"
    return split if (split := split_name(word)) != "train" else None


def read_layout(
    folders: Mapping[str, Names], *, split: str | None = None, classes: Collection[str] = ()
) -> dict[str, Meaning]:
    """The meaning of each folder that holds images, given the names on the way to it.

    A source that is one `split` as a whole has no split folders, and `classes` are known not to be wrapping.
    """
    rests = dict(folders)
    while (wrapper := _lone_folder(rests.values())) and wrapper not in classes:
        if split is None and split_name(wrapper) and not _split_folders(r[1:] for r in rests.values()):
            break
        rests = {folder: rest[1:] for folder, rest in rests.items()}
    if split is not None:
        return {folder: _meaning(split, rest) for folder, rest in rests.items()}

    if _classes_hold_splits(rests.values()):
        rests = {folder: (rest[1], rest[0], *rest[2:]) for folder, rest in rests.items()}
    splits = _split_folders(rests.values())
    tops = sorted({rest[0] for rest in rests.values() if rest})
    if not splits:
        doubt = _doubt_of_classes(rests.values(), tops)
        doubts = _doubts_of_held_out(rests.values(), tops)
        return {
            folder: _meaning(None, rest, doubt or (doubts.get(rest[0]) if rest else None))
            for folder, rest in rests.items()
        }

    strays = [top for top in tops if top not in splits]
    doubt = (
        f"Beside the split folders, {some(strays) or 'a loose image'} belongs to no split, and would reach "
        "train; leave it out with --exclude, give it as --val or --test, or move it into a split."
    )
    below: dict[str, dict[str, Names]] = {}
    for folder, rest in rests.items():
        below.setdefault(rest[0] if rest else "", {})[folder] = rest[1:]
    siblings = [{rest[0] for rest in inner.values() if rest} for inner in below.values()]
    known_classes = set().union(*(names for names in siblings if len(names) > 1))
    meanings: dict[str, Meaning] = {}
    for top, inner in below.items():
        while (lone := _lone_folder(inner.values())) and lone not in known_classes and _wraps(lone, top):
            inner = {folder: rest[1:] for folder, rest in inner.items()}
        meanings |= {
            folder: _meaning(splits.get(top), rest, None if top in splits else doubt)
            for folder, rest in inner.items()
        }
    return meanings


def _meaning(split: str | None, rest: Names, doubt: str | None = None) -> Meaning:
    return Meaning(split, rest[0] if rest else None, "/".join(rest), doubt)


def _doubt_of_classes(rests: Collection[Names], tops: list[str]) -> str | None:
    """Among few folders, a `train` that holds classes or stands beside an `eval` is no class of vehicles."""
    trains = [top for top in tops if split_in(top) == "train"]
    if not trains or not 1 < len(tops) <= _MOST_SPLIT_FOLDERS:
        return None
    inside = {top: {rest[1] for rest in rests if rest[1:] and rest[0] == top} for top in tops}
    train = max(trains, key=lambda top: split_name(top) is not None)
    others = [top for top in tops if top != train]
    is_exact = split_name(train) is not None
    held_out = any(
        _HELD_OUT_WORDS.intersection(words(top)) or (is_exact and split_in(top) in ("val", "test"))
        for top in others
    )
    shares_classes = any(inside[train] & inside[top] for top in others)
    alone_holds_classes = is_exact and len(inside[train]) > 1 and not any(inside[top] for top in others)
    if not (held_out or shares_classes or alone_holds_classes):
        return None
    return (
        f"The folders {some([train, *others], 5)} look like splits, but would be taken for classes; give "
        f"{train} as SRC and the others as --val and --test, or rename it if it is a class."
    )


def _doubts_of_held_out(rests: Collection[Names], tops: list[str]) -> dict[str, str]:
    """A `test` among classes is no class. A `valid` may be one, unless it holds the others."""
    classes = set(tops)
    holders = {rest[0] for rest in rests if rest[1:] and rest[1] in classes}
    return {
        top: f"The folder {top} looks held out, but would be taken for a class and reach train; give it as "
        "--val or --test, leave it out with --exclude, or rename it if it is a class."
        for top in tops
        if held_out_as(top) and (top in holders or "valid" not in words(top))
    }


def _lone_folder(rests: Collection[Names]) -> str | None:
    """The one folder at this level, unless both it and the level hold images, as a lone class would."""
    tops = {rest[0] for rest in rests if rest}
    if len(tops) != 1:
        return None
    top = tops.pop()
    return None if () in rests and (top,) in rests else top


def _split_folders(rests: Iterable[Names]) -> dict[str, str]:
    """The folders at this level that are splits. One `train` among other folders is a class of vehicles."""
    tops = {rest[0] for rest in rests if rest}
    exact = {top: split for top in tops if (split := split_name(top))}
    loose = {top: split for top in tops if (split := split_in(top))}
    # `seg_train` and `seg_test` are splits even beside `seg_pred`; `train_station` and `test_tube` are not.
    alike = len({tuple(word for word in words(top) if not split_name(word)) for top in loose}) == 1
    if (alike or len(loose) == len(tops)) and len(set(loose.values())) > 1:
        return loose
    return exact if len(exact) == len(tops) or len(set(exact.values())) > 1 else {}


def _classes_hold_splits(rests: Collection[Names]) -> bool:
    """Whether the tree is `cat/train/`, `cat/test/`, `dog/train/`..."""
    seconds = {split_name(rest[1]) if len(rest) > 1 else None for rest in rests}
    return None not in seconds and len(seconds) > 1 and not _split_folders(rests)


def _wraps(name: str, top: str) -> bool:
    """Whether a split's lone folder is `train/images` or `train/train`, rather than its only class."""
    return name.lower() in IMAGE_FOLDERS or name == top or split_in(name) == (split_in(top) or "")
