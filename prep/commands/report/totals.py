"""The sections that count: fates, original sizes, and reasons."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask, as_ints, as_mask, numbered
from prep.commands.report.page.model import Excerpt, Tile
from prep.commands.report.state import State
from prep.workspace.schema import DUPLICATE, FILTERED, KEPT, LEAK, REJECTED, UNCHOSEN

MOST_REASONS = 12
_IMAGES_A_REASON = 8
_COMMON_SIZES = 6


@dataclass(frozen=True)
class Fate:
    status: str
    split: str | None
    images: int

    @property
    def name(self) -> str:
        return self.split or self.status


@dataclass(frozen=True)
class Sizes:
    images: int
    bins: list[tuple[int, int, int]]
    """The least and the most pixels on the shorter side, and the images."""
    commonest: Excerpt[tuple[int, int, int]]
    """Width, height and images."""
    extremes: dict[str, Tile]
    small: int
    """Images that did not reach `--size`."""


@dataclass(frozen=True)
class Reason:
    text: str
    images: Excerpt[Tile]


@dataclass(frozen=True)
class Reasons:
    images: int
    reasons: Excerpt[Reason]


def fates(state: State) -> list[Fate]:
    """Every row is under exactly one."""
    names = (None, *state.split_names)
    kept = np.bincount(state.splits[state.kept] + 1, minlength=len(names)).tolist()
    found = [Fate(KEPT, split, count) for split, count in zip(names, kept, strict=True) if count]
    counts = {row["values"]: row["counts"] for row in pc.value_counts(state.rows["status"]).to_pylist()}
    return found + [Fate(name, None, counts.get(name, 0)) for name in (DUPLICATE, LEAK, REJECTED, FILTERED)]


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
    settings = state.settings["resize"]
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


def frozen_out(state: State) -> Reasons:
    """The newcomers that `--freeze` withheld. They have the status of a leak, but join no two splits."""
    reasons = state.own_column("split", "reason")
    is_withheld = as_mask(pc.equal(state.own_column("split", "status"), LEAK))
    return _by_reason(state, reasons, is_withheld & ~as_mask(pc.starts_with(reasons, "joins two splits")))


def warned(state: State) -> Reasons:
    """The kept images that resize had doubts about. Later stages' warnings are conflicts or leaks."""
    reasons = state.own_column("resize", "reason")
    return _by_reason(state, reasons, state.kept & as_mask(reasons.is_valid()))


def _by_reason(state: State, reasons: pa.ChunkedArray, chosen: Mask) -> Reasons:
    """The commonest reasons first."""
    rows = np.flatnonzero(chosen)
    # A conflict's reason ends in a path, which would make each a reason of its own.
    general = pc.replace_substring_regex(reasons.filter(chosen), r"(?s)(differ from its copy's): .*", r"\1")
    # A condition may name a patient, or tell which images have a value of a private column.
    general = pc.replace_substring_regex(general, f"(?s)({UNCHOSEN}--where) .*", r"\1")
    codes, texts = numbered(general)
    counts = np.bincount(codes, minlength=len(texts))
    # With few reasons there is room for more examples of each.
    each = max(_IMAGES_A_REASON, 3 * _IMAGES_A_REASON // max(len(texts), 1))
    shown = [
        Reason(texts[code].as_py(), Excerpt(state.tiles(rows[codes == code][:each]), int(counts[code])))
        for code in np.argsort(-counts, kind="stable")[:MOST_REASONS]
    ]
    return Reasons(len(rows), Excerpt(shown, len(texts)))
