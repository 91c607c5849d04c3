"""Contact sheets: for each class, a few of its images in each split, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prep.columns import Ints, Mask
from prep.commands.report.classes import MOST_CLASSES, Classes
from prep.commands.report.page.model import Excerpt, Tile
from prep.commands.report.state import State
from prep.fields import places

MOST_THUMBNAILS = 480
_ACROSS = 12
_MOST_LINES = 4


@dataclass(frozen=True)
class Sheet:
    name: str | None
    """None for the images without a class."""
    splits: list[Excerpt[Tile]]


@dataclass(frozen=True)
class Sheets:
    across: dict[str, int]
    """By split, the images in a line."""
    classes: Excerpt[Sheet]
    is_chosen: bool
    """Whether `--where` has left images out."""


def sheets(state: State, classes: Classes, chosen: Mask | None) -> Sheets:
    """In the order of the table of classes. The fewer they are, the more lines each gets."""
    wanted = state.kept if chosen is None else state.kept & chosen
    by_class = classes.matrix.tocsc()
    sizes = np.bincount(classes.matrix[wanted].indices, minlength=len(classes.names))
    order = classes.order[sizes[classes.order] > 0]
    bare = np.flatnonzero(wanted & (np.diff(classes.matrix.indptr) == 0))
    across = _across(list(state.parts.sizes.values()))
    lines = max(1, MOST_THUMBNAILS // (max(sum(across), 1) * len(places(state.schema))))
    members: list[tuple[str | None, Ints]] = [
        (classes.names[i], by_class.indices[by_class.indptr[i] : by_class.indptr[i + 1]])
        for i in order[: min(MOST_CLASSES, lines - bool(len(bare)))]
    ]
    members += [(None, bare)] * bool(len(bare))
    lines = min(_MOST_LINES, lines // max(len(members), 1))

    def sheet(name: str | None, rows: Ints) -> Sheet:
        parts = np.where(wanted[rows], state.parts.of_rows[rows], -1)
        return Sheet(name, [state.sample(rows[parts == i], lines * most) for i, most in enumerate(across)])

    return Sheets(
        across=dict(zip(state.parts.sizes, across, strict=True)),
        classes=Excerpt([sheet(*own) for own in members], len(order) + bool(len(bare))),
        is_chosen=chosen is not None,
    )


def _across(sizes: Sequence[int]) -> list[int]:
    """The largest split gets about twice the room of each other one."""
    across = [max(1, _ACROSS // (len(sizes) + 1))] * len(sizes)
    if sizes:
        across[int(np.argmax(sizes))] += max(0, _ACROSS - sum(across))
    return across
