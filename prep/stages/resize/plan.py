"""The plan of a resize: a scan of the source, with the images still to be decoded cut into parts.

A plain run keeps its plan in memory. The first `--task` freezes it in the workspace, so that all tasks
and the committing run share one listing and one set of parts.
"""

import dataclasses
import logging
import math
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from prep.errors import PrepError
from prep.format.files import fingerprint, write_json
from prep.format.remote import absolute
from prep.images import PixelSettings, imaging_build
from prep.locks import file_lock
from prep.options.resize import ResizeOptions
from prep.sources.scan import Facts, Scan, scan
from prep.stages.resize.receipts import Receipts, part_prefix
from prep.workspace import Workspace
from prep.workspace.schema import COLUMN_PREFIX, FILTERED, KEPT, LISTED
from prep.workspace.store import read_json, read_table, write_table

# A part is cut by the bytes that it reads, which is what decoding time follows. More parts occupy more cores,
# but syncing and recording one costs about as much as decoding _COST_OF_A_PART bytes. So their number and
# their size both grow with the root of the source, up to parts of several seconds.
_COST_OF_A_FILE, _COST_OF_A_PART = 20_000, 500_000
_LEAST_COST, _MOST_COST = 4_000_000, 256_000_000

# A part's name stands for its bytes. Raise this when our own code comes to store an image differently, or a
# part that is made again would take the name of the old one, whose receipt may still be there.
_ENCODING = 2

# Every other option is part of a frozen plan's identity, so a new one must not change that at its default.
_SAME_PLAN = ("workers", "executor", "task", "commit_only", "max_rejects", "allow_loss", "work", "dry_run")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    rows: pa.Table
    """The rows of the scan, with its columns."""
    todo: pa.Table
    """`row` and `known_content` of each image that has no outcome yet."""
    parts: list[tuple[str, int, int]]
    """The name of each part, and where it starts and stops in `todo`."""
    facts: Facts
    skipped: dict[str, int]

    def rows_of(self, start: int, stop: int) -> pa.Table:
        """The rows of a stretch of `todo`. Slicing first spares `take` from joining every chunk."""
        numbers = self.todo["row"][start:stop].to_numpy()
        stretch = self.rows.select(["path", "version", "source", "mask"])[numbers[0] : numbers[-1] + 1]
        return stretch.take(numbers - numbers[0])

    def decoded(self) -> "Plan":
        """The plan less what only decoding needs, which is most of its memory."""
        return dataclasses.replace(self, rows=self.rows.drop_columns(["source", "mask"]), todo=self.todo[:0])

    def listed(self) -> pa.Table:
        """Resize's table as it stands before decoding."""
        known = {
            **{name: self.rows[name] for name in self.rows.column_names},
            "status": pc.if_else(pc.is_null(self.rows["left_out"]), KEPT, FILTERED),
            "reason": pc.coalesce(self.rows["left_out"], self.rows["warning"]),
        }
        names = [*LISTED.names, *(name for name in known if name.startswith(COLUMN_PREFIX))]
        return pa.table({name: known[name] for name in names})

    def versions(self) -> pa.ChunkedArray:
        """The version of each image that needs an outcome; null for those left out."""
        return pc.if_else(pc.is_null(self.rows["left_out"]), self.rows["version"], None)


def obtain_plan(workspace: Workspace, options: ResizeOptions, settings: PixelSettings) -> Plan:
    """The frozen plan if it was made for these options, and otherwise a new one."""
    folder = workspace.root / "plan"
    with file_lock(workspace.root / "plan.lock"):
        identity = _identity(options)
        if (folder / "plan.json").exists():
            frozen = read_json(folder / "plan.json")
            if frozen["identity"] == identity:
                if options.task is None:
                    log.info(
                        "Using the listing that the first task froze; run again to take in later changes."
                    )
                return _thaw(folder, frozen)
            if options.task is not None or options.commit_only:
                raise PrepError(
                    f"The tasks in {workspace.root} were started with other options, label tables or imaging "
                    "libraries; use the same, or start afresh by running without --task and --commit-only."
                )
            discard_frozen(workspace)
        plan = make_plan(
            scan(options, spool_folder(workspace)),
            Receipts.load(workspace, settings, options.decode_timeout),
            options,
            settings,
        )
        if options.task is not None and plan.parts:
            _freeze(workspace.folder("plan"), plan, identity)
        return plan


def discard_frozen(workspace: Workspace) -> None:
    (workspace.root / "plan" / "plan.json").unlink(missing_ok=True)
    shutil.rmtree(workspace.root / "plan", ignore_errors=True)


def spool_folder(workspace: Workspace) -> Path:
    return workspace.root / "cache" / "spool"


def make_plan(found: Scan, receipts: Receipts, options: ResizeOptions, settings: PixelSettings) -> Plan:
    """Cut what the receipts do not know into parts. Nothing is written."""
    rows = found.rows
    for name, values in found.columns.items():
        rows = rows.append_column(COLUMN_PREFIX + name, values.cast(pa.large_string()))

    new = pc.and_not(pc.is_null(rows["left_out"]), receipts.knows(rows["version"]))
    numbers = np.flatnonzero(new.to_numpy())
    waiting = rows.select(["path", "source", "version"]).filter(new)
    todo = pa.table({"row": numbers, "known_content": receipts.likely_content(waiting)})

    costs = np.cumsum(pc.struct_field(waiting["source"], "size").to_numpy() + _COST_OF_A_FILE)
    budget = np.clip(math.isqrt(int(costs.max(initial=0)) * _COST_OF_A_PART), _LEAST_COST, _MOST_COST)
    starts = np.unique(costs // budget, return_index=True)[1].tolist()
    parts = []
    for start, stop in zip(starts, [*starts[1:], len(todo)], strict=False):
        digest = xxhash.xxh3_128(f"{imaging_build()} {_ENCODING} {options.decode_timeout}".encode())
        for column in (waiting["version"], todo["known_content"]):
            digest.update(b"".join(value or b"-" for value in column[start:stop].to_pylist()))
        parts.append((part_prefix(settings) + digest.hexdigest()[:24], start, stop))
    return Plan(rows, todo, parts, found.facts, found.skipped)


def _identity(options: ResizeOptions) -> str:
    values = {name: value for name, value in vars(options).items() if name not in _SAME_PLAN}
    for name in ("source", "val", "test", "masks"):
        values[name] = values[name] and absolute(values[name])
    values["labels"] = [
        (absolute(file), os.path.exists(file) and os.stat(file).st_mtime_ns) for file in options.labels
    ]
    return fingerprint([values, imaging_build()])


def _freeze(folder: Path, plan: Plan, identity: str) -> None:
    write_table(folder / "rows.parquet", plan.rows)
    write_table(folder / "todo.parquet", plan.todo)
    rest = {"parts": plan.parts, "facts": dataclasses.asdict(plan.facts), "skipped": plan.skipped}
    write_json(folder / "plan.json", {"identity": identity, **rest})


def _thaw(folder: Path, frozen: dict[str, Any]) -> Plan:
    return Plan(
        read_table(folder / "rows.parquet"),
        read_table(folder / "todo.parquet"),
        [tuple(part) for part in frozen["parts"]],
        Facts(**frozen["facts"]),
        frozen["skipped"],
    )
