"""`command.json`: the options that each stage was last given.

Those of shard are kept for each dataset, since one workspace may write several in different formats.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from prep.errors import PrepError
from prep.format import read_manifest
from prep.format.files import write_json
from prep.text import without_secrets
from prep.workspace.history import has_published, sources
from prep.workspace.store import STAGES, Record, Workspace, read_json

_COMMAND = "command.json"
_WHITE = [255, 255, 255]


@dataclass(frozen=True)
class Remembered:
    options: dict[str, Any] = field(default_factory=dict)
    """Those that differ from their defaults."""
    unknown: list[list[str]] = field(default_factory=list)
    """What was given but is not stored. Of each list, one option must be given again."""


def recall(workspace: Workspace, stage: str, out: str | None = None) -> Remembered | None:
    """None if the stage has not run. `out` is the dataset of shard, as an absolute path or a URL."""
    if (entry := _read(workspace).get(_name(stage, out))) is not None:
        return Remembered(**entry)
    with suppress(PrepError):  # the stage itself makes a damaged record again, or names it
        if out is not None:
            manifest = read_manifest(out)
            return Remembered(manifest.settings["shard"]) if has_published(workspace, manifest.id) else None
        if stage in STAGES and (record := workspace.last(stage)):
            return _from_record(workspace, stage, record)
    return None


def remember(workspace: Workspace, stage: str, out: str | None, options: Mapping[str, Any]) -> None:
    """An option with a secret in its URL is not stored, and so has to be given every time."""
    secret = [name for name, value in options.items() if any(map(_holds_secret, _items(value)))]
    entry = Remembered({k: v for k, v in options.items() if k not in secret}, [[name] for name in secret])
    old = _read(workspace)
    if (new := {**old, _name(stage, out): asdict(entry)}) != old:
        workspace.upgrade()
        write_json(workspace.root / _COMMAND, new)


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _holds_secret(value: object) -> bool:
    return isinstance(value, str) and without_secrets(value) != value


def _name(stage: str, out: str | None) -> str:
    return stage if out is None else f"{stage} {without_secrets(out)}"


def _read(workspace: Workspace) -> dict[str, Any]:
    """Empty if the file is lost or damaged, as the records then tell what is needed."""
    with suppress(FileNotFoundError, PrepError):
        if isinstance(entries := read_json(workspace.root / _COMMAND), dict):
            return entries
    return {}


def _from_record(workspace: Workspace, stage: str, record: Record) -> Remembered:
    """All that a workspace of version 1 has: the settings, and traces of the options that name files."""
    options = {name: value for name, value in record.settings.items() if value not in (None, [])}
    if stage == "dedupe":
        options.pop("overrides", None)  # a count: the corrections themselves are in a table
        return Remembered(options, [["against"]] if options.get("against_images") else [])
    if stage == "split":
        return Remembered(options)
    if options["background"] == _WHITE:  # which nobody had to ask for
        del options["background"]
    if options.get("window_chosen"):  # from the data
        del options["window"]
    rows = workspace.table(record, ["reason", "labels", "folder"])
    reasons = set(pc.unique(rows["reason"]).to_pylist())
    traces = [
        (["include"], "not matched by --include" in reasons),
        (["exclude"], "matched by --exclude" in reasons),
        (["labels"], "no row in the label table" in reasons or _has_labels_of_a_table(rows)),
        (["val", "test", "masks"], len(sources(workspace)) > 1),
    ]
    options["keep_cols"] = record.details["kept_columns"]
    return Remembered(options, [names for names, found in traces if found])


def _has_labels_of_a_table(rows: pa.Table) -> bool:
    """Whether a label is neither its image's folder nor a number, as a `.cls` file would give."""
    labels = pc.binary_join(rows["labels"], "|")
    folders = pc.replace_substring_regex(rows["folder"], "(?s)/.*", "")
    return bool(pc.any(pc.and_not(pc.not_equal(labels, folders), pc.ascii_is_decimal(labels))).as_py())
