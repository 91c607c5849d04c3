"""A measurement: a float, or NaN. A batch is a float32 tensor."""

from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray

from loaders.fields.base import Label
from loaders.fields.columns import Column, Room, stack_samples
from loaders.order.hashing import Integers
from loaders.read.records import Record
from loaders.read.stored import StoredRecord, StoredSplit


class Number(Label):
    is_given = True

    def value(self, record: Record) -> float:
        stored = cast(StoredRecord, record)
        return float(stored.split.reader.index[self.in_index].item(stored.row))

    def column(self, room: Room) -> Column:
        return Column(_stacked)

    def of_class(self, number: int) -> Any:
        raise self._no_classes()

    def missing(self, stored: StoredSplit, indices: Integers | slice = slice(None)) -> NDArray[np.bool_]:
        return np.asarray(np.isnan(stored.values(self.in_index, indices)))

    def memberships(self, stored: StoredSplit) -> tuple[Integers, Integers]:
        raise self._no_classes()

    def targets(self, stored: StoredSplit) -> list[float]:
        return list(stored.values(self.in_index).tolist())

    def _no_classes(self) -> ValueError:
        return ValueError(
            f"Sampling by class needs classes, and the {self.name} is a number: make weights for the samples "
            "from dataset.targets."
        )


def _stacked(values: list[Any]) -> Any:
    """torch would make float64 of them. A `target_transform` may have made anything."""
    if all(isinstance(value, float) for value in values):
        return torch.from_numpy(np.array(values, np.float32))
    return stack_samples(tuple(values))
