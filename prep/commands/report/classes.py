"""Classes by split and by fold."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from prep.columns import Ints, Mask, as_ints, as_mask
from prep.commands.report.page.model import Excerpt, Tile
from prep.commands.report.state import State
from prep.fields import Kind, PixelKind, annotations
from prep.fields.kind import Column
from prep.stages.split.placing.matrices import class_matrix
from prep.stages.split.placing.sums import sum_by_part

MOST_CLASSES = 40
_EXAMPLES = 24


@dataclass(frozen=True)
class Classes:
    """Those of the field that the page counts by."""

    field: Kind
    names: list[str]
    matrix: csr_array
    """Rows by classes."""
    counts: Ints
    """Classes by `State.parts`, with the unlabelled images as a last class."""
    order: Ints
    """The classes to list. With too many, those that most splits lack come first, then the most uneven."""

    @property
    def lacking(self) -> Mask:
        return _lacking(self.counts[:-1])


@dataclass(frozen=True)
class ClassRow:
    name: str | None
    """None for the unlabelled images."""
    counts: list[int]
    """By split."""
    lacking: list[bool]
    """The splits that have labels, but not this one."""
    by_fold: list[int]


@dataclass(frozen=True)
class Balance:
    splits: dict[str, int]
    folds: list[int]
    classes: Excerpt[ClassRow]
    unlabelled: ClassRow | None
    lacking: int
    """Classes that some split lacks."""
    spread: tuple[int, int, int]
    """Images in the smallest, the median and the largest class."""
    multi_label: bool
    of_ranges: bool
    """Whether the classes are ranges of a number."""
    field: str
    of_boxes: bool
    """Whether the classes are those of objects, for want of labels."""
    is_balanced: bool
    """Whether split goes by them."""
    examples: list[Tile]
    """Of images with objects."""


def read_classes(state: State) -> Classes:
    field, lists = _counted_by(state)
    matrix, names = class_matrix(lists)
    matrix = matrix.astype(np.bool_).tocoo().tocsr()  # several boxes of a class count once
    counts = _tally(matrix, state.parts.of_rows, len(state.parts.sizes))
    totals = counts[:-1].sum(axis=1)
    # A class that has an id but has lost every image stays in the list, to say so. An excluded one does not.
    has_id = as_mask(pc.is_in(pa.array(names, pa.string()), pa.array(field.field.classes, pa.string())))
    order = np.array(field.in_order(names), np.int64)
    order = order[((totals > 0) | has_id)[order]]
    if len(order) > MOST_CLASSES:
        expected = np.outer(totals, counts[:-1].sum(axis=0) / max(totals.sum(), 1))
        unevenness = ((counts[:-1] - expected) ** 2 / np.maximum(expected, 1e-9)).sum(axis=1)
        gaps = _lacking(counts[:-1]).sum(axis=1)
        order = order[np.lexsort((totals[order], -unevenness[order].round(6), -gaps[order]))]
    return Classes(field, names, matrix, counts, order)


def balance(state: State, classes: Classes) -> Balance:
    field, counts, order, lacking = classes.field, classes.counts, classes.order, classes.lacking
    folds, fold_count = as_ints(state.rows["fold"]), state.settings.get("split", {}).get("folds") or 0
    by_fold = _tally(classes.matrix, folds, fold_count)

    def row(name: str | None, number: int, gaps: Mask) -> ClassRow:
        return ClassRow(name, counts[number].tolist(), gaps.tolist(), by_fold[number].tolist())

    totals = np.sort(counts[order].sum(axis=1))
    least, median, most = totals[[0, len(order) // 2, -1]] if len(order) else (0, 0, 0)
    return Balance(
        splits=state.parts.sizes,
        folds=np.bincount(folds[folds >= 0], minlength=fold_count).tolist(),
        classes=Excerpt([row(classes.names[i], i, lacking[i]) for i in order[:MOST_CLASSES]], len(order)),
        unlabelled=row(None, -1, np.zeros(counts.shape[1], np.bool_)) if counts[-1].any() else None,
        lacking=int(lacking[order].any(axis=1).sum()),
        spread=(int(least), int(median), int(most)),
        multi_label=field.field.is_list,
        of_boxes=field.plural == "boxes",
        is_balanced=field.strata(state.rows[:1]) is not None,
        examples=_with_boxes(state),
        of_ranges=field.field.is_number,
        field=field.name,
    )


def _lacking(counts: Ints) -> Mask:
    """A split with no labels at all is for prediction, and lacks nothing."""
    return np.asarray((counts == 0) & counts.any(axis=0))


def _tally(matrix: csr_array, keys: Ints, count: int) -> Ints:
    """Classes by keys, with the unlabelled images as a last class."""
    unlabelled = np.bincount(keys[(np.diff(matrix.indptr) == 0) & (keys >= 0)], minlength=count)
    return np.vstack([sum_by_part(matrix, keys, count).T, unlabelled]).astype(np.int64)


def _counted_by(state: State) -> tuple[Kind, Column]:
    """The field that has classes, with each row's. Those that the schema declares come first.

    The ids of masks have a section of their own.
    """
    fields = sorted(
        (field for field in annotations(state.schema) if not isinstance(field, PixelKind)),
        key=lambda field: (not (field.field.classes or field.field.is_number), not field.field.form),
    )
    return next((field, lists) for field in fields if (lists := field.classes(state.rows)) is not None)


def _with_boxes(state: State) -> list[Tile]:
    """A kept image for each class of objects, the rarest first, and then others from all over the dataset."""
    for field in annotations(state.schema):
        if field.plural == "boxes" and (lists := field.classes(state.rows)) is not None:
            kept = np.flatnonzero(state.kept)
            by_class = class_matrix(lists)[0][kept].tocsc()
            sizes, having = np.diff(by_class.indptr), np.unique(by_class.indices)
            firsts = by_class.indices[by_class.indptr[np.argsort(sizes, kind="stable")[(sizes == 0).sum() :]]]
            rows = dict.fromkeys(kept[[*firsts, *having[:: max(1, len(having) // _EXAMPLES)]]].tolist())
            return state.tiles(list(rows)[:_EXAMPLES])
    return []
