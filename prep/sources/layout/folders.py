"""Guess a layout from the folders of a source: wrapping, splits and classes.

Folders are read from the top:

    pets/            one folder that holds everything only wraps it
      train/         split folders, if there are any
        images/      a lone folder with such a name only wraps its split
          cat/       the class
            indoor/  anything deeper is just a place

The rules look at distinct folders, never at files, so they cost nothing on a large source.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

from prep.sources.containers.container import Listing
from prep.sources.layout import IMAGE_FOLDERS, Layout, Meaning, Names, held_out_as
from prep.sources.stores.store import Entry
from prep.splits import EVERYDAY_WORDS, HELD_OUT, HINTS_OF_HOLDOUT, TRAIN, split_in, split_name, words
from prep.wording import some

_MOST_SPLIT_FOLDERS = 5


def guess_layout(
    listing: Listing, wanted: Sequence[Entry], split: str | None, classes: Collection[str]
) -> Layout:
    """The layout of the `wanted` images of a listing. `split` and `classes` are as in `read_folders`."""

    def read(images: Sequence[Entry]) -> dict[str, Meaning]:
        folders = {_folder(image.path) for image in images}
        return read_folders({one: _names(listing, one) for one in folders}, split=split, classes=classes)

    meanings = read(wanted)
    # Globs can clear away a folder that hides the layout, but they leave a last class its name.
    if len(wanted) < len(listing.images) and len({one.label for one in meanings.values()} - {None}) < 2:
        whole = read(listing.images)
        if not any((whole[folder].label or "").lower() in IMAGE_FOLDERS for folder in meanings):
            meanings = whole
    return lambda path: meanings[_folder(path)]


def read_folders(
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


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


def _names(listing: Listing, folder: str) -> Names:
    """The names that lead to a folder. A shard is no folder, though its name may give its split."""
    names = folder.split("/") if folder else []
    if shard := listing.shard_of(folder):
        at = shard.count("/")
        split = None if any(map(split_name, names[:at])) else split_in(names[at])
        names[at : at + 1] = [split] if split else []
    return tuple(names)


def _meaning(split: str | None, rest: Names, doubt: str | None = None) -> Meaning:
    return Meaning(split, rest[0] if rest else None, "/".join(rest), doubt)


def _doubt_of_classes(rests: Collection[Names], tops: list[str]) -> str | None:
    """Among few folders, a `train` that holds classes or stands beside an `eval` is no class of vehicles."""
    trains = [top for top in tops if split_in(top) == TRAIN]
    if not trains or not 1 < len(tops) <= _MOST_SPLIT_FOLDERS:
        return None
    inside = {top: {rest[1] for rest in rests if rest[1:] and rest[0] == top} for top in tops}
    train = max(trains, key=lambda top: split_name(top) is not None)
    others = [top for top in tops if top != train]
    is_exact = split_name(train) is not None
    held_out = any(
        HINTS_OF_HOLDOUT.intersection(words(top)) or (is_exact and split_in(top) in HELD_OUT)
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
        if held_out_as(top) and (top in holders or EVERYDAY_WORDS.isdisjoint(words(top)))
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
