"""A workspace: the folder in which the stages leave their results for each other.

    workspace.json       the format version (`prep.workspace.marker`)
    STAGE.json           a stage's record: its settings, its inputs and the names of its tables
    STAGE.unfinished     present from the start of a stage until it commits
    tables/              Parquet files, named after their content
    parts/               the resized images (`prep.workspace.parts`)
    layouts/             which shard each sample was published in (`prep.stages.shard.layouts`)
    cache/               what stages keep to save work; safe to delete
    command.json         the options that each stage was last given (`prep.workspace.remembered`)
    command.spare.json   a copy of that, as no stage could make it again
    erased.json          what must stay out (`prep.workspace.erased`)
    erase.unfinished     what `prep erase` has yet to do, while it is at work or if it was killed
    history.json         class ids and published datasets (`prep.workspace.history`)
    report.html          optional: the page of `prep report`
    audit.json           optional: the grouping of `prep audit --work`

Replacing the record is the only step that changes a stage's result, so a kill leaves the old result or the
new one. A record names the results it was computed from, which is how a stale stage is noticed.
"""

import dataclasses
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from prep.errors import PrepError, UsageError
from prep.format.files import file_checksum, fingerprint, remove_temporaries
from prep.format.remote import is_url
from prep.format.schema import Schema
from prep.format.storage import open_store
from prep.locks import file_lock
from prep.wording import some
from prep.workspace.files import (
    Batches,
    damaged,
    read_batches,
    read_checked,
    read_shape,
    read_table,
    write_checked,
    write_table,
)
from prep.workspace.marker import VERSION, foreign_names, is_workspace, mark, version_of
from prep.workspace.transaction import Chore, open_in

ERASING = "erase.unfinished"

Stage = Literal["resize", "dedupe", "split"]
STAGES: tuple[Stage, ...] = ("resize", "dedupe", "split")


