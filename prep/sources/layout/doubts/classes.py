"""Folders that the guess takes for classes, although they may be none."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from prep.graph import run_starts
from prep.sources.layout import IMAGE_FOLDERS, NUMBERED_PIECE, folder_of
from prep.sources.layout.guess import A_LABEL, ANY_FOLDERS, Guess, without_classes
from prep.sources.layout.masks import hashes_of
from prep.sources.questions import Answer, Question, layouts
from prep.splits import words
from prep.vocabulary import GROUP_NOUNS
from prep.wording import some

DEEP = "deep folders"

_MOSTLY, _SAMPLE = 0.75, 1000
_GROUP = re.compile(rf"(?i)(?:.*[^a-z])?(?:{GROUP_NOUNS})[-_ ]?(?:id)?[-_ ]?#.*|.*(?:#\.){{4}}.*")
_OPAQUE = re.compile(r"(?i)[0-9a-f-]{16,}")
_FRAME = re.compile(r"(?i)(?:frame|slice)[-_ ]?\d+\.\w+$")
_PICTURE_WORDS = frozenset({"image", "images", "img", "imgs", "rgb"})
_FEW_KINDS = 8


def kinds_as_classes(guess: Guess) -> Iterator[Question]:
    """`images` beside `depth` or `thumbnails`."""
    kinds = sorted(label for label in guess.labels if label.lower() in IMAGE_FOLDERS)
    worded = sorted(label for label in guess.labels if _PICTURE_WORDS.intersection(words(label)))
    is_telling = len(worded) < len(guess.labels) <= _FEW_KINDS  # unlike `cat_images` beside `dog_images`
    if kinds := kinds or (worded if is_telling else []):
        others = {folder for folder, meaning in guess.meanings.items() if meaning.label not in kinds}
        yield Question(
            "kinds as classes",
            "classes",
            f"The folders {some(sorted(guess.labels), 5)} would be the classes, although {kinds[0]} seems "
            "to hold the samples; say where they are with --layout.",
            guess.paths_of(kinds),
            [
                Answer(layouts(guess.without(others).templates), f"To take {kinds[0]} alone"),
                *for_classes(guess.templates, guess.labels)[::2],
            ],
        )


def numbered_as_classes(guess: Guess) -> Iterator[Question]:
    """`part_1`, `00000` and `patient7`; but `0` to `9`, or `class7`, are classes."""
    labels = guess.labels
    shapes = {label: re.sub(r"\d+", "#", label) for label in labels}
    groups = {label for label in labels if _GROUP.fullmatch(shapes[label]) or _OPAQUE.fullmatch(label)}
    pieces = {label for label in labels if NUMBERED_PIECE.fullmatch(shapes[label])}
    if all(re.fullmatch(r"\d{3,}", label) for label in labels) and any(not int(one) for one in labels):
        pieces = labels
    for numbered, kind in ((groups, "groups"), (pieces, "the parts of a download")):
        if len(numbered) > max(1, len(labels) / 2):
            yield Question(
                f"{kind} as classes",
                "classes",
                f"The folders {some(sorted(numbered))} look like {kind}, but would be the classes; say what "
                "they are with --layout.",
                guess.paths_of(numbered),
                [*_one_level_down(guess), *for_classes(guess.templates, labels)],
                are_groups=numbered is groups,
            )


def deep(guess: Guess) -> Iterator[Question]:
    """In `a/b/1.jpg`, either folder may be the class, and `b` may be a patient."""

    def is_deep(names: list[str]) -> bool:
        return any(name.lower() not in IMAGE_FOLDERS and name != names[0] for name in names[1:])

    deep = {folder for folder, meaning in guess.meanings.items() if is_deep(meaning.folder.split("/"))}
    paths = guess.paths_in(deep if len(deep) > 1 else ())
    if not paths or len(paths) <= _MOSTLY * len(guess.paths_of(guess.labels)):
        return
    below = "/**" * any(guess.meanings[folder].folder.count("/") > 1 for folder in deep)
    inner = [
        one.replace(f"{A_LABEL}/{ANY_FOLDERS}", f"{A_LABEL}/{{group}}{below}") for one in guess.templates
    ]
    grouped = [*layouts(guess.fitting([*inner, *guess.templates])), "--group-by", "group"]
    nothing, outer, classes = for_classes(guess.templates, guess.labels)
    question = Question(
        DEEP,
        "classes",
        "The images lie two or more folders deep, where a folder may be a class, a patient or nothing; say "
        "which with --layout.",
        paths,
        [
            Answer(grouped, f"{classes.meaning}, and each folder in them must stay in one split"),
            classes._replace(meaning=f"{classes.meaning}, and the folders in them mean nothing"),
            *_one_level_down(guess),
            outer._replace(meaning="If each outer folder must stay in one split, and is no class"),
            nothing._replace(meaning="If no folder means anything"),
        ],
    )
    yield question
    unlabelled = [word.replace(A_LABEL, "*") for word in grouped]
    yield replace(
        question,
        about="groups",
        text="The images lie two or more folders deep, where a folder may be a patient or a video that would "
        "leak between the splits; say what the folders are with --layout, or give --group-by.",
        answers=[Answer(unlabelled, "If each inner folder must stay in one split"), *question.answers[-2:]],
    )


def frames_as_classes(guess: Guess) -> Iterator[Question]:
    """Folders are videos or scans if their files are called frames, or have masks and numbers for names."""
    if len(guess.labels) < 2:
        return
    names = [
        posixpath.basename(image.path) for image in guess.images[:: max(1, len(guess.images) // _SAMPLE)]
    ]
    are_frames = sum(_FRAME.search(name) is not None for name in names) > _MOSTLY * len(names)
    are_frames &= all(re.search(r"\d", label) for label in guess.labels) or len(guess.labels) > _FEW_KINDS
    if not (are_frames or guess.has_masks):
        return
    folders = {folder for folder, meaning in guess.meanings.items() if meaning.label}
    labelled = (image.path for image in guess.images if folder_of(image.path) in folders)
    hashes = np.sort(hashes_of(map(posixpath.basename, labelled)))
    recur = 2 * np.count_nonzero(run_starts(hashes)) <= len(hashes)
    are_numbered = all(re.search(r"\d{3}", label) for label in guess.labels)
    if len(hashes) > len(guess.meanings) and (are_frames or recur or are_numbered):
        yield Question(
            "frames as classes",
            "classes",
            f"The folders {some(sorted(guess.labels))} look like videos or scans, but would be the classes; "
            "say what they are with --layout.",
            guess.paths_of(guess.labels),
            for_classes(guess.templates, guess.labels),
            are_groups=True,
        )


def for_classes(templates: Iterable[str], labels: Iterable[str]) -> list[Answer]:
    """The things that the folders which were taken for classes may be."""
    templates = list(templates)
    grouped = [*layouts(one.replace(A_LABEL, "{group}") for one in templates), "--group-by", "group"]
    return [
        Answer(layouts(map(without_classes, templates)), "If they mean nothing"),
        Answer(grouped, "If each is a group, such as a patient or a video, that must stay in one split"),
        Answer(layouts(templates), f"If {some(sorted(labels))} are the classes"),
    ]


def _one_level_down(guess: Guess) -> list[Answer]:
    """For each level below the first that has several names, the templates that make it the class."""
    rests = [one.folder.split("/") for one in guess.meanings.values() if "/" in one.folder]
    answers = []
    for level in range(1, min(map(len, rests), default=0)):
        if len(names := sorted({rest[level] for rest in rests})) > 1:
            below = f"/{ANY_FOLDERS}" if any(rest[level + 1 :] for rest in rests) else ""
            deep = f"{A_LABEL}/{ANY_FOLDERS}"
            inner, meaning = "*/" * (level - 1) + A_LABEL + below, f"If {some(names)} are the classes"
            answers.append(
                Answer(layouts(one.replace(deep, f"*/{inner}") for one in guess.templates), meaning)
            )
            if len(names) < len({(rest[0], rest[level]) for rest in rests}):
                grouped = layouts(one.replace(deep, f"{{group}}/{inner}") for one in guess.templates)
                meaning += ", and each outer folder must stay in one split"
                answers.append(Answer([*grouped, "--group-by", "group"], meaning))
    return answers
