"""Every image that joins two splits, beside one on the other side, by what became of it.

Where a stage acted, its reason names the other image. Where none did (an audit, a workspace not yet split),
the overlap is measured as `prep audit` measures it. A shared id is never shown: it may be a person's name.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prep.columns import Ints, Mask, as_ints, as_mask, look_up, numbered, position_in
from prep.commands.contamination import contaminators
from prep.commands.report.page.model import Excerpt, Pair, Tile
from prep.commands.report.state import State
from prep.graph import leaders
from prep.options.split import NO_GROUPS
from prep.stages.split.model import VAL, Settings
from prep.stages.split.rows import given_splits, read_samples

MOST_PAIRS = 24
"""For each outcome, shared among its causes."""
_LEAST_PAIRS = 3

_JOINS = (
    r"(?s)^joins two splits(?:: (?P<cause>it shares its .*? id with|it is a copy or variant of"
    r"|its group is joined to) (?P<other>.*) in (?:fold \d+|\w+))?$"
)
_AGAINST = r"(?s)^matches an image of --against: (?P<other>.*)"

LeakOutcome = Literal["open", "kept", "withheld", "dropped", "against", "against kept"]
Causes = dict[str, tuple[Ints, Ints]]
"""By cause: rows, and for each a row on the other side, or -1."""


@dataclass(frozen=True)
class Leaks:
    """The leaks with one outcome. An image may be under several causes."""

    outcome: LeakOutcome
    images: int
    causes: dict[str, Excerpt[Pair]]
    by_split: dict[str, tuple[int, int]]
    """For leaks that are only reported: the contaminated images of each split, and all of its images."""


def leaks(state: State) -> list[Leaks]:
    """Those that are still in the data come first."""
    finders = [_in_dataset] if state.is_dataset else [_measured, _met_by_split, _dropped, _against]
    return [group for finder in finders for group in finder(state) if group.images]


def _in_dataset(state: State) -> Iterator[Leaks]:
    """It has only its groups to go by: these are the images whose group reaches into an earlier split."""
    groups = numbered(state.rows["group"])[0]
    others = leaders(groups, state.splits)
    rows = np.flatnonzero(state.splits[others] != state.splits)
    yield Leaks("kept", len(rows), _examples(state, {"shared group": (rows, others[rows])}), {})


def _measured(state: State) -> Iterator[Leaks]:
    if (state.given < VAL).all():
        return
    if "split" in state.settings and not _may_be_unmended(state):
        return
    grouping, held_out = state.grouping or Settings(group_by=(NO_GROUPS,)), range(VAL, len(state.split_names))
    samples = read_samples(
        state.rows, state.schema, Settings.of_groups(grouping, state.split_names), warn=False
    )
    found = [contaminators(samples, state.pictures, state.splits, split) for split in held_out]
    # Each split's findings are -1 outside it, so the largest is the one that applies.
    others = {cause: np.max([own[cause] for own in found], axis=0) for cause in found[0]}
    contaminated = np.any([other >= 0 for other in others.values()], axis=0)
    hits = {cause: np.flatnonzero(other >= 0) for cause, other in others.items()}
    by_split = {
        state.split_names[split]: (int((contaminated & inside).sum()), int(inside.sum()))
        for split in held_out
        if (inside := state.splits == split).any()
    }
    causes = {cause: (rows, others[cause][rows]) for cause, rows in hits.items()}
    yield Leaks("open", int(contaminated.sum()), _examples(state, causes), by_split)


def _may_be_unmended(state: State) -> bool:
    """A split that release 0.2.0 stored leaves the overlaps with a test split for prediction in the data."""
    active = as_mask(state.rows["group"].is_valid())
    _, prediction = given_splits(state.rows, state.schema, active, Settings(splits=state.split_names))
    return bool(prediction.any()) and state.settings["split"]["on_leak"] != "keep"


def _met_by_split(state: State) -> Iterator[Leaks]:
    rows, found = _with_reason(state.own_column("split", "reason"), _JOINS)
    others = position_in(pc.struct_field(found, "other"), state.rows["path"])
    codes, relations = numbered(pc.struct_field(found, "cause"))
    is_copy = (state.pictures[rows] >= 0) & (state.pictures[rows] == look_up(state.pictures, others))
    masks: dict[str, Mask] = {"copy": is_copy, "variant": np.zeros_like(is_copy)}
    for code, relation in enumerate(relations.to_pylist()):
        cause = "variant" if relation.startswith("it is") else "chain"
        if relation.startswith("it shares"):
            cause = "shared " + relation.removeprefix("it shares its ").removesuffix(" id with")
        masks[cause] = masks.get(cause, False) | ((codes == code) & ~is_copy)
    outcomes: dict[LeakOutcome, Mask] = {"kept": state.kept[rows], "withheld": ~state.kept[rows]}
    for outcome, among in outcomes.items():
        causes = {cause: (rows[mask & among], others[mask & among]) for cause, mask in masks.items()}
        yield Leaks(outcome, int(among.sum()), _examples(state, causes), {})


def _dropped(state: State) -> Iterator[Leaks]:
    """Dedupe mends a leak in passing when it drops an image for one in another given split."""
    rows = np.flatnonzero((state.keepers >= 0) & (state.given != state.given[state.keepers]))
    keepers = state.keepers[rows]
    same = state.pictures[rows] == state.pictures[keepers]
    same &= state.pictures[rows] >= 0
    causes = {"copy": (rows[same], keepers[same]), "variant": (rows[~same], keepers[~same])}
    yield Leaks("dropped", len(rows), _examples(state, causes), {})


def _against(state: State) -> Iterator[Leaks]:
    rows, found = _with_reason(state.own_column("dedupe", "reason"), _AGAINST)
    outcomes: dict[LeakOutcome, Mask] = {"against kept": state.kept[rows], "against": ~state.kept[rows]}
    for outcome, among in outcomes.items():
        hits = np.flatnonzero(among)
        pairs = [
            Pair(tile, Tile(found[hit]["other"].as_py(), "against"), None)
            for hit, tile in zip(hits[:MOST_PAIRS], state.tiles(rows[hits[:MOST_PAIRS]]), strict=True)
        ]
        yield Leaks(outcome, len(hits), {"match": Excerpt(pairs, len(hits))}, {})


def _with_reason(reasons: pa.ChunkedArray, pattern: str) -> tuple[Ints, pa.ChunkedArray]:
    found = pc.extract_regex(reasons, pattern)
    rows = np.flatnonzero(as_mask(found.is_valid()))
    return rows, found.drop_null()


def _examples(state: State, causes: Causes) -> dict[str, Excerpt[Pair]]:
    causes = {cause: found for cause, found in causes.items() if len(found[0])}
    each = max(MOST_PAIRS // max(len(causes), 1), _LEAST_PAIRS)
    return {cause: _side_by_side(state, cause, *found, each) for cause, found in causes.items()}


def _side_by_side(state: State, cause: str, rows: Ints, others: Ints, most: int) -> Excerpt[Pair]:
    """The closest matches first, and no image on the other side twice while there are others to show."""
    scores = np.zeros(len(rows), np.float32)
    if cause == "variant":
        others, scores = _closest(state, rows, others)
    order = np.argsort(-scores, kind="stable")
    is_repeat = np.ones(len(order), np.bool_)
    is_repeat[np.unique(others[order], return_index=True)[1]] = False
    pairs = []
    for i in order[np.argsort(is_repeat, kind="stable")[:most]]:
        ours, *theirs = state.tiles([row for row in (rows[i], others[i]) if row >= 0])
        pairs.append(Pair(ours, theirs[0] if theirs else None, float(scores[i]) or None))
    return Excerpt(pairs, len(rows))


def _closest(state: State, rows: Ints, others: Ints) -> tuple[Ints, NDArray[np.float32]]:
    """Two ends of a long cluster may look unrelated, so prefer a direct match in the place of `others`."""
    pairs, size = state.pairs, len(state.kept)
    places = np.where(
        state.kept, state.splits + len(state.split_names) * (as_ints(state.rows["fold"]) + 1), -1
    )
    wanted, best, scores = np.full(size, -1), np.full(size, -1), np.zeros(size, np.float32)
    wanted[rows], best[rows] = look_up(places, others), others
    a, b, score = np.append(pairs.a, pairs.b), np.append(pairs.b, pairs.a), np.tile(pairs.score, 2)
    direct = np.flatnonzero((a >= 0) & (b >= 0) & (wanted[a] >= 0) & (wanted[a] == places[b]))
    direct = direct[np.argsort(-score[direct], kind="stable")]
    direct = direct[np.unique(a[direct], return_index=True)[1]]
    best[a[direct]], scores[a[direct]] = b[direct], score[direct]
    return best[rows], scores[rows]
