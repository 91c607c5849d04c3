"""Pictures for what `prep.quality` finds: flags, shortcuts, the ids of masks, and captions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, position_in, whole
from prep.commands.report.page.model import Excerpt, Tile
from prep.commands.report.state import State
from prep.fields import PixelKind, kind_of, kinds
from prep.fields.tallies import named_ids
from prep.flags import FLAGS
from prep.quality.captions import Captions
from prep.quality.masks import MaskId
from prep.quality.shortcuts import Shortcut, Tell
from prep.stages.split.placing.matrices import class_matrix
from prep.workspace.schema import FLAG_BITS

MOST_FLAGGED = 96
"""Shared among the flags."""
MOST_IDS = 24
_MOST_TELLS, _IMAGES_A_TELL = 4, 4
_MOST_SHARED, _CAPTIONED = 6, 8


@dataclass(frozen=True)
class Flag:
    name: str
    images: Excerpt[Tile]
    by_split: list[int]


@dataclass(frozen=True)
class Giveaway:
    """A class that a trait gives away, beside images of other classes. Each is beside its own trait."""

    tell: Tell
    inside: list[tuple[Tile, str | None]]
    outside: list[tuple[Tile, str | None]]


@dataclass(frozen=True)
class ShownId:
    counts: MaskId
    is_lacking: bool
    """Whether a split that has masks has none with it."""
    colour: str
    example: Tile


@dataclass(frozen=True)
class ShownCaptions:
    counts: Captions
    empty: Excerpt[Tile]
    repeated: Excerpt[Tile]
    shared: list[tuple[str, Excerpt[Tile]]]


@dataclass(frozen=True)
class Quality:
    flagged: int
    flags: list[Flag]
    shortcuts: dict[str, Excerpt[Giveaway]]
    """By trait."""
    mask_ids: Excerpt[ShownId]
    mask_pixels: dict[str, int]
    """By split."""
    captions: ShownCaptions | None


def quality(state: State) -> Quality:
    """Of the kept images."""
    found, bits = state.examined, np.asarray(state.rows[FLAG_BITS].fill_null(0), np.int16) * state.kept
    ids = found.mask_ids
    pixels = {split: sum(one.pixels[split] for one in ids) for split in (ids[0].pixels if ids else ())}
    pixels = {split: count for split, count in pixels.items() if count}
    return Quality(
        flagged=int(np.count_nonzero(bits)),
        flags=list(_flags(state, bits)),
        shortcuts={one.trait: _giveaways(state, one) for one in found.shortcuts},
        mask_ids=Excerpt(list(_mask_ids(state, ids, list(pixels))), len(ids)),
        mask_pixels=pixels,
        captions=_captions(state, found.captions) if found.captions else None,
    )


def _flags(state: State, bits: Ints) -> Iterator[Flag]:
    flagged = {name: rows for bit, name in enumerate(FLAGS) if len(rows := np.flatnonzero(bits >> bit & 1))}
    for name, rows in flagged.items():
        by_split = np.bincount(state.parts.of_rows[rows], minlength=len(state.parts.sizes)).tolist()
        yield Flag(name, state.sample(rows, MOST_FLAGGED // max(len(flagged), 3) // 8 * 8), by_split)


def _giveaways(state: State, shortcut: Shortcut) -> Excerpt[Giveaway]:
    column = {"format": "original_format", "colour mode": "original_mode"}.get(shortcut.trait)
    matrix, names = class_matrix(kind_of(state.schema.label).strata(state.rows))
    labelled = state.kept & (np.diff(matrix.indptr) > 0)

    def noted(among: Mask) -> list[tuple[Tile, str | None]]:
        rows = state.some(np.flatnonzero(among), _IMAGES_A_TELL)
        notes = (
            state.rows[column][row].as_py() if column in state.rows.column_names else None for row in rows
        )
        return list(zip(state.tiles(rows), notes, strict=True))

    shown = []
    for tell in shortcut.classes[:_MOST_TELLS]:
        inside = matrix @ np.array([name == tell.name for name in names]) > 0
        shown.append(Giveaway(tell, noted(labelled & inside), noted(labelled & ~inside)))
    return Excerpt(shown, len(shortcut.classes))


def _mask_ids(state: State, counted: Sequence[MaskId], splits: Sequence[str]) -> Iterator[ShownId]:
    """The rarest, in the order of their ids, each with the image that has most of it."""
    rarest = {one.id for one in sorted(counted, key=lambda one: sum(one.images.values()))[:MOST_IDS]}
    for field in kinds(state.schema):
        if not (isinstance(field, PixelKind) and field.tally_column in state.rows.column_names):
            continue
        tallies = whole(state.rows[field.tally_column].filter(state.kept))
        if (named := named_ids(tallies)) is None:
            continue
        codes, names = named
        owners = np.flatnonzero(state.kept)[pc.list_parent_indices(tallies).to_numpy()]
        pixels = tallies.flatten().field("pixels").to_numpy()
        for one in (one for one in counted if one.id in rarest):
            own = np.flatnonzero(codes == names.index(one.id))
            (example,) = state.tiles([owners[own[pixels[own].argmax()]]])
            yield ShownId(one, not all(map(one.images.get, splits)), field.colour(one.id), example)


def _captions(state: State, counts: Captions) -> ShownCaptions:
    commonest = counts.commonest[:_MOST_SHARED]
    lists = [
        counts.empty_paths[:_CAPTIONED],
        counts.repeated_paths[:_CAPTIONED],
        *(c.paths for c in commonest),
    ]
    paths = pa.array([path for own in lists for path in own], pa.string())
    tiles = iter(state.tiles(position_in(paths, state.rows["path"])))
    empty, repeated, *shared = ([next(tiles) for _ in own] for own in lists)
    return ShownCaptions(
        counts,
        Excerpt(empty, counts.empty),
        Excerpt(repeated, counts.repeated),
        [(one.text, Excerpt(own, one.images)) for one, own in zip(commonest, shared, strict=True)],
    )
