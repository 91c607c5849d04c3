"""Any classes a sample: a float32 multi-hot tensor, all -1 if it is unlabelled.

The index holds the start and the count of a sample's ids, in one array for the whole split.
"""

from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray

from loaders.fields.base import Label
from loaders.order.hashing import Integers
from loaders.order.orders import spread
from loaders.read.records import Record
from loaders.read.stored import StoredRecord, StoredSplit
from prep.format import UNLABELLED


class ClassList(Label):
    def value(self, record: Record) -> torch.Tensor:
        start, count = record.number(f"{self.name}_start"), record.number(f"{self.name}_count")
        target = np.full(len(self.classes), min(count, 0), np.float32)
        target[self.delivered(_ids(cast(StoredRecord, record).split)[start : start + max(count, 0)])] = 1
        return torch.from_numpy(target)

    def of_class(self, number: int) -> torch.Tensor:
        return torch.from_numpy((np.arange(len(self.classes)) == number).astype(np.float32))

    def missing(self, stored: StoredSplit, indices: Integers | slice = slice(None)) -> NDArray[np.bool_]:
        return np.equal(stored.column(f"{self.name}_count", indices), UNLABELLED)

    def memberships(self, stored: StoredSplit) -> tuple[Integers, Integers]:
        counts = stored.column(f"{self.name}_count").clip(0)
        samples, places = spread(stored.column(f"{self.name}_start"), counts)
        return samples, self.delivered(_ids(stored)[places])

    def targets(self, stored: StoredSplit) -> NDArray[np.float32]:
        rows = np.zeros((len(stored), len(self.classes)), np.float32)
        rows[self.memberships(stored)] = 1
        rows[self.missing(stored)] = UNLABELLED
        return rows


def _ids(stored: StoredSplit) -> NDArray[np.int32]:
    return cast(NDArray[np.int32], stored.reader.label_ids)
