"""What the folders of a source seem to mean: wrapping, splits and classes.

Folders are read from the top:

    pets/            one folder that holds everything only wraps it
      train/         split folders, if there are any
        images/      a lone folder with such a name only wraps its split
          cat/       the class
            indoor/  anything deeper is just a place

The rules look at distinct folders, never at files, so they cost nothing on a large source.
"""

from collections.abc import Collection, Iterable, Mapping

from prep.options.splits import SplitNames
from prep.sources.layout import IMAGE_FOLDERS, Meaning, Names
from prep.splits import split_in, split_name, words


def read_folders(
    folders: Mapping[str, Names],
    *,
    split: str | None = None,
    classes: Collection[str] = (),
    names: SplitNames | None = None,
) -> dict[str, Meaning]:
    """The meaning of each folder that holds images, given the names on the way to it.

    A source that is one `split` as a whole has no split folders, and `classes` are known not to be wrapping.
    """
    rests, names = dict(folders), names or SplitNames()
    while (wrapper := _lone_folder(rests.values())) and wrapper not in classes:
        below = (rest[1:] for rest in rests.values())
        if split is None and names.split(wrapper) and not _split_folders(below, names):
            break
        rests = {folder: rest[1:] for folder, rest in rests.items()}
    if split is None and _classes_hold_splits(rests.values(), names):
        rests = {folder: (rest[1], rest[0], *rest[2:]) for folder, rest in rests.items()}
    if split is not None or not (splits := _split_folders(rests.values(), names)):
        return {folder: _meaning(split, rest) for folder, rest in rests.items()}

    inside: dict[str, dict[str, Names]] = {}
    for folder, rest in rests.items():
        inside.setdefault(rest[0] if rest else "", {})[folder] = rest[1:]
    siblings = [{rest[0] for rest in inner.values() if rest} for inner in inside.values()]
    known_classes = set().union(*(own for own in siblings if len(own) > 1))
    meanings: dict[str, Meaning] = {}
    for top, inner in inside.items():
        while (lone := _lone_folder(inner.values())) and lone not in known_classes and _wraps(lone, top):
            inner = {folder: rest[1:] for folder, rest in inner.items()}
        meanings |= {folder: _meaning(splits.get(top), rest) for folder, rest in inner.items()}
    return meanings


def _meaning(split: str | None, rest: Names) -> Meaning:
    return Meaning(split, rest[0] if rest else None, "/".join(rest))


def _lone_folder(rests: Collection[Names]) -> str | None:
    """The one folder at this level, unless both it and the level hold images, as a lone class would."""
    tops = {rest[0] for rest in rests if rest}
    if len(tops) != 1:
        return None
    top = tops.pop()
    return None if () in rests and (top,) in rests else top


def _split_folders(rests: Iterable[Names], names: SplitNames) -> dict[str, str]:
    """The folders at this level that are splits. One `train` among other folders is a class of vehicles."""
    tops = {rest[0] for rest in rests if rest}
    exact = {top: split for top in tops if (split := names.split(top))}
    loose = {top: split for top in tops if (split := exact.get(top) or split_in(top))}
    # `seg_train` and `seg_test` are splits even beside `seg_pred`; `train_station` and `test_tube` are not.
    alike = len({tuple(word for word in words(top) if not split_name(word)) for top in loose}) == 1
    if (alike or len(loose) == len(tops)) and len(set(loose.values())) > 1:
        return loose
    return exact if len(exact) == len(tops) or len(set(exact.values())) > 1 else {}


def _classes_hold_splits(rests: Collection[Names], names: SplitNames) -> bool:
    """Whether the tree is `cat/train/`, `cat/test/`, `dog/train/`..."""
    seconds = set(map(names.split, {rest[1] if len(rest) > 1 else "" for rest in rests}))
    return None not in seconds and len(seconds) > 1 and not _split_folders(rests, names)


def _wraps(name: str, top: str) -> bool:
    """Whether a split's lone folder is `train/images` or `train/train`, rather than its only class."""
    return name.lower() in IMAGE_FOLDERS or name == top or split_in(name) == (split_in(top) or "")
