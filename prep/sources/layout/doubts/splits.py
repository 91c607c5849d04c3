"""Names that may hold images out, although the guess would train on them."""

import re
from collections import defaultdict
from collections.abc import Iterator

import pyarrow.compute as pc

from prep.options.templates import for_split, literal
from prep.sources.layout import FILLER_WORDS, NUMBERED_PIECE, held_out_as
from prep.sources.layout.guess import A_LABEL, A_SPLIT, Guess, templates_for
from prep.sources.questions import Answer, Question, layouts
from prep.splits import (
    ANY_SPELLING,
    EVERYDAY_WORDS,
    HELD_OUT,
    HINTS_OF_HOLDOUT,
    TEST,
    TRAIN,
    split_in,
    split_name,
    words,
)
from prep.wording import some

STRAYS = "beside the split folders"

_MOST_SPLIT_FOLDERS, _FEW_CLASSES = 5, 20
_MAY_HOLD_OUT = re.compile(r"(?i)test|val|dev|h[eo]ld")
_SPLIT_IN_A_NAME = rf"(?:^|[-_. /])(?P<split>{ANY_SPELLING})[-_. 0-9][^/]*$"


def splits_and_more(guess: Guess) -> Iterator[Question]:
    """`train_cats` beside `train_dogs` or `test_tube` says more than its split."""
    tops = guess.tops
    placed = {tops[folder] for folder, one in guess.meanings.items() if one.given_split} or set(tops.values())
    splits = {top: split_in(top) for top in placed}
    if None in splits.values():
        return
    says = defaultdict(set)
    for top, split in splits.items():
        if not NUMBERED_PIECE.fullmatch(re.sub(r"\d+", "#", top)):
            says[split].add(frozenset(w for w in words(top) if not split_name(w) and w not in FILLER_WORDS))
    kinds = [rest for own in says.values() for rest in own]
    are_unlike = len(says) > 1 and all(kinds) and not frozenset.intersection(*kinds)
    if not (are_unlike or any(len(own) > 1 for own in says.values())):
        return
    named = []
    for folder, top in tops.items():
        above, _, below = f"/{folder}/".partition(f"/{top}/")
        if shape := _split_and_label(top):
            named.append(for_split(None, f"{literal(above)}/{shape}/{'**/' if below else ''}*".lstrip("/")))
    answers = (
        [Answer(layouts(guess.fitting(named)), "If the rest of each name is the class")] if named else []
    )
    answers.append(Answer(layouts(guess.templates), "Otherwise, less any folder that holds no samples"))
    text = f"The folders {some(sorted(splits), 6)} name a split and something else; say what with --layout."
    paths = guess.paths_in({folder for folder in tops if tops[folder] in splits})
    yield Question("splits and more", "files", text, paths, answers)


def _split_and_label(name: str) -> str | None:
    if found := re.fullmatch(rf"{ANY_SPELLING}([-_ ]?).+", name):
        return A_SPLIT + found[1] + A_LABEL
    found = re.fullmatch(rf".+?([-_ ]?){ANY_SPELLING}", name)
    return A_LABEL + found[1] + A_SPLIT if found else None


def strays(guess: Guess) -> Iterator[Question]:
    strays = {folder for folder, meaning in guess.meanings.items() if not meaning.given_split}
    if not strays or len(strays) == len(guess.meanings):
        return
    tops = sorted({top for folder, top in guess.tops.items() if folder in strays})
    placed = {folder: meaning for folder, meaning in guess.meanings.items() if folder not in strays}
    answers = [Answer(layouts(templates_for(placed, guess.listing.shards)), "To leave it out")]
    if tops[0]:
        split = TEST if all(one.given_split != TEST for one in placed.values()) else "holdout"
        for name in (split, TRAIN):
            answers.append(Answer(layouts(_moved(guess, dict.fromkeys(tops, name))), f"To put it in {name}"))
    yield Question(
        f"{STRAYS}: {'/'.join(tops)}",
        "no split",
        f"Beside the split folders, {some(filter(None, tops)) or 'a loose image'} belongs to no split, and "
        "would reach train; place it with --layout, or leave it out with --exclude.",
        guess.paths_in(strays),
        answers,
    )


