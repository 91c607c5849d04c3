"""The plan of a resize: a scan of the source, with the images still to be decoded cut into parts."""

import dataclasses
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from prep.columns import Mask, as_mask
from prep.errors import PrepError
from prep.fields import PixelKind, annotations, columns_of, kinds
from prep.fields.choice import asked_for
from prep.format import Schema
from prep.format.files import fingerprint
from prep.images import Conventions, PixelSettings, imaging_build
from prep.images.conventions import Span
from prep.options.resize import ResizeOptions
from prep.sources.scan import Facts, Scan
from prep.sources.stores.store import DANGLING_LINK
from prep.spill import cells_at, pieces, rows_at
from prep.stages.resize.as_read import EARLIER
from prep.stages.resize.guess import WORTH_A_GUESS, guess_window
from prep.stages.resize.receipts import Receipts, part_prefix
from prep.wording import counted, some
from prep.workspace import Workspace
from prep.workspace.schema import COLUMN_PREFIX, FILTERED, GROUP_PREFIX, KEPT, LISTED, REJECTED, SOURCE_PATH

# A part is cut by the bytes that it reads, which is what decoding time follows. More parts occupy more cores,
# but syncing and recording one costs about as much as decoding _COST_OF_A_PART bytes. So their number and
# their size both grow with the root of the source, up to parts of several seconds.
_COST_OF_A_FILE, _COST_OF_A_PART = 20_000, 500_000
_LEAST_COST, _MOST_COST = 4_000_000, 256_000_000

# A part's name stands for its bytes. Raise this when our own code comes to store an image differently, or a
# part that is made again would take the name of the old one, whose receipt may still be there.
_ENCODING = 5


@dataclass(frozen=True)
class Plan:
    rows: pa.Table
    """The rows of the scan, with its columns."""
    todo: pa.Table
    """`row` and `known_content` of each image that has no outcome yet."""
    parts: list[tuple[str, int, int]]
    """The name of each part, and where it starts and stops in `todo`."""
    schema: Schema
    facts: Facts
    skipped: dict[str, int]
    conventions: Conventions
    """Those to decode with. Until all images have been seen, they are a guess."""

    @property
    def followers(self) -> list[PixelKind]:
        """The fields whose files get the image's geometry. `rows` has their entries under their names."""
        return [field for field in annotations(self.schema) if isinstance(field, PixelKind)]

    @property
    def files(self) -> list[str]:
        """The columns of `rows` that hold entries."""
        return ["source", *(field.name for field in self.followers)]

    def rows_of(self, start: int, stop: int) -> pa.Table:
        """The rows of a stretch of `todo`. Slicing first spares it a look at every chunk."""
        numbers = self.todo["row"][start:stop].to_numpy()
        stretch = self.rows.select(["path", "version", *self.files])[numbers[0] : numbers[-1] + 1]
        return rows_at(stretch, numbers - numbers[0])

    def decoded(self) -> "Plan":
        """The plan less what only decoding needs, which is most of its memory."""
        return dataclasses.replace(self, rows=self.rows.drop_columns(self.files), todo=self.todo[:0])

    def listed(self) -> pa.Table:
        """Resize's table as it stands before decoding."""
        known = {
            **{name: self.rows[name] for name in self.rows.column_names},
            "status": pc.if_else(pc.is_null(self.rows["left_out"]), KEPT, FILTERED),
            "reason": pc.coalesce(self.rows["left_out"], self.rows["warning"]),
        }
        if EARLIER in known:
            known["status"] = pc.if_else(
                as_mask(pc.equal(known[EARLIER], REJECTED)), REJECTED, known["status"]
            )
        of_fields = [name for name in columns_of(kinds(self.schema)) if name in known]
        others = [name for name in known if name.startswith((COLUMN_PREFIX, GROUP_PREFIX, SOURCE_PATH))]
        names = [*LISTED.names, *of_fields, *others]
        return pa.table({name: known[name] for name in names})

    def versions(self) -> pa.ChunkedArray:
        """The version of each image that needs an outcome; null for those left out."""
        return pc.if_else(pc.is_null(self.rows["left_out"]), self.rows["version"], None)

    def in_source(self) -> Mask:
        """The rows that have a file to read: all but those that `--append` keeps."""
        return ~_earlier(self.rows)

    def included_in_source(self) -> int:
        return int((self.in_source() & as_mask(self.rows["left_out"].is_null())).sum())

    def rejected_earlier(self) -> int:
        """Those that have had their turn against `--max-rejects`."""
        if not self.facts.earlier:
            return 0
        is_reject = as_mask(pc.equal(self.rows[EARLIER], REJECTED))
        is_dangling = as_mask(pc.equal(self.rows["left_out"], DANGLING_LINK))
        return int(((is_reject | is_dangling) & ~self.in_source()).sum())


