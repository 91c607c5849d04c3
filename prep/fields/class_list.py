"""Any number of classes an image. The workspace holds their names, and the dataset their ids."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_ints, as_mask, numbered, whole
from prep.fields.kind import Column, Drawing, Held, Kind, LossTest
from prep.workspace.schema import column_of


class ClassList(Kind):
    """An empty list says that an image shows no class, and a null that nobody has said."""

    marks_places = False

    @property
    def noun(self) -> str:
        return "class" if self.name == "label" else self.name

    @property
    def columns(self) -> Sequence[str]:
        return [column_of(self.field)]

    def present(self, rows: pa.Table) -> Mask:
        return as_mask(rows[column_of(self.field)].is_valid())

    def loss_test(self, everything: pa.Table) -> LossTest:
        """Those that are left unlabelled, or had a class which is no more. Correcting a label is no loss."""
        is_unlabelled = super().loss_test(everything)
        remaining = pc.unique(pc.list_flatten(everything[column_of(self.field)]))

        def test(last: pa.Table, now: pa.Table) -> Mask:
            names, lost = self._names(last), is_unlabelled(last, now)
            vanished = ~as_mask(pc.is_in(pc.list_flatten(names), remaining))
            lost[pc.list_parent_indices(names).to_numpy()[vanished]] = True
            return lost

        return test

    def listed(self, rows: pa.Table) -> dict[str, Column]:
        return {self.name: rows[column_of(self.field)]}

    def class_names(self, rows: pa.Table) -> pa.Array:
        return self._names(rows)

    def with_class_names(self, rows: pa.Table, names: pa.Array) -> dict[str, Column]:
        """A row that had two classes which merge has that class once."""
        values, owners = names.flatten(), as_ints(pc.list_parent_indices(names)).astype(np.int64)
        firsts = np.sort(np.unique(owners << 32 | numbered(values)[0], return_index=True)[1])
        starts = pa.array(np.searchsorted(owners[firsts], np.arange(len(names) + 1)), pa.int32())
        lists = pa.ListArray.from_arrays(starts, values.take(firsts), mask=names.is_null())
        return {column_of(self.field): lists}

    def versions(self, rows: pa.Table) -> Column:
        lists = self._names(rows).to_pylist()
        return pa.array([None if names is None else repr(sorted(names)) for names in lists], pa.string())

    def strata(self, rows: pa.Table) -> Column:
        return self._names(rows)

    def stored(self, rows: pa.Table) -> Column:
        names = self._names(rows)
        ids = pc.index_in(names.values, pa.array(self.field.classes, pa.string()))
        return pa.ListArray.from_arrays(names.offsets, ids, mask=names.is_null())

    def described(self, rows: pa.Table) -> dict[str, Column]:
        return {self.name: self._names(rows).fill_null([])}

    def restored(self, held: Held) -> dict[str, Column]:
        counts, first = held.records[f"{self.name}_count"], int(held.records[f"{self.name}_start"][0])
        return self._named(held.ids[first : first + np.maximum(counts, 0).sum()], counts)

    def drawing(self, row: Mapping[str, Any]) -> Drawing:
        return Drawing(names=row[column_of(self.field)] or ())

    def _named(self, ids: Ints, counts: Ints) -> dict[str, Column]:
        """Its column, from all the rows' ids and how many each row has, which is -1 if nobody has said."""
        starts = pa.array(np.append(0, np.cumsum(np.maximum(counts, 0))), pa.int32())
        names = pa.array(self.field.classes, pa.string()).take(ids)
        return {column_of(self.field): pa.ListArray.from_arrays(starts, names, mask=pa.array(counts < 0))}

    def _names(self, rows: pa.Table) -> pa.Array:
        return whole(rows[column_of(self.field)])
