"""The rows of a scan in the making. Readers look at them and return columns, which `merge` takes in."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_mask, position_in
from prep.errors import PrepError
from prep.format import Field
from prep.options.resize import ResizeOptions
from prep.options.splits import SplitNames
from prep.sources.containers.container import StoredObjects
from prep.sources.globs import Selection
from prep.sources.layout.partners import ByImage
from prep.sources.layout.reading import Layout
from prep.sources.pairs import Offered
from prep.sources.questions import KnownLabels, Precedent, Question
from prep.sources.rows import first_rows
from prep.sources.source import Source
from prep.sources.stores.cells import ENTRY, Cells, as_column, entries, long_column
from prep.sources.stores.packed import Entries
from prep.sources.stores.store import Entry, Visit, locate
from prep.sources.surveys import Surveys
from prep.spill import Spill, pieces, spilled, taken
from prep.splits import TRAIN
from prep.vocabulary import fold

if TYPE_CHECKING:
    from prep.sources.annotations.found import Found as FoundObjects
    from prep.sources.annotations.tables import LabelColumn, LabelJoin, Located

Purpose = Literal["publish", "predict", "audit", "match"]
"""A set to predict on needs every image, an audit no annotations, and a match nothing but the pictures."""

CLASS, CLASS_LIST = Field("label", "class"), Field("label", "class list")
MASK = Field("mask", "mask", "mask.png")
CAPTIONS, BOXES = (Field("text", "text", "txt", form=form) for form in ("caption", "boxes"))

_EXTRA = "extra."


class Notes(NamedTuple):
    """What holds for the whole dataset. Of each, the first that a reader gives stands."""

    class_order: tuple[str, ...] = ()
    """The classes by id, where the source numbers them."""
    has_class_ids: bool = False
    """Whether labels are numbers that are their own ids, as in WebDataset's `.cls` members."""
    has_pixel_texts: bool = False
    """Whether the texts seem to be annotations in pixels of the originals."""
    has_columns_of_images: bool = False
    """Whether there are tables that hold their images, for `--path-col` to choose among."""
    boxes_outside: str | None = None
    """An image's text that is not read, since its `labels` tree lies beside SRC."""
    layout: Sequence[str] = ()
    """The templates that the paths were read by, as the user typed them or could have."""
    group_column: str | None = None
    join: "LabelJoin | None" = None
    label_column: "LabelColumn | None" = None
    """If one column of the sidecars or of a container gives the labels."""

    @property
    def final_column(self) -> "LabelColumn | None":
        """The one column that the labels end up coming from, as tables overrule the others."""
        return self.join.column if self.join and self.join.labelled.any() else self.label_column


@dataclass(frozen=True)
class Said:
    """What a reader says of some rows. Every column has a cell for each of those, and a null says nothing."""

    at: Ints
    """The numbers of the rows."""
    values: Mapping[str, Cells] = field(default_factory=dict)
    """Columns of the rows: a field's values, `given_split`, or the reason in `left_out`."""
    voids: Collection[str] = ()
    """The columns in which nothing that was said of these rows before holds, even where it says nothing."""
    fields: Sequence[Field] = ()
    """Those that it fills, from which the schema follows."""
    columns: Mapping[str, Cells] = field(default_factory=dict)
    """Other columns of text, for `--keep-cols` and `--group-by`."""
    unread: Mapping[str, PrepError] = field(default_factory=dict)
    """The `columns` that could not be decoded, with the error that publishing each would be."""
    used: Sequence[Entry] = ()
    """The source's files that it read."""
    notes: Notes = field(default_factory=Notes)


def paired_image(name: str, encoding: str) -> Field:
    """Until decoding shows that it holds values, it is stored as the image is."""
    return Field(name, "paired image", f"{name}.{encoding}")


def unlabelled(at: Ints, reason: str | None = None) -> Said:
    """The label of these rows does not hold. With a `reason` they are left out too."""
    return Said(at, {"left_out": [reason] * len(at)} if reason else {}, voids=["label"])