def splits_as_classes(guess: Guess) -> Iterator[Question]:
    """Among few folders, a `train` that holds classes or stands beside an `eval` is no class of vehicles."""
    tops = sorted(guess.labels)
    trains = [top for top in tops if split_in(top) == TRAIN]
    has_splits = any(meaning.given_split for meaning in guess.meanings.values())
    if has_splits or not trains or not 1 < len(tops) <= _MOST_SPLIT_FOLDERS:
        return
    rests = [meaning.folder.split("/") for meaning in guess.meanings.values()]
    inside = {top: {rest[1] for rest in rests if rest[1:] and rest[0] == top} for top in tops}
    train = max(trains, key=lambda top: split_name(top) is not None)
    others, is_exact = [top for top in tops if top != train], split_name(train) is not None
    held_out = any(
        HINTS_OF_HOLDOUT.intersection(words(top)) or (is_exact and split_in(top) in HELD_OUT)
        for top in others
    )
    shares_classes = any(inside[train] & inside[top] for top in others)
    alone_holds_classes = is_exact and len(inside[train]) > 1 and not any(inside[top] for top in others)
    if held_out or shares_classes or alone_holds_classes:
        splits = {top: split_in(top) or TEST for top in tops}
        yield Question(
            "splits as classes",
            "no split",
            f"The folders {some([train, *others], 5)} look like splits, but would be taken for classes; say "
            "which is which with --layout.",
            guess.paths_in(guess.meanings),
            [
                Answer(layouts(_moved(guess, splits)), "If they are splits"),
                Answer(layouts(guess.templates), "If they are classes"),
            ],
        )


def _moved(guess: Guess, splits: dict[str, str]) -> list[str]:
    """The templates if these top folders were these splits."""
    tops, meanings = guess.tops, {}
    for folder, meaning in guess.meanings.items():
        if split := splits.get(tops[folder]):
            rest = meaning.folder.partition("/")[2] if meaning.label == tops[folder] else meaning.folder
            meaning = meaning._replace(given_split=split, folder=rest)
        meanings[folder] = meaning
    templates = templates_for(meanings, guess.listing.shards)
    return sorted(templates, key=lambda template: "=" not in template)


def held_out_folders(guess: Guess) -> Iterator[Question]:
    """A `test` is no class, and no mere place in one. A `valid` may be, unless it holds the classes.

    So may `test_tube` among many classes, unless `tube` is one too.
    """
    labels, found = guess.labels, defaultdict(set)
    known = {tuple(words(label)) for label in labels}

    def split_of(name: str) -> str | None:
        rest = tuple(word for word in words(name) if not split_name(word))
        is_telling = len(labels) <= _FEW_CLASSES or rest in known
        return held_out_as(name) or (split if is_telling and (split := split_in(name)) in HELD_OUT else None)

    names = {name for meaning in guess.meanings.values() for name in meaning.folder.split("/")}
    says = {name: split_of(name) for name in names if _MAY_HOLD_OUT.search(name)}
    for folder, meaning in guess.meanings.items() if any(says.values()) else ():
        steps = meaning.folder.split("/") if meaning.given_split in (None, TRAIN) else []
        for name, below in zip(steps, [*steps[1:], None], strict=False):
            if says.get(name) and (below in labels or EVERYDAY_WORDS.isdisjoint(words(name))):
                found[name, meaning.given_split].add(folder)
    for (name, split), folders in found.items():
        held = {}
        for folder in folders:
            rest = [step for step in guess.meanings[folder].folder.split("/") if step != name]
            held[folder] = guess.meanings[folder]._replace(given_split=says[name], folder="/".join(rest))
        apart = [*templates_for(held, guess.listing.shards), *guess.templates]
        yield Question(
            f"held out {name}",
            "train" if split else "no split",
            f"The folder {name} looks held out, but would reach train; say what it is with --layout, or "
            "leave it out with --exclude.",
            guess.paths_in(folders),
            [
                Answer(layouts(guess.fitting(apart)), "If it is held out"),
                Answer(layouts(guess.templates), "If it is like the other folders"),
            ],
        )


def held_out_names(guess: Guess) -> Iterator[Question]:
    """`train_1.jpg` beside `test_1.jpg`."""
    if any(meaning.given_split in HELD_OUT for meaning in guess.meanings.values()):
        return
    paths = guess.paths.filter(pc.match_substring_regex(guess.paths, "(?i)t(?:rain|est)|val|dev"))
    found = pc.extract_regex(paths, _SPLIT_IN_A_NAME)
    spelt = pc.struct_field(found.drop_null(), "split")
    splits = {text: split_name(text) for text in spelt.unique().to_pylist()}
    if len(spelt) > len(guess.images) / 2 and len(set(splits.values())) > 1:
        held_out = pc.is_in(spelt, pc.cast([text for text in splits if splits[text] != TRAIN], spelt.type))
        bare = [for_split(None, re.sub(r"^\w+=", "", one).replace(A_SPLIT, "*")) for one in guess.templates]
        named = (one[:-1] + end for end in (f"{A_SPLIT}*", f"*{A_SPLIT}*") for one in bare)
        yield Question(
            "splits in names",
            "train",
            f"The files are named for splits ({some(splits)}), but all could reach train; say so with "
            "--layout.",
            paths.filter(found.is_valid()).filter(held_out).to_pylist(),
            [
                Answer(layouts(guess.fitting(named)), "To keep those splits"),
                Answer(layouts(guess.templates), "To ignore them"),
            ],
            is_plain=True,
        )
