"""What `prep review` suspects, the likeliest first. What a correction has settled is not asked again."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_ints, as_mask, position_in
from prep.commands.report.page.model import Excerpt, Pair, Tile
from prep.commands.report.state import State
from prep.graph import pair_keys, paired
from prep.stages.dedupe.verdicts.overrides import NOT_A_MATCH
from prep.workspace.review import OUTLIER, Review

MOST_SUGGESTIONS = 96
MOST_PAIRS = 48
MOST_OUTLIERS = 32


@dataclass(frozen=True)
class Suggestion:
    image: Tile
    label: str
    suggested: str
    confidence: float


@dataclass(frozen=True)
class Suspects:
    is_outdated: bool
    labels: Excerpt[Suggestion]
    nearest: Excerpt[Pair]
    """Held-out images, each with the most similar one in train."""
    usual_similarity: float | None
    """The median."""
    outliers: Excerpt[Tile]


def suspects(state: State, review: Review) -> Suspects:
    found = review.rows
    outliers = _highest(found["oddness"], as_mask(found[OUTLIER]), MOST_OUTLIERS)
    return Suspects(
        is_outdated=review.is_outdated,
        labels=_labels(state, found),
        nearest=_nearest(state, found),
        usual_similarity=pc.approximate_median(found["similarity"]).as_py(),
        outliers=Excerpt(state.tiles(outliers.shown), outliers.total),
    )


def _labels(state: State, found: pa.Table) -> Excerpt[Suggestion]:
    rows = _highest(found["confidence"], as_mask(found["suggested_label"].is_valid()), MOST_SUGGESTIONS)
    shown = [
        Suggestion(
            tile, tile.labels[0], found["suggested_label"][row].as_py(), found["confidence"][row].as_py()
        )
        for row, tile in zip(rows.shown, state.tiles(rows.shown), strict=True)
    ]
    return Excerpt(shown, rows.total)


def _nearest(state: State, found: pa.Table) -> Excerpt[Pair]:
    others, apart = as_ints(found["nearest_row"]), state.said(NOT_A_MATCH)
    wanted = others >= 0
    if len(apart):
        settled = pair_keys(
            paired(*(position_in(apart[end], state.rows["path"]) for end in ("path", "other")))
        )
        wanted[wanted] = ~np.isin(pair_keys(paired(np.flatnonzero(wanted), others[wanted])), settled)
    rows = _highest(found["similarity"], wanted, MOST_PAIRS)
    ours, theirs = state.tiles(rows.shown), state.tiles(others[list(rows.shown)])
    scores = (found["similarity"][row].as_py() for row in rows.shown)
    return Excerpt(list(map(Pair, ours, theirs, scores)), rows.total)


def _highest(values: pa.ChunkedArray, among: Mask, most: int) -> Excerpt[int]:
    rows: Ints = np.flatnonzero(among)
    order = np.argsort(-values.filter(among).to_numpy(), kind="stable")
    return Excerpt(rows[order[:most]].tolist(), len(rows))
