"""One class an image: a list of one, which users see as a plain name."""

import pyarrow as pa
import pyarrow.compute as pc

from prep.fields.class_list import ClassList
from prep.fields.kind import Column
from prep.wording import counted, some


class OneClass(ClassList):
    def listed(self, rows: pa.Table) -> dict[str, Column]:
        return {self.name: pc.binary_join(self._names(rows), "")}

    def in_words(self, rows: pa.Table) -> str | None:
        classes = self.field.classes
        return (
            None
            if self.name == "label"
            else f"one of {counted(len(classes), 'class', 'classes')}: {some(classes, 6)}"
        )

    def described(self, rows: pa.Table) -> dict[str, Column]:
        return {self.name: self.listed(rows)[self.name].fill_null("")}