@dataclass
class Draft:
    options: ResizeOptions
    purpose: Purpose
    selection: Selection
    visit: Visit
    groups: Sequence[str] = ()
    """What split is to group by, where the command says so before resize has run."""
    precedent: Precedent = field(default_factory=Precedent)
    questions: list[Question] = field(default_factory=list)
    settled: set[str] = field(default_factory=set)
    """The keys of the questions that this scan found to need no asking, now or later."""
    guessed: dict[str, list[str]] = field(default_factory=dict)
    """The layout of each source, by the prefix of its paths, unless the user gave one."""
    matched: set[str] = field(default_factory=set)
    """The user's templates that have matched a file."""
    tables: list["Located"] = field(default_factory=list)
    """Those that `--labels` names, or else those that lie in the sources."""
    unused: dict[str | None, Entries] = field(default_factory=dict)
    """The files that are no images and that no reader used, by the split that their source is for."""
    mask_of: list[ByImage] = field(default_factory=list)
    """The masks that templates have paired."""
    masks: Entries = field(default_factory=Entries)
    """All that have been found so far."""
    pairs: dict[str, Offered] = field(default_factory=dict)
    """The files for each name of `--pair`."""
    surveys: Surveys = field(default_factory=Surveys)
    """What each stack holds."""
    telling: set[str] = field(default_factory=set)
    """The paths of the folders and files that are named after patients."""
    object_files: Entries = field(default_factory=Entries)
    """The files that may hold objects, or name their classes, with the paths that rows would have."""
    stored_objects: list[tuple[pa.ChunkedArray, StoredObjects]] = field(default_factory=list)
    """Those of our own shards, with the paths of their images."""
    objects: dict[str, list["FoundObjects"]] = field(default_factory=lambda: defaultdict(list))
    """By format, until they become a column."""
    has_objects: bool = False
    source: Source = field(init=False)
    """The one that was added last, until `close`."""
    images: Entries = field(default_factory=Entries)
    """One for each row, until they become the column `source`."""
    rows: pa.Table = field(default_factory=lambda: pa.table({}))
    fields: dict[str, Field] = field(default_factory=lambda: {CLASS.name: CLASS})
    unread: dict[str, PrepError] = field(default_factory=dict)
    notes: Notes = field(default_factory=Notes)

    @property
    def columns(self) -> dict[str, pa.ChunkedArray]:
        """The other columns that readers gave."""
        names = (name for name in self.rows.column_names if name.startswith(_EXTRA))
        return {name.removeprefix(_EXTRA): self.rows[name] for name in names}

    def column_for(self, name: str) -> str:
        """Where the rows keep one of `columns`."""
        return _EXTRA + name

    @cached_property
    def items(self) -> Spill:
        """All that `objects` speak of, in the column `item`."""
        return Spill(self.visit.spool)

    @cached_property
    def split_names(self) -> SplitNames:
        return SplitNames.read(self.options.split_names)

    @property
    def known_labels(self) -> KnownLabels:
        return KnownLabels(self.options.label_kind, self.precedent.label, self.precedent.label_column)

    @cached_property
    def layout(self) -> Layout | None:
        """The user's own."""
        return Layout(self.options.templates, self.split_names) if self.options.layout else None

    def column_named(self, spelling: str) -> str | None:
        """The one of `columns` that the user spelt so."""
        names = sorted(self.columns, key=lambda name: name != spelling)
        return next((name for name in names if fold(name) == fold(spelling)), None)

    def aside(self) -> list[str]:
        """The paths of the images that are left out. What belongs to one must not go to another."""
        paths: list[str] = self.rows["path"].filter(self.rows["left_out"].is_valid()).to_pylist()
        others = pa.array(self.precedent.elsewhere(), pa.string())
        return paths + list(
            others.filter(position_in(others, self.rows["path"]) < 0).to_pylist() if others else ()
        )

    def as_meant(self, paths: pa.ChunkedArray) -> pa.ChunkedArray:
        """As their authors did. Nearly all are so already, and those are not copied."""
        chunks: list[pa.Array] = []
        for piece in pieces(pa.table({"path": paths})):
            meant = list(map(self.visit.names.read, spelt := piece[0].to_pylist()))
            chunks += piece[0].chunks if meant == spelt else [pa.array(meant, paths.type)]
        return pa.chunked_array(chunks, paths.type)

    def unused_places(self) -> Iterator[tuple[str, Entry]]:
        """Each of `unused`, after the path or URL by which the user would name it."""
        for split, own in self.unused.items():
            root = locate(self.options.sources_by_split[split])
            yield from ((f"{root}/{file.path}", file) for file in own)

    def may_reach_train(self) -> Mask:
        in_train = pc.equal(self.rows["given_split"].fill_null(TRAIN), TRAIN)
        return as_mask(pc.and_(self.rows["left_out"].is_null(), in_train))

    def has_folder_label(self) -> Mask:
        """The rows whose label is still the name of their folder."""
        found = []
        for rows in pieces(self.rows):
            first = pc.list_element(pc.split_pattern(rows["folder"], "/", max_splits=1), 0)
            found.append(as_mask(pc.and_(pc.equal(rows["label"], first), rows["labels"].is_null())))
        return np.concatenate(found)

    def is_settled(self, key: str, paths: Sequence[str], unless_in: str = "") -> bool:
        """Whether the workspace has read these images before without this question, or this rule.

        One that it had put in the split `unless_in` already shows that it did know the rule.
        """
        if self.precedent.is_unasked and key not in self.settled:
            rows = self.precedent.rows()
            known = rows["given_split"].filter(position_in(rows["path"], pa.array(paths, pa.string())) >= 0)
            if len(known) and unless_in not in known.unique().to_pylist():
                self.settled.add(key)
        return key in self.settled or key in self.precedent.settled

    @cached_property
    def reads_objects(self) -> bool:
        """Unless the workspace began before objects were read. It then reads only those that are named."""
        return not self.is_settled(
            "objects", self.rows["path"].to_pylist() if self.precedent.is_unasked else ()
        )

    @property
    def has_boxes(self) -> bool:
        return BOXES in self.fields.values()

    def included(self, *columns: str) -> tuple[Ints, pa.Table]:
        """The numbers of the rows that are not left out, and these columns of them."""
        chosen = as_mask(self.rows["left_out"].is_null())
        return np.flatnonzero(chosen), self.only(chosen, *columns)

    def only(self, chosen: Mask, *columns: str) -> pa.Table:
        """These columns of the chosen rows, or all."""
        rows = self.rows.select(columns) if columns else self.rows
        return rows if chosen.all() else spilled(taken(rows, np.flatnonzero(chosen)), self.visit.spool)

    def distinct(self, column: str) -> list[str]:
        values: list[str] = self.rows[column].unique().drop_null().to_pylist()
        return values

    def wanted(self) -> Ints:
        """The numbers of the rows of `source.wanted`."""
        left_out = self.source.left_out[: len(self.source.listing.images)]
        return self.start + np.flatnonzero([reason is None for reason in left_out])

    @property
    def start(self) -> int:
        """The number of the first row of `source`."""
        return len(self.rows) - len(self.source.images)

    def add(self, source: Source) -> None:
        rows = first_rows(source.images, source.left_out, self.visit.spool)
        self.rows = pa.concat_tables([self.rows, rows], promote_options="default")
        self.source = source
        self.images.extend(source.images)
        self.masks.extend(source.masks.files)
        self.mask_of += source.masks.of_image
        self.matched.update(source.masks.used)
        for name, offered in source.pairs.items():
            self.pairs.setdefault(name, Offered()).add(offered)
            self.matched.update(offered.used)

    def close(self) -> None:
        """Let go of the sources, and put the rows in the order of their paths."""
        del self.source
        sources = long_column(self.images, ENTRY, self.visit.spool)
        self.rows, self.images = self.rows.append_column("source", sources), Entries()
        self.sort()

    def sort(self) -> None:
        paths = self.rows["path"]
        if pc.all(pc.less(paths[:-1], paths[1:]), min_count=0).as_py():  # as is usual, which saves a copy
            return
        order = pc.sort_indices(paths).cast(pa.int64()).to_numpy()
        self.rows = spilled(taken(self.rows, order), self.visit.spool)
        paths = self.rows["path"]
        if (twin := pc.index(pc.equal(paths[:-1], paths[1:]), True).as_py()) >= 0:
            one, other = filter(None, entries(self.rows["source"][twin : twin + 2]))
            raise PrepError(f"{one.file} and {other.file} both give the path {one.path}; rename one.")

    def merge(self, said: Said) -> None:
        """What is said later replaces what was said before, cell by cell."""
        places = np.full(len(self.rows), -1, np.int32)
        places[said.at] = np.arange(len(said.at), dtype=np.int32)
        columns = dict(zip(self.rows.column_names, self.rows.columns, strict=True))
        for name in said.voids:
            columns[name] = pc.if_else(places >= 0, None, columns[name])
        kinds = {name: old.type for name, old in columns.items()}
        given = {name: as_column(cells, kinds.get(name)) for name, cells in said.values.items()}
        given |= {_EXTRA + name: as_column(cells, pa.large_string()) for name, cells in said.columns.items()}
        if given:
            is_scattered = not np.array_equal(said.at, np.arange(len(self.rows), dtype=np.int32))
            new = taken(pa.table(given), places) if is_scattered else pieces(pa.table(given))
            olds = {name: old for name, old in columns.items() if name in given and old.null_count < len(old)}
            merged = spilled(_over(new, olds), self.visit.spool)
            columns |= zip(given, merged.columns, strict=True)
        self.rows = pa.table(columns)
        self.fields |= {declared.name: declared for declared in said.fields}
        self.unread |= said.unread
        self.notes = Notes._make(old or new for old, new in zip(self.notes, said.notes, strict=True))


def _over(new: Iterable[pa.Table], olds: Mapping[str, pa.ChunkedArray]) -> Iterator[pa.Table]:
    """The `new` pieces, with the old cells where they have none."""
    start = 0
    for piece in new:
        rows = slice(start, start := start + len(piece))
        own = zip(piece.column_names, piece.columns, strict=True)
        yield pa.table(
            {name: pc.coalesce(cells, olds[name][rows]) if name in olds else cells for name, cells in own}
        )


Reader = Callable[[Draft], Iterable[Said] | None]
"""Each thing that it yields is merged before it goes on. One that only checks or asks yields nothing."""