def surveys_file(workspace: Workspace) -> Path:
    return workspace.root / "cache" / "surveys.txt"


def make_plan(
    found: Scan, receipts: Receipts, options: ResizeOptions, settings: PixelSettings, window: Span | None
) -> Plan:
    """Cut what the receipts do not know into parts. `window` is the last one chosen. Nothing is written."""
    columns = {COLUMN_PREFIX + name: values.cast(pa.large_string()) for name, values in found.columns.items()}
    rows = pa.table(dict(zip(found.rows.column_names, found.rows.columns, strict=True)) | columns)
    waiting = _waiting(rows, receipts)
    guess = Conventions(window)
    if window is None and settings.window is None:
        # What tasks get wrong is left to the one process that commits.
        guess = guess_window(rows, waiting, settings, 1 if options.task else WORTH_A_GUESS)
    guess = dataclasses.replace(asked_for(options), window=guess.window, unit_floats=guess.unit_floats)
    todo, parts = _cut(rows, waiting, receipts, guess, options, settings)
    return Plan(rows, todo, parts, found.schema, found.facts, found.skipped, guess)


def replan(
    plan: Plan, receipts: Receipts, conventions: Conventions, options: ResizeOptions, settings: PixelSettings
) -> Plan:
    """The same listing, with what these receipts do not know to be decoded under these conventions."""
    todo, parts = _cut(plan.rows, _waiting(plan.rows, receipts), receipts, conventions, options, settings)
    return dataclasses.replace(plan, todo=todo, parts=parts, conventions=conventions)


def _earlier(rows: pa.Table) -> Mask:
    return (
        as_mask(rows[EARLIER].is_valid()) if EARLIER in rows.column_names else np.zeros(len(rows), np.bool_)
    )


def _waiting(rows: pa.Table, receipts: Receipts) -> NDArray[np.intp]:
    """The numbers of the rows that have no outcome."""
    new = pc.and_not(pc.is_null(rows["left_out"]), receipts.knows(rows["version"]))
    if len(gone := rows["path"].filter(as_mask(new) & _earlier(rows))):
        raise PrepError(
            f"To match SRC in their window, masks or background, {counted(len(gone), 'earlier image')} "
            f"({some(gone[:4].to_pylist())}) would have to be made again from originals that it does not "
            "have; save the new files as those were saved, or give --no-append and a source that has all the "
            "images."
        )
    return np.flatnonzero(as_mask(new))


def _cut(
    rows: pa.Table,
    waiting: NDArray[np.intp],
    receipts: Receipts,
    conventions: Conventions,
    options: ResizeOptions,
    settings: PixelSettings,
) -> tuple[pa.Table, list[tuple[str, int, int]]]:
    known = receipts.likely_content(rows, waiting)
    todo, versions = pa.table({"row": waiting, "known_content": known}), cells_at(rows["version"], waiting)
    costs = np.cumsum(_of_sources(rows, "size")[waiting] + _COST_OF_A_FILE)
    lots = _of_sources(rows, "lot")[waiting]
    budget = np.clip(math.isqrt(int(costs.max(initial=0)) * _COST_OF_A_PART), _LEAST_COST, _MOST_COST)
    may_start = np.flatnonzero((lots == 0) | (np.diff(lots, prepend=0) != 0))
    starts = may_start[np.unique(costs[may_start] // budget, return_index=True)[1]].tolist()
    maker = fingerprint([imaging_build(), _ENCODING, options.decode_timeout, dataclasses.asdict(conventions)])
    parts = []
    for start, stop in zip(starts, [*starts[1:], len(todo)], strict=False):
        digest = xxhash.xxh3_128(maker.encode())
        for column in (versions, known):
            digest.update(b"".join(value or b"-" for value in column[start:stop].to_pylist()))
        parts.append((part_prefix(settings) + digest.hexdigest()[:24], start, stop))
    return todo, parts


def _of_sources(rows: pa.Table, number: str) -> NDArray[np.int64]:
    return np.concatenate([np.array(pc.struct_field(piece["source"], number)) for piece in pieces(rows)])
