"""Folders that hold the same file names, and so may hold one scene each time."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from prep.options.targets import pair_name
from prep.sources.layout import folder_of
from prep.sources.layout.doubts.masks import shape_of
from prep.sources.layout.guess import Guess
from prep.sources.questions import Answer, Question, layouts
from prep.splits import split_in, split_name, words
from prep.wording import some

SAME_NAMES = "same names"

_INPUTS = frozenset(
    {"before", "blur", "blurred", "blurry", "degraded", "haze", "hazy", "im1", "image", "images", "img"}
    | {"img1", "input", "inputs", "left", "low", "lq", "lr", "noisy", "pre", "rgb", "source", "t1", "visible"}
)
_OUTPUTS = frozenset(
    {
        "after",
        "clean",
        "clear",
        "depth",
        "depths",
        "disparity",
        "gt",
        "high",
        "hq",
        "hr",
        "im2",
        "img2",
        "nir",
    }
    | {
        "infrared",
        "ir",
        "normals",
        "output",
        "outputs",
        "post",
        "reference",
        "right",
        "sharp",
        "t2",
        "target",
    }
    | {"targets", "thermal"}
)
_AROUND_THE_STEM = re.compile(r"(?sa)^.*/|\.\w+$")
_SIDE = re.compile(r"(?:.*[a-z_-])?[AB]")
_COUNTER = re.compile(
    r"(?i)(?:download|dsc|file|frame|im|images?|img|page|photo|pic|picture|sample|screenshot|slice|[a-z])?"
    r"[-_ ]?\(?(\d{1,9})\)?"
)
_FEWEST, _FEWEST_WITH_GAPS, _MOST_SIDES, _MOSTLY = 3, 8, 8, 0.9

_Sides = dict[str, dict[str, str]]
"""For each name at one level of the tree, its images' paths, by what is left without it and the suffix."""


def same_names(guess: Guess) -> Iterator[Question]:
    """`A/x.png` and `B/x.png`. But files that are just counted, as `cat/1.jpg` is, share names by chance."""
    stems = (hash(_AROUND_THE_STEM.sub("", image.path)) for image in guess.images)
    if np.count_nonzero(np.diff(np.sort(np.fromiter(stems, np.int64))) == 0) < _FEWEST:
        return
    trees = [folder.split("/") for folder in guess.meanings]
    for level in range(max(map(len, trees))):
        names = {_without_split(tree[level]) for tree in trees if tree[level:]} - {""}
        if 1 < len(names) <= _MOST_SIDES and len(sides := _alike(_sides(guess, level, names))) > 1:
            are_numbered = len({re.sub(r"\d+", "", name) for name in sides}) == 1  # as patients are
            first, second, *_ = sides.values()
            if _are_roles(sides) or not (are_numbered or _are_counted([*filter(second.get, first)])):
                yield from _questions(guess, sides)
                return


def _without_split(name: str) -> str:
    """`trainA` and `testA` are one side."""
    if not split_in(name):
        return name
    return "".join(word for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", name) if not split_name(word))


def _sides(guess: Guess, level: int, names: Collection[str]) -> _Sides:
    """The likeliest input comes first."""
    sides: _Sides = defaultdict(dict)
    places = {}
    for folder in guess.meanings:
        steps = folder.split("/")
        if steps[level:] and (side := _without_split(steps[level])) in names:
            steps[level] = split_in(steps[level]) or ""
            places[folder] = side, "/".join(steps)
    for image in guess.images:
        folder, _, name = image.path.rpartition("/")
        if place := places.get(folder):
            sides[place[0]][f"{place[1]}/{name.rpartition('.')[0] or name}"] = image.path
    order = sorted(sides, key=lambda name: (_INPUTS.isdisjoint(_words(name)), name))
    return {name: sides[name] for name in order}


def _alike(sides: _Sides) -> _Sides:
    """The first side that has twins, and those. Nearly all of a twin's files are in both."""
    for name, files in sides.items():
        alike = {name: files} | {
            other: theirs
            for other, theirs in sides.items()
            if len(files.keys() & theirs) >= max(_FEWEST, _MOSTLY * min(len(files), len(theirs)))
        }
        if len(alike) > 1:
            return alike
    return {}


def _words(name: str) -> set[str]:
    return {name.lower(), *words(name)}


def _are_roles(names: Collection[str]) -> bool:
    """As `lr` and `hr` are. One such word alone, as in `clean` and `dirty`, may be a class."""
    common = set.intersection(*map(_words, names))
    roles = [name for name in names if _SIDE.fullmatch(name) or _words(name) & (_INPUTS | _OUTPUTS) - common]
    return len(roles) > 1


def _are_counted(places: Collection[str]) -> bool:
    """Whether shared names are little but 1, 2, 3. The same gaps in two folders would be no chance."""
    folder = Counter(map(folder_of, places)).most_common(1)[0][0]
    found = [_COUNTER.fullmatch(place.rpartition("/")[2]) for place in places if folder_of(place) == folder]
    numbers = [int(one[1]) for one in found if one]
    if len(found) >= _FEWEST and 2 * len(numbers) <= len(found):
        return False
    in_a_row = len({number + 1 for number in numbers}.intersection(numbers)) + 1
    return len(numbers) < _FEWEST_WITH_GAPS or in_a_row >= _MOSTLY * len(numbers)


def _questions(guess: Guess, sides: _Sides) -> Iterator[Question]:
    first, *others = sides
    paths = {name: list(files.values()) for name, files in sides.items()}
    pairing = layouts([shape_of(paths[first])])
    pairing += [word for name in others for word in ("--pair", f"{pair_name(name)}={shape_of(paths[name])}")]
    question = Question(
        SAME_NAMES,
        "classes",
        f"The folders {some(sorted(sides), _MOST_SIDES)} hold the same file names, so each name may be one "
        "scene, whose images would be split apart; say what they are with --layout and --pair.",
        [path for own in paths.values() for path in own],
        [
            Answer(pairing, f"If each image of {first} has its pair in {some(others)}"),
            Answer(
                _by_name(guess.templates), "If each is a sample, and those of one name must stay in one split"
            ),
            Answer(layouts(guess.templates), "If the names mean nothing"),
        ],
    )
    yield question
    yield replace(question, about="groups")


def _by_name(templates: Sequence[str]) -> list[str]:
    return [*layouts(f"{one[:-1]}{{name}}.*" for one in templates), "--group-by", "name"]
