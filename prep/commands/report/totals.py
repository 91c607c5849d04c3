"""The sections that count: fates, class balance, original sizes, and reasons."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_ints, as_mask, numbered
from prep.commands.report.page.model import Balance, ClassRow, Excerpt, Fate, Reason, Reasons, Sizes, Tile
from prep.commands.report.state import State
from prep.fields import Kind, annotations
from prep.fields.kind import Column
from prep.stages.split.placing.matrices import class_matrix, sum_rows
from prep.workspace.schema import DUPLICATE, FILTERED, KEPT, LEAK, REJECTED

MOST_CLASSES = 40
MOST_REASONS = 12
_IMAGES_A_REASON = 8
_COMMON_SIZES = 6
_EXAMPLES = 24


def fates(state: State) -> list[Fate]:
    """Every row is under exactly one."""
    names = (None, *state.split_names)
    kept = np.bincount(state.splits[state.kept] + 1, minlength=len(names)).tolist()
    found = [Fate(KEPT, split, count) for split, count in zip(names, kept, strict=True) if count]
    counts = {row["values"]: row["counts"] for row in pc.value_counts(state.rows["status"]).to_pylist()}
    return found + [Fate(name, None, counts.get(name, 0)) for name in (DUPLICATE, LEAK, REJECTED, FILTERED)]


def balance(state: State) -> Balance:
    """With too many classes to list, those that most splits lack come first, and then the most uneven."""
    present, parts = np.unique(state.splits[state.kept], return_inverse=True)
    part_of = np.full(len(state.kept), -1)
    part_of[state.kept] = parts
    field, lists = _counted_by(state)
    matrix, names = class_matrix(lists)
    matrix = matrix.tocoo().tocsr().sign()  # several boxes of a class count once
    bare = np.diff(matrix.indptr) == 0

    def tally(keys: Ints, count: int) -> Ints:
        """Classes by keys, with the unlabelled images as a last class."""
        unlabelled = np.bincount(keys[bare & (keys >= 0)], minlength=count)
        return np.vstack([sum_rows(matrix, keys, count).toarray().T, unlabelled]).astype(np.int64)

    folds = as_ints(state.rows["fold"])
    fold_count = (state.records["split"].settings["folds"] or 0) if "split" in state.records else 0
    counts, by_fold = tally(part_of, len(present)), tally(folds, fold_count)
    totals = counts[:-1].sum(axis=1)
    # A split with no labels at all is for prediction, and lacks nothing.
    lacking = (counts[:-1] == 0) & counts[:-1].any(axis=0)
    # A class that has an id but has lost every image stays in the list, to say so. An excluded one does not.
    spelt = pa.array(names, pa.string())
    order = np.array(field.in_order(names), np.int64)
    order = order[
        ((totals > 0) | as_mask(pc.is_in(spelt, pa.array(field.field.classes, pa.string()))))[order]
    ]
    if len(order) > MOST_CLASSES:
        expected = np.outer(totals, counts[:-1].sum(axis=0) / max(totals.sum(), 1))
        unevenness = ((counts[:-1] - expected) ** 2 / np.maximum(expected, 1e-9)).sum(axis=1)
        order = order[np.lexsort((totals[order], -unevenness[order].round(6), -lacking.sum(axis=1)[order]))]

    def row(name: str | None, number: int, gaps: list[bool]) -> ClassRow:
        per_fold = (int(by_fold[number].min()), int(by_fold[number].max())) if fold_count else None
        return ClassRow(name, counts[number].tolist(), gaps, per_fold)

    least, median, most = np.sort(totals[order])[[0, len(order) // 2, -1]] if len(order) else (0, 0, 0)
    return Balance(
        splits={
            state.split_names[split] if split >= 0 else KEPT: count
            for split, count in zip(present.tolist(), np.bincount(parts).tolist(), strict=True)
        },
        folds=np.bincount(folds[folds >= 0], minlength=fold_count).tolist(),
        classes=Excerpt([row(names[i], i, lacking[i].tolist()) for i in order[:MOST_CLASSES]], len(order)),
        unlabelled=row(None, -1, [False] * len(present)) if counts[-1].any() else None,
        lacking=int(lacking[order].any(axis=1).sum()),
        spread=(int(least), int(median), int(most)),
        multi_label=field.field.is_list,
        of_boxes=field.plural == "boxes",
        is_balanced=field.strata(state.rows) is not None,
        examples=_with_boxes(state),
        of_ranges=field.field.is_number,
        field=field.name,
    )


def _counted_by(state: State) -> tuple[Kind, Column]:
    """The field that has classes, with each row's. Those that the schema declares come first."""
    fields = sorted(
        annotations(state.schema),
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


def sizes(state: State) -> Sizes:
    """Of every original that was decoded, kept or not."""
    rows = np.flatnonzero(as_mask(state.rows["part"].is_valid()))
    width, height = (
        as_ints(state.rows[side])[rows].astype(np.int64) for side in ("original_width", "original_height")
    )
    shorter, longer = np.minimum(width, height), np.maximum(width, height)
    octaves = np.log2(shorter).astype(np.int64)
    bins = [(2**i, 2 ** (i + 1) - 1, count) for i, count in enumerate(np.bincount(octaves).tolist())]
    distinct, counts = np.unique(width << 32 | height, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_COMMON_SIZES]
    area, aspect = width * height, width / height
    extremes = {"smallest": area.argmin(), "largest": area.argmax()} if np.ptp(area) else {}
    if np.ptp(aspect):
        extremes |= {"widest": aspect.argmax(), "narrowest": aspect.argmin()}
    settings = state.records["resize"].settings
    fitted = {"longer": longer, "pad": longer, "area": np.sqrt(area)}.get(settings["fit"], shorter)
    return Sizes(
        images=len(rows),
        bins=bins[octaves.min() :],
        commonest=Excerpt(
            [(int(distinct[i] >> 32), int(distinct[i] & 0xFFFFFFFF), int(counts[i])) for i in commonest],
            len(distinct),
        ),
        extremes=dict(zip(extremes, state.tiles([rows[i] for i in extremes.values()]), strict=True)),
        small=int((fitted < settings["size"]).sum()),
    )


def left_out(state: State, status: str) -> Reasons:
    chosen = as_mask(pc.equal(state.rows["status"], status))
    return _by_reason(state, state.rows["reason"], chosen)


def warned(state: State) -> Reasons:
    """The kept images that resize had doubts about. Later stages' warnings are conflicts or leaks."""
    reasons = state.own_column("resize", "reason")
    return _by_reason(state, reasons, state.kept & as_mask(reasons.is_valid()))


def _by_reason(state: State, reasons: pa.ChunkedArray, chosen: Mask) -> Reasons:
    """The commonest reasons first."""
    rows = np.flatnonzero(chosen)
    # A conflict's reason ends in a path, which would make each a reason of its own.
    general = pc.replace_substring_regex(reasons.filter(chosen), r"(?s)(differ from its copy's): .*", r"\1")
    codes, texts = numbered(general)
    counts = np.bincount(codes, minlength=len(texts))
    # With few reasons there is room for more examples of each.
    each = max(_IMAGES_A_REASON, 3 * _IMAGES_A_REASON // max(len(texts), 1))
    shown = [
        Reason(texts[code].as_py(), Excerpt(state.tiles(rows[codes == code][:each]), int(counts[code])))
        for code in np.argsort(-counts, kind="stable")[:MOST_REASONS]
    ]
    return Reasons(len(rows), Excerpt(shown, len(texts)))
