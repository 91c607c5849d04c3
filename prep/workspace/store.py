"""A workspace: the folder in which the stages leave their results for each other.

    workspace.json       the format version
    STAGE.json           a stage's record: its settings, its inputs and the names of its tables
    STAGE.unfinished     present from the start of a stage until it commits
    tables/              Parquet files, named after their content
    parts/               the resized images (`prep.workspace.parts`)
    cache/               what stages keep to save work; safe to delete
    history.json         class ids and published datasets (`prep.workspace.history`)
    report.html          optional: the page of `prep report`
    audit.json           optional: the grouping of `prep audit --work`

Replacing the record is the only step that changes a stage's result, so a kill leaves the old result or the
new one. A record names the results it was computed from, which is how a stale stage is noticed.
"""

import dataclasses
import json
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from prep.errors import PrepError, UsageError
from prep.format.files import (
    file_checksum,
    fingerprint,
    is_temporary,
    remove_temporaries,
    replacing,
    write_json,
)
from prep.format.remote import is_url
from prep.format.storage import Store, open_store
from prep.locks import file_lock
from prep.wording import some

FORMAT = "shardprep-workspace"
VERSION = 1
MARKER = "workspace.json"

Stage = Literal["resize", "dedupe", "split"]
STAGES: tuple[Stage, ...] = ("resize", "dedupe", "split")

_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}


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
        try:
            marker = read_json(root / MARKER)
        except (FileNotFoundError, NotADirectoryError):
            marker = None
        if not isinstance(marker, dict) or marker.get("format") != FORMAT:
            raise PrepError(f"{path} is not a workspace; make one with `prep resize SRC WORK`.")
        if marker["version"] > VERSION:
            raise PrepError(
                f"{path} is a workspace of version {marker['version']}, and this shardprep reads up to "
                f"{VERSION}; upgrade shardprep."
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
            write_json(root / MARKER, {"format": FORMAT, "version": VERSION})
        elif not (root / MARKER).exists():
            raise PrepError(
                f"{root} holds files that are not a workspace ({some(names)}); give a new or empty folder."
            )
        return cls.open(root)

    @contextmanager
    def locked(self, *, shared: bool = False) -> Iterator[None]:
        """Hold the workspace: alone to change it, or `shared` with other readers and task slices."""
        busy = f"Another prep command is at work in {self.root}; wait for it to end, then run this again."
        with file_lock(self.root / "lock", shared=shared, busy=busy):
            yield

    def folder(self, *names: str) -> Path:
        """A folder inside the workspace, made if need be."""
        path = self.root.joinpath(*names)
        path.mkdir(parents=True, exist_ok=True)
        return path

    def last(self, stage: Stage) -> Record | None:
        """The stage's latest record, even if stale."""
        try:
            return Record(**read_json(self.root / f"{stage}.json"))
        except FileNotFoundError:
            return None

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

    def table(self, record: Record, columns: Sequence[str] | None = None, name: str = "rows") -> pa.Table:
        return read_table(self.root / "tables" / record.tables[name], columns)

    def begin(self, stage: Stage) -> None:
        """Make later stages refuse to run until this one commits. Call it once the options are known good."""
        self._unfinished_marker(stage).touch()

    def commit(
        self,
        stage: Stage,
        settings: Mapping[str, Any],
        tables: Mapping[str, pa.Table],
        details: Mapping[str, Any] | None = None,
    ) -> Record:
        """Store a stage's result, with the workspace locked. An equal result leaves later stages current."""
        folder = self.folder("tables")
        names = {}
        for name, table in tables.items():
            incoming = folder / f"{stage}-incoming.parquet"
            write_table(incoming, table)
            names[name] = f"{stage}-{name}-{file_checksum(incoming)}.parquet"
            incoming.replace(folder / names[name])
        record = Record(dict(settings), dict(details or {}), self._inputs(stage), names)
        write_json(self.root / f"{stage}.json", dataclasses.asdict(record))
        self._unfinished_marker(stage).unlink(missing_ok=True)
        for path in folder.glob(f"{stage}-*.parquet"):
            if path.name not in names.values():
                path.unlink()
        remove_temporaries(folder)
        return record

    def _inputs(self, stage: Stage) -> dict[str, str | None]:
        records = {earlier: self.last(earlier) for earlier in STAGES[: STAGES.index(stage)]}
        return {earlier: record.id if record else None for earlier, record in records.items()}

    def _unfinished_marker(self, stage: Stage) -> Path:
        return self.root / f"{stage}.unfinished"


def foreign_names(store: Store) -> list[str]:
    """What stands in the way of writing to a folder: its names, less litter and our own temporaries."""
    return sorted(name for name in store.children() if name not in _LITTER and not is_temporary(name))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise _damaged(path, error) from None


def write_table(path: Path, table: pa.Table) -> None:
    """Write Parquet whose bytes depend on the values alone, not on how the table was chunked."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        pq.write_table(table.combine_chunks(), file, compression="zstd", write_page_checksum=True)


def read_table(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    with path.open("rb") as file:
        try:
            return pq.ParquetFile(file, page_checksum_verification=True).read(columns, use_threads=False)
        except (pa.ArrowInvalid, OSError) as error:
            raise _damaged(path, error) from None


def _damaged(path: Path, error: Exception) -> PrepError:
    cause = str(error).partition("\n")[0]
    return PrepError(f"{path} is damaged ({cause}); restore it from a copy, or start a new workspace.")
