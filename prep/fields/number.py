"""A measurement, such as an age or a steering angle. The split balances its quantiles as it does classes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask, as_mask, ranges_of
from prep.fields.kind import Column, Drawing, Held, Kind
from prep.format.schema import in_index
from prep.workspace.schema import column_of


class Number(Kind):
    """A null says that nobody has measured."""

    marks_places = False

    @property
    def noun(self) -> str:
        return self.name

    @property
    def columns(self) -> Sequence[str]:
        return [column_of(self.field)]

    def present(self, rows: pa.Table) -> Mask:
        return as_mask(self.stored(rows).is_valid())

    def of_included(self, rows: pa.Table, included: Column) -> dict[str, Column]:
        return {column_of(self.field): pc.if_else(included, self.stored(rows), None)}

    def listed(self, rows: pa.Table) -> dict[str, Column]:
        return {self.name: self.stored(rows)}

    def in_words(self, rows: pa.Table) -> str:
        low, high = pc.min_max(self.stored(rows)).as_py().values()
        return "a number" if low is None else f"a number, from {low:.10g} to {high:.10g}"

    def versions(self, rows: pa.Table) -> Column:
        return self.stored(rows)

    def strata(self, rows: pa.Table) -> Column:
        return ranges_of(self.stored(rows), self._prefix)

    def stored(self, rows: pa.Table) -> Column:
        return rows[column_of(self.field)]

    def described(self, rows: pa.Table) -> dict[str, Column]:
        return self.listed(rows)

    def restored(self, held: Held) -> dict[str, Column]:
        numbers = held.records[in_index(self.name)]
        return {column_of(self.field): pa.array(numbers, mask=np.isnan(numbers))}

    def in_order(self, names: Sequence[str]) -> list[int]:
        lows = [float(name.removeprefix(self._prefix).split()[0]) for name in names]
        return sorted(range(len(names)), key=lows.__getitem__)

    def drawing(self, row: Mapping[str, Any]) -> Drawing:
        value = row[column_of(self.field)]
        return Drawing(names=() if value is None else [f"{self._prefix}{value:.10g}"])

    @property
    def _prefix(self) -> str:
        return "" if self.name == "label" else f"{self.name} "
