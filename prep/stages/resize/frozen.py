"""A plan on disk. The first `--task` freezes its plan, so that all tasks and the committing run share it."""

import dataclasses
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from prep.errors import PrepError
from prep.format.files import file_checksum, fingerprint, write_json
from prep.format.remote import absolute
from prep.images import Conventions, imaging_build
from prep.locks import file_lock
from prep.options.resize import ResizeOptions
from prep.sources.scan import Facts
from prep.stages.resize.plan import Plan
from prep.text import without_secrets
from prep.workspace import Workspace
from prep.workspace.files import read_json, read_table, write_table

_VERSION = 2
_TABLES = ("rows.parquet", "todo.parquet")
_SAME_PLAN = ("workers", "executor", "task", "commit_only", "max_rejects", "allow_loss", "work", "dry_run")
_URL = re.compile(rb"[^/]+?(?:(://[^/]*@)|://)[^?]*(\?.+)?", re.DOTALL)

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
            return _thaw(folder, frozen, options)
        if frozen and (options.task is not None or options.commit_only):
            raise PrepError(
                f"The tasks in {workspace.root} were started with other options, label tables or imaging "
                "libraries; use the same, or start afresh by running without --task and --commit-only."
            )
        discard_frozen(workspace)
        plan = make()
        if options.task is not None and plan.parts:
            _freeze(workspace.folder("plan"), plan, identity, options)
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
    values |= {name: place(values[name]) for name in ("source", "val", "test", "masks") if name in values}
    values["labels"] = [
        (place(file), os.path.exists(file) and os.stat(file).st_mtime_ns) for file in options.labels
    ]
    return fingerprint([values, imaging_build()])


def _freeze(folder: Path, plan: Plan, identity: str, options: ResizeOptions) -> None:
    rows = _respelled(plan.rows, _secrets(options))
    for name, table in zip(_TABLES, (rows, plan.todo), strict=True):
        write_table(folder / name, table)
    frozen = {
        "identity": identity,
        "parts": plan.parts,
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


def _thaw(folder: Path, frozen: dict[str, Any], options: ResizeOptions) -> Plan:
    rows, todo = (read_table(folder / name) for name in _TABLES)
    window = frozen["conventions"]["window"]
    return Plan(
        _respelled(rows, ((stand_in, secret) for secret, stand_in in _secrets(options))),
        todo,
        [tuple(part) for part in frozen["parts"]],
        Facts(**frozen["facts"]),
        frozen["skipped"],
        Conventions(**{**frozen["conventions"], "window": window and tuple(window)}),
    )


def _secrets(options: ResizeOptions) -> list[tuple[bytes, bytes]]:
    """The login and the query of each source's URL, with what stands in for them on disk."""
    found = []
    for number, source in enumerate(map(absolute, options.sources)):
        if match := _URL.fullmatch(os.fsencode(source)):
            login, query = match.groups()
            found += [(login, b"://\0login %d\0" % number), (query, b"\0query %d\0" % number)]
    return [(secret, stand_in) for secret, stand_in in found if secret]


def _respelled(rows: pa.Table, changes: Iterable[tuple[bytes, bytes]]) -> pa.Table:
    """The rows with each of these changes made in the names of the files to open."""
    for old, new in changes:
        for name in ("source", "mask"):
            entries = rows[name].combine_chunks()
            fields = {field.name: entries.field(field.name) for field in entries.type}
            fields["file"] = pc.replace_substring(fields["file"], old, new)
            changed = pa.StructArray.from_arrays(
                fields.values(), fields=list(entries.type), mask=entries.is_null()
            )
            rows = rows.set_column(rows.schema.get_field_index(name), name, changed)
    return rows
