"""A plan on disk. The first `--task` freezes its plan, so that all tasks and the committing run share it."""

import dataclasses
import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from prep.errors import PrepError
from prep.format import Schema
from prep.format.files import file_checksum, fingerprint, write_json
from prep.format.remote import absolute
from prep.images import Conventions, imaging_build
from prep.locks import file_lock
from prep.options.memory import FOR_ONE_RUN
from prep.options.resize import ResizeOptions
from prep.sources.scan import Facts
from prep.spill import spilled
from prep.stages.resize.plan import Plan
from prep.stages.resize.receipts import spool_folder
from prep.text import without_secrets
from prep.workspace import Workspace
from prep.workspace.files import read_batches, read_json, write_table

_VERSION = 4
_TABLES = ("rows.parquet", "todo.parquet")
_SAME_PLAN = (*FOR_ONE_RUN, "max_rejects", "work")

log = logging.getLogger(__name__)


def obtain_plan(workspace: Workspace, options: ResizeOptions, make: Callable[[], Plan]) -> Plan:
    """The frozen plan if it was made for these options, and otherwise a new one.

    A new one also takes the place of one that is damaged or from another release. Finished parts count still.
    """
    folder = workspace.root / "plan"
    with file_lock(workspace.root / "plan.lock"):
        identity, frozen = _identity(options), _read_if_sound(folder)
        if frozen and frozen["identity"] == identity:
            if options.task is None:
                log.info("Using the listing that the first task froze; run again to take in later changes.")
            return _thaw(folder, frozen, spool_folder(workspace))
        if frozen and (options.task is not None or options.commit_only):
            raise PrepError(
                f"The tasks in {workspace.root} were started with other options, label tables or imaging "
                "libraries; use the same, or start afresh by running without --task and --commit-only. If "
                "only some nodes have AVX2, set SHARDPREP_KERNEL=0 on all."
            )
        discard_frozen(workspace)
        plan = make()
        if options.task is not None and plan.parts:
            _freeze(workspace.folder("plan"), plan, identity)
        return plan


def discard_frozen(workspace: Workspace) -> None:
    (workspace.root / "plan" / "plan.json").unlink(missing_ok=True)
    shutil.rmtree(workspace.root / "plan", ignore_errors=True)


def _identity(options: ResizeOptions) -> str:
    """Covers the options that are not at their defaults, so adding an option changes no identity."""

    def place(location: Any) -> str:
        return without_secrets(absolute(location))

    values = {
        option.name: value
        for option in dataclasses.fields(options)
        if option.name not in _SAME_PLAN
        and (value := getattr(options, option.name)) not in (option.default, [])
    }
    values |= {name: place(values[name]) for name in ("source", "val", "test", "classes") if name in values}
    if options.mask_folders:
        values["masks"] = list(map(place, options.mask_folders))
    if options.pair:
        values["pair"] = [
            (pair.name, pair.place if pair.template else place(pair.place)) for pair in options.pairs
        ]
    values["labels"] = [
        (place(file), os.path.exists(file) and os.stat(file).st_mtime_ns) for file in options.labels
    ]
    return fingerprint([values, imaging_build()])


def _freeze(folder: Path, plan: Plan, identity: str) -> None:
    _check_no_secrets(plan)
    for name, table in zip(_TABLES, (plan.rows, plan.todo), strict=True):
        write_table(folder / name, table)
    frozen = {
        "identity": identity,
        "parts": plan.parts,
        "fields": plan.schema.to_json(),
        "facts": dataclasses.asdict(plan.facts),
        "skipped": plan.skipped,
        "conventions": dataclasses.asdict(plan.conventions),
    }
    write_json(folder / "plan.json", {**frozen, "checksum": _checksum(folder, frozen)})


def _checksum(folder: Path, frozen: dict[str, Any]) -> str:
    return fingerprint([_VERSION, frozen, [file_checksum(folder / name) for name in _TABLES]])


def _read_if_sound(folder: Path) -> dict[str, Any] | None:
    try:
        frozen = read_json(folder / "plan.json")
        sound = isinstance(frozen, dict) and frozen.pop("checksum", None) == _checksum(folder, frozen)
    except (FileNotFoundError, PrepError):
        return None
    return frozen if sound else None


def _thaw(folder: Path, frozen: dict[str, Any], spool: Path) -> Plan:
    rows, todo = (spilled(read_batches(folder / name), spool) for name in _TABLES)
    window = frozen["conventions"]["window"]
    return Plan(
        rows,
        todo,
        [tuple(part) for part in frozen["parts"]],
        Schema.from_json(frozen["fields"]),
        Facts(**frozen["facts"]),
        frozen["skipped"],
        Conventions(**{**frozen["conventions"], "window": window and tuple(window)}),
    )


def _check_no_secrets(plan: Plan) -> None:
    """The plan names every file to open, and the workspace must hold no password."""
    for column in plan.files:
        files = pc.struct_field(plan.rows[column], "file")
        for file in map(os.fsdecode, pc.unique(files.filter(pc.match_substring(files, "://"))).to_pylist()):
            if file != without_secrets(file):
                raise PrepError(
                    f"--task would store the login or query of {file} in the workspace; run without --task, "
                    "or give the login in fsspec's configuration."
                )