@dataclass(frozen=True)
class Record:
    """A committed run of a stage."""

    settings: dict[str, Any]
    """The options that shape the result. They go into the manifest, so they hold no path, time or workers."""
    details: dict[str, Any]
    """What later stages need to know besides the tables."""
    inputs: dict[str, str | None]
    """The id of each earlier stage's record at the time; None for a stage that had not run."""
    tables: dict[str, str]
    """File names. `rows` is the table with a row per input image."""

    @property
    def id(self) -> str:
        return fingerprint(dataclasses.asdict(self))


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Workspace":
        root = Path(path).absolute()
        if not is_workspace(root):
            raise PrepError(f"{path} is not a workspace; make one with `prep resize SRC WORK`.")
        if (version := version_of(root)) is None:
            mark(root)
        elif version > VERSION:
            raise PrepError(
                f"{path} is a workspace of version {version}, and this shardprep reads up to {VERSION}; "
                "upgrade shardprep."
            )
        return cls(root)

    @classmethod
    def create(cls, path: str | os.PathLike[str]) -> "Workspace":
        """Open a workspace, making it if the folder is missing or empty."""
        if is_url(path):
            raise UsageError(f"The workspace must be a folder on a local or cluster file system, not {path}.")
        root = Path(path).absolute()
        names = foreign_names(open_store(root))
        if not names:
            root.mkdir(parents=True, exist_ok=True)
            mark(root)
        elif not is_workspace(root):
            raise PrepError(
                f"{root} holds files that are not a workspace ({some(names)}); give a new or empty folder."
            )
        return cls.open(root)

    @contextmanager
    def locked(self, *, shared: bool = False, to_erase: bool = False) -> Iterator[None]:
        """Hold the workspace: alone to change it, or `shared` with other readers and task slices."""
        busy = f"Another prep command is at work in {self.root}; wait for it to end, then run this again."
        with nullcontext() if open_in(self.root) else file_lock(self.root / "lock", shared=shared, busy=busy):
            if not to_erase and (self.root / ERASING).exists():
                raise PrepError(
                    f"`prep erase` was interrupted in {self.root}; run it again, which finishes it."
                )
            yield

    def afterwards(self, chore: Chore) -> None:
        """Clean up once the whole command has succeeded, as a refused one needs what was there before."""
        if transaction := open_in(self.root):
            transaction.chores.append(chore)
        else:
            chore()

    def make_final(self) -> None:
        """Keep what the command has done so far even if it fails from here on."""
        if transaction := open_in(self.root):
            transaction.is_final = True

    def upgrade(self) -> None:
        """Keep older releases from misreading what this one is about to write."""
        if version_of(self.root) != VERSION:
            mark(self.root)

    def folder(self, *names: str) -> Path:
        """A folder inside the workspace, made if need be."""
        path = self.root.joinpath(*names)
        path.mkdir(parents=True, exist_ok=True)
        return path

    def last(self, stage: Stage) -> Record | None:
        """The stage's latest record, even if stale."""
        path = self.root / f"{stage}.json"
        try:
            return Record(**read_checked(path))
        except TypeError:
            raise damaged(path, "is damaged") from None
        except FileNotFoundError:
            # Without its record, a split would pass for one that never ran, and every sample be placed anew.
            ran = stage == "split" and any(self.root.glob("tables/split-*"))
            if ran and not self._unfinished_marker(stage).exists():
                raise damaged(path, "is missing") from None
            return None

    def is_whole(self, stage: Stage) -> bool:
        """Whether the stage has a record, and every table that it names is as it was written."""
        try:
            record = self.last(stage)
            return record is not None and all(map(self._sound_table, record.tables.values()))
        except PrepError:
            return False

    def discard_if_damaged(self, stage: Stage) -> None:
        """Let a stage start from nothing if its last result cannot be read."""
        if not self.is_whole(stage):
            if any(self.root.glob(f"tables/{stage}-*")):
                self.begin(stage)
            (self.root / f"{stage}.json").unlink(missing_ok=True)

    def problem(self, stage: Stage) -> str | None:
        """Why the stage's result cannot be used, if it has been started but is unfinished or stale."""
        source = "SRC " if stage == "resize" else ""
        command = f"`prep {stage} {source}{shlex.quote(str(self.root))}`"
        if self._unfinished_marker(stage).exists():
            return f"The {stage} stage of {self.root} is unfinished; run {command} again."
        record = self.last(stage)
        if record is None:
            return f"{self.root} holds no images yet; run {command}." if stage == "resize" else None
        changed = [earlier for earlier, now in self._inputs(stage).items() if record.inputs[earlier] != now]
        if changed:
            return (
                f"The {stage} stage of {self.root} is stale, as {changed[0]} has changed since; "
                f"run {command} again."
            )
        return None

    def current(self, stage: Stage) -> Record | None:
        """The stage's record, or None if it never ran. It and the stages before it must be up to date."""
        for needed in STAGES[: STAGES.index(stage) + 1]:
            if problem := self.problem(needed):
                raise PrepError(problem)
        return self.last(stage)

    def resized(self) -> Record:
        """The record of resize, which every other stage needs."""
        record = self.current("resize")
        assert record is not None  # `problem` reports a resize that never ran
        return record

    def schema(self, resized: Record | None = None) -> Schema:
        """The fields of the samples, as the current or the given record of resize declares them."""
        record = resized or self.resized()
        details = record.details
        if "fields" in details:
            return Schema.from_json(details["fields"])
        # Version 1 declares none.
        has = {"text": details["text_kind"], "mask": pc.any(self.table(record, ["has_mask"])[0]).as_py()}
        members = {"image": record.settings["encode"], **{name: "" for name in has if has[name]}}
        return Schema.undeclared(members, details["classes"], details["multi_label"], details["text_kind"])

    def source_schema(self, resized: Record) -> Schema:
        """The same with the source's own classes, whatever the user has changed."""
        fields = resized.details.get("source_fields")
        return Schema.from_json(fields) if fields else self.schema(resized)

    def table(self, record: Record, columns: Sequence[str] | None = None, name: str = "rows") -> pa.Table:
        return read_table(self._sound_table(record.tables[name]), columns)

    def batches(
        self, record: Record, columns: Sequence[str] | None = None, name: str = "rows"
    ) -> Iterator[pa.Table]:
        """The same as `table`, a piece at a time."""
        return read_batches(self._sound_table(record.tables[name]), columns)

    def shape(self, record: Record, name: str = "rows") -> tuple[int, pa.Schema]:
        """The length and the columns of `table`."""
        return read_shape(self._sound_table(record.tables[name]))

    def begin(self, stage: Stage) -> None:
        """Make later stages refuse to run until this one commits. Call it once the options are known good."""
        self._unfinished_marker(stage).touch()

    def commit(
        self,
        stage: Stage,
        settings: Mapping[str, Any],
        tables: Mapping[str, Batches],
        details: Mapping[str, Any] | None = None,
    ) -> Record:
        """Store a stage's result, with the workspace locked. An equal result leaves later stages current."""
        record = Record(
            dict(settings), dict(details or {}), self._inputs(stage), self.store_tables(stage, tables)
        )
        self.upgrade()
        write_checked(self.root / f"{stage}.json", dataclasses.asdict(record))
        self._unfinished_marker(stage).unlink(missing_ok=True)
        self.afterwards(lambda: self.remove_old_tables(stage))
        return record

    def store_tables(self, stage: Stage, tables: Mapping[str, Batches]) -> dict[str, str]:
        """Write tables that count once a record has these names of theirs."""
        folder = self.folder("tables")
        names = {}
        for name, table in tables.items():
            incoming = folder / f"{stage}-incoming.parquet"
            write_table(incoming, table)
            names[name] = f"{stage}-{name}-{file_checksum(incoming)}.parquet"
            incoming.replace(folder / names[name])
        return names

    def _sound_table(self, name: str) -> Path:
        path = self.root / "tables" / name
        if not path.exists():
            raise damaged(path, "is missing")
        if not name.endswith(f"-{file_checksum(path)}.parquet"):  # Parquet's own checksums miss its footer
            raise damaged(path, "is damaged")
        return path

    def remove_old_tables(self, stage: Stage) -> None:
        record, folder = self.last(stage), self.root / "tables"
        for path in folder.glob(f"{stage}-*.parquet"):
            if record and path.name not in record.tables.values():
                path.unlink()
        remove_temporaries(folder)

    def _inputs(self, stage: Stage) -> dict[str, str | None]:
        records = {earlier: self.last(earlier) for earlier in STAGES[: STAGES.index(stage)]}
        return {earlier: record.id if record else None for earlier, record in records.items()}

    def _unfinished_marker(self, stage: Stage) -> Path:
        return self.root / f"{stage}.unfinished"
