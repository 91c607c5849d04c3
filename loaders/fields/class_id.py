"""One class a sample: its id, or -1. A batch is an int64 tensor."""

import numpy as np
from numpy.typing import NDArray

from loaders.fields.base import Label
from loaders.order.hashing import Integers
from loaders.read.records import Record
from loaders.read.stored import StoredSplit
from prep.format import UNLABELLED


class ClassId(Label):
    def value(self, record: Record) -> int:
        number = record.number(self.in_index)
        return number if self.ids is None else self.ids[number]

    def of_class(self, number: int) -> int:
        return number

    def missing(self, stored: StoredSplit, indices: Integers | slice = slice(None)) -> NDArray[np.bool_]:
        return np.equal(stored.column(self.in_index, indices), UNLABELLED)

    def memberships(self, stored: StoredSplit) -> tuple[Integers, Integers]:
        ids = stored.column(self.in_index)
        samples = np.flatnonzero(ids != UNLABELLED)
        return samples, self.delivered(ids[samples])

    def targets(self, stored: StoredSplit) -> list[int]:
        return list(self.delivered(stored.column(self.in_index)).tolist())
