"""Where a guessed layout may be wrong. Each rule yields questions, with the templates that would fit.

The rules look at distinct folders, and at files only through Arrow or once a folder has raised a doubt.
A new one is a function in one of these files, and its place in a list below.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

from prep.sources.layout.doubts import classes, masks, pairs, samples, splits
from prep.sources.layout.guess import Guess
from prep.sources.questions import Question

Rule = Callable[[Guess], Iterable[Question]]

_OF_SAMPLES: Sequence[Rule] = (
    samples.nested_copy,
    masks.unread_masks,
    pairs.same_names,
    samples.several_images_a_key,
)
_OF_SPLITS: Sequence[Rule] = (
    splits.splits_and_more,
    splits.strays,
    splits.splits_as_classes,
    splits.held_out_folders,
    splits.held_out_names,
)
_OF_CLASSES: Sequence[Rule] = (
    classes.kinds_as_classes,
    classes.numbered_as_classes,
    classes.frames_as_classes,
    classes.deep,
)


def doubts(guess: Guess) -> Iterator[Question]:
    """The most telling come first."""
    for rule in (*_OF_SAMPLES, *(() if guess.split else _OF_SPLITS), *_OF_CLASSES):
        yield from rule(guess)
