"""One class an image: a list of one, which users see as a plain name."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.fields.class_list import ClassList
from prep.fields.kind import Column, Held
from prep.format.schema import in_index
from prep.wording import counted, some


class OneClass(ClassList):
    def listed(self, rows: pa.Table) -> dict[str, Column]:
        return {self.name: pc.binary_join(super().listed(rows)[self.name], "")}

    def in_words(self, rows: pa.Table) -> str | None:
        classes = self.field.classes
        return (
            None
            if self.name == "label"
            else f"one of {counted(len(classes), 'class', 'classes')}: {some(classes, 6)}"
        )

    def corrected(self, names: list[str] | None, said: list[str]) -> list[str]:
        if len(said) > 1:
            raise ValueError("an image here has one class")
        return said

    def described(self, rows: pa.Table) -> dict[str, Column]:
        return {self.name: self.listed(rows)[self.name].fill_null("")}

    def restored(self, held: Held) -> dict[str, Column]:
        ids = held.records[in_index(self.name)]
        return self._named(ids[ids >= 0], np.where(ids >= 0, 1, -1))
