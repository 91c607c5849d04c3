"""One class an image: a list of one, which users see as a plain name."""

import pyarrow as pa
import pyarrow.compute as pc

from prep.fields.class_list import ClassList
from prep.fields.kind import Column


class OneClass(ClassList):
    def listed(self, rows: pa.Table) -> dict[str, Column]:
        return {self.name: pc.binary_join(self._names(rows), "")}

    def described(self, rows: pa.Table) -> dict[str, Column]:
        return {self.name: self.listed(rows)[self.name].fill_null("")}
