"""The splits that label tables give: by a `split` column, or by a name such as `test.csv`."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from prep.errors import PrepError
from prep.sources.annotations.tables.merging import Claims, agreed
from prep.sources.annotations.tables.pairing import SPLITS, Images, split_hint
from prep.sources.layout import held_out_as
from prep.splits import split_name
from prep.tables.arrays import Ints, Mask, encode
from prep.tables.table import TextTable

_WITHHELD = "leak"
_TRAIN = SPLITS.index("train")

log = logging.getLogger(__name__)


class Listed(NamedTuple):
    """A table, with each row's file and the split in its own cell."""

    table: TextTable
    files: Ints
    splits: Ints


def read_splits(table: TextTable, column: str | None) -> tuple[Ints, Mask]:
    """Each row's split, and the rows that `prep split` withheld."""
    if column is None:
        return np.zeros(len(table), np.int64), np.zeros(len(table), np.bool_)
    codes, cells = encode(table.column(column))
    for code, cell in enumerate(cells):
        if cell not in ("", _WITHHELD) and split_name(cell) is None:
            raise PrepError(
                f"{table.where(int(np.argmax(codes == code)))} has the split '{cell}'; write train, val "
                f"or test, or rename the column '{column}' if it means something else."
            )
    splits = np.array([SPLITS.index(split_name(cell)) for cell in cells], np.int64)
    return splits[codes], np.array([cell == _WITHHELD for cell in cells], np.bool_)[codes]


def given_splits(tables: Sequence[Listed], images: Images) -> pa.Array:
    """The split that the tables give each image, or null."""
    hints = [split_hint(one.table.path.name) for one in tables]
    all_by_name = not images.splits.any() and len(set(hints) - {0}) > 1
    reached = len(_images_in([one.files for one in tables]))
    claims = []
    for (table, files, own), hint in zip(tables, hints, strict=True):
        given = images.splits[files]
        if len(wrong := np.flatnonzero((files >= 0) & (own > 0) & (given > 0) & (own != given))):
            row = wrong[0]
            raise PrepError(
                f"{table.where(row)} puts '{images.paths[files[row]]}' in {SPLITS[own[row]]}, but "
                f"its folder puts it in {SPLITS[given[row]]} ({len(wrong):,} row(s) disagree); mend the "
                "rows, give the split's own folder as the source, or rename the column."
            )
        # Beside tables of other images, `val.csv` holds its own out, even from a folder called train.
        free = (files >= 0) & (own == 0) & (given <= _TRAIN)
        held_out = held_out_as(table.path.name.partition(".")[0]) and len(_images_in([files])) < reached
        if free.any() and held_out and not hint:
            raise PrepError(
                f"{table.path} looks held out, but its images would reach train; call it val.csv or "
                "test.csv, or give it a split column."
            )
        if free.any() and hint and (all_by_name or held_out):
            log.info("%s: its name puts its images in %s.", table.path, SPLITS[hint])
            own = np.where(free, hint, own)
        claims.append(Claims(table, files, pa.array(SPLITS).take(own)))
    return agreed(claims, images.paths, "splits", "list each image in one split")


def _images_in(files: Sequence[Ints]) -> Ints:
    return np.setdiff1d(np.concatenate(files), -1)
