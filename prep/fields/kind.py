"""The questions that the stages ask of a field, with the answers that suit most kinds.

`rows` is always resize's table or a part of it, and a method works on its whole columns.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

import pyarrow as pa

from prep.columns import Ints, Mask
from prep.format.schema import Field
from prep.workspace.parts import Place

if TYPE_CHECKING:
    from prep.fields.tallies import Tallier
    from prep.format.index import Records
    from prep.images.frame import Follower
    from prep.options.resize import ResizeOptions

Column: TypeAlias = pa.Array | pa.ChunkedArray
LossTest: TypeAlias = Callable[[pa.Table, pa.Table], Mask]
"""Given some rows of the last run, and the same samples in this one: which have lost something."""


class Box(NamedTuple):
    """In fractions of the image's sides, from its top left corner."""

    name: str
    x: float
    y: float
    width: float
    height: float


class Drawing(NamedTuple):
    """What the report shows of one value, on its image and below it."""

    names: Sequence[str] = ()
    text: str | None = None
    boxes: Sequence[Box] = ()
    outlines: Sequence[Sequence[float]] = ()
    points: Sequence[Sequence[float]] = ()
    """These two are x, y and so on in the stored pixels."""


class Held(NamedTuple):
    """What a finished dataset holds of one field, for some of its samples."""

    records: "Records"
    ids: Ints
    """The split's class ids, which the records of a list slice."""
    members: Sequence[bytes]
    """Empty for a sample that has none, and for pixels."""


@dataclass(frozen=True)
class Kind(ABC):
    """One field of a dataset, behaving as its kind does."""

    field: Field

    is_target: ClassVar[bool] = True
    """Whether a model is scored on it, so that a test split without it can only be predicted."""
    marks_places: ClassVar[bool] = True
    """Whether it speaks of places in the image, rather than of the whole."""

    @property
    def name(self) -> str:
        return self.field.name

    @property
    @abstractmethod
    def noun(self) -> str:
        """As in "losing their mask"."""

    @property
    def plural(self) -> str:
        """As in "its masks differ from its copy's"."""
        return f"{self.name}s"

    # In the workspace

    @property
    @abstractmethod
    def columns(self) -> Sequence[str]:
        """Those of resize's table that hold it."""

    @abstractmethod
    def present(self, rows: pa.Table) -> Mask:
        """Which rows have a value."""

    def filled(self, rows: pa.Table) -> Mask:
        """Which rows have a value that says something."""
        return self.present(rows)

    def counts(self, rows: pa.Table) -> Ints:
        """How many things each row's value speaks of, for the summary."""
        return self.filled(rows).astype(int)

    def loss_test(self, everything: pa.Table) -> LossTest:
        """The test for having lost its value in a run whose rows are `everything`."""
        return lambda last, now: self.filled(last) & ~self.filled(now)

    def of_included(self, rows: pa.Table, included: Column) -> dict[str, Column]:
        """The columns that change so that the workspace keeps nothing private of an excluded image."""
        return {}

    def placed(self, rows: pa.Table, options: "ResizeOptions", spool: Path) -> dict[str, Column]:
        """The columns that change once the images are stored. `rows` also has their `orientation`.

        Long ones may be spilled to the folder `spool`.
        """
        return {}

    def listed(self, rows: pa.Table) -> dict[str, Column]:
        """Its columns of `prep list`."""
        return {}

    def in_words(self, rows: pa.Table) -> str | None:
        """What these rows hold, for a field that resize's summary does not otherwise speak of."""
        return None

    # For a field that has classes, which the user may change

    def class_names(self, rows: pa.Table) -> pa.Array:
        """For each row, a list of the names that it holds."""
        raise NotImplementedError

    def with_class_names(self, rows: pa.Table, names: pa.Array) -> dict[str, Column]:
        """The columns that change if the rows are to hold these instead."""
        raise NotImplementedError

    def corrected(self, names: list[str] | None, said: list[str]) -> list[str]:
        """One row's names once the user has `said` what it shows. A `ValueError` says why that cannot be."""
        return said

    # In dedupe and split

    def versions(self, rows: pa.Table) -> Column | None:
        """Values that are equal where copies agree, and null for none. None if copies cannot conflict.

        `rows` also has a `cluster`, and only values within one are compared.
        """
        return None

    @property
    def captions(self) -> Sequence[str]:
        """Those of its `columns` in which a keeper takes over the lines of the copies dropped for it."""
        return ()

    @property
    def tally_column(self) -> str:
        """Where dedupe's table holds what `PixelKind.tally` counted."""
        return f"tally:{self.name}"

    def strata(self, rows: pa.Table) -> Column | None:
        """For each row, the list of names that the split balances. None if the field has no say."""
        return None

    # In the dataset

    @abstractmethod
    def stored(self, rows: pa.Table) -> Column:
        """What the dataset holds of each row: a member's text, the checksum of a file, or a list of ids."""

    def restated(self, rows: pa.Table) -> dict[str, Column]:
        """What the dataset holds instead of another field's `stored`, where that repeats this one's ids."""
        return {}

    def described(self, rows: pa.Table) -> dict[str, Column]:
        """Its keys of `KEY.json`, with no nulls but for a missing number."""
        return {}

    @abstractmethod
    def restored(self, held: Held) -> dict[str, Column]:
        """Its `columns` again, from a finished dataset."""

    # In the report

    def classes(self, rows: pa.Table) -> Column | None:
        """For each row, the list of names that the report counts it under."""
        return self.strata(rows)

    def in_order(self, names: Sequence[str]) -> list[int]:
        """The positions of those names, in the order in which they are listed."""
        return sorted(range(len(names)), key=names.__getitem__)

    def drawing(self, row: Mapping[str, Any]) -> Drawing:
        return Drawing()


class PixelKind(Kind):
    """A kind whose value is a picture: a file of the source, which resize stores in a part."""

    @property
    def place(self) -> Place:
        return Place.of(self.name)

    @property
    def follower(self) -> "Follower | None":
        """What gives the file its image's geometry: a plain function, as it runs in resize's workers."""
        return None

    @property
    def converter(self) -> Callable[[bytes], bytes] | None:
        """What turns the workspace's file into the dataset's, if they differ. It runs in shard's workers."""
        return None

    @property
    def tally(self) -> "Tallier | None":
        """What counts the ids that a file will have in the dataset. It runs in dedupe's workers."""
        return None

    def stored(self, rows: pa.Table) -> Column:
        return rows[self.place.checksum]

    def restored(self, held: Held) -> dict[str, Column]:
        """Its place is then in a shard."""
        has = held.records[f"{self.name}_length"] > 0
        place = {
            column: pa.array(held.records[f"{self.name}_{part}"], mask=~has)
            for column, part in zip(self.place, Place._fields, strict=True)
        }
        return {column: place.get(column, pa.array(has)) for column in self.columns}

    @abstractmethod
    def thumbnail(self, stored: bytes, side: int) -> bytes:
        """A JPEG of at most `side` pixels each way."""

    def colour(self, name: str) -> str:
        """As `#rrggbb`, that which a thumbnail gives to one of the ids that `tally` counts."""
        raise NotImplementedError
