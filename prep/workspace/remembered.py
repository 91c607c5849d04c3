"""`command.json`: the options that each stage was last given.

Those of shard are kept for each dataset, since one workspace may write several in different formats.
No stage could work them out again, so there is a spare copy.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from prep.errors import PrepError
from prep.format import read_manifest
from prep.format.remote import is_url
from prep.splits import TEST, VAL
from prep.text import without_secrets
from prep.workspace.files import read_checked, write_checked
from prep.workspace.history import has_published, sources
from prep.workspace.store import STAGES, Record, Workspace

_FILES = ("command.json", "command.spare.json")
TURNED_WITH_ITS_IMAGE = "the mask's shape fits either way"
"""From a warning of version 1."""
_WHITE = [255, 255, 255]


@dataclass(frozen=True)
class Remembered:
    options: dict[str, Any] = field(default_factory=dict)
    """Those that differ from their defaults."""
    unknown: list[list[str]] = field(default_factory=list)
    """What was given but is not stored. Of each list, one option must be given again."""
    root: str | None = None
    """Where the workspace was."""


def recall(workspace: Workspace, stage: str, out: str | None = None) -> Remembered | None:
    """None if the stage has not run. `out` is the dataset of shard, as an absolute path or a URL."""
    if (entry := entries_of(workspace).get(_name(workspace, stage, out))) is not None:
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
    stored = {name: value for name, value in options.items() if name not in secret}
    entry = Remembered(stored, [[name] for name in secret], os.path.abspath(workspace.root))
    replace_entries(workspace, {**entries_of(workspace), _name(workspace, stage, out): asdict(entry)})


def destinations(workspace: Workspace) -> list[str]:
    """Where shard has been told to write, as absolute paths or URLs without their secrets."""
    found = []
    for name, entry in entries_of(workspace).items():
        if (out := name.removeprefix("shard ")) != name:
            roots = (workspace.root, entry["root"])  # the dataset may not have moved with the workspace
            found += [out] if is_url(out) else [os.path.abspath(os.path.join(root, out)) for root in roots]
    return list(dict.fromkeys(found))


def replace_entries(workspace: Workspace, entries: Mapping[str, Any]) -> None:
    for name in _FILES:
        if _read(workspace.root / name) != entries:
            workspace.upgrade()
            write_checked(workspace.root / name, entries)


def followed(value: Any, then: str, now: str) -> Any:
    """A remembered path, or a list of them, once the workspace has moved or been copied.

    A file that has come along, and so lies as it did to the workspace, is the one that is meant.
    """
    if isinstance(value, list):
        return [followed(item, then, now) for item in value]
    if not os.path.isabs(value) or os.path.realpath(then) == os.path.realpath(now):
        return value
    beside = os.path.abspath(os.path.join(now, os.path.relpath(value, then)))
    return beside if os.path.exists(beside) else value


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _holds_secret(value: object) -> bool:
    return isinstance(value, str) and without_secrets(value) != value


def _name(workspace: Workspace, stage: str, out: str | None) -> str:
    if out is None:
        return stage
    return f"{stage} {without_secrets(out) if is_url(out) else os.path.relpath(out, workspace.root)}"


def entries_of(workspace: Workspace) -> dict[str, Any]:
    """The fields of a `Remembered` for each stage, and for each dataset of shard's."""
    return _read(workspace.root / _FILES[0]) or _read(workspace.root / _FILES[1])


def _read(path: Path) -> dict[str, Any]:
    """Empty if the file is lost or damaged."""
    with suppress(FileNotFoundError, PrepError):
        return read_checked(path)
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
    if options["fit"] == "pad":
        options["mask_fill"] = 0
    options["keep_cols"] = record.details["kept_columns"]
    rows = workspace.table(record, ["path", "reason", "labels", "folder", "given_split"])
    reasons, splits = (set(pc.unique(rows[name]).to_pylist()) for name in ("reason", "given_split"))
    if any(TURNED_WITH_ITS_IMAGE in (reason or "") for reason in reasons):
        options["masks_drawn"] = "stored"
    source, *others = sources(workspace) or [""]
    # The other sources are listed in this order, but not by their options.
    possible = [name for name in (VAL, TEST) if name in splits]
    possible += ["masks"] if "mask" in workspace.schema(record) else []
    if is_plain := len(possible) == len(others):
        options |= zip(possible, others, strict=True)
    traces = [
        (["include"], "not matched by --include" in reasons),
        (["exclude"], "matched by --exclude" in reasons),
        (["labels"], "no row in the label table" in reasons or _has_labels_of_a_table(rows, source)),
        (["val", "test", "masks"], bool(others) and not is_plain),
    ]
    return Remembered(options, [names for names, found in traces if found])


def _has_labels_of_a_table(rows: pa.Table, source: str) -> bool:
    """Whether a label is neither its image's folder nor a number that a `.cls` file may have given."""
    labels = pc.binary_join(rows["labels"], "|")
    is_odd = pc.not_equal(labels, pc.replace_substring_regex(rows["folder"], "(?s)/.*", ""))
    if not pc.any(is_odd).as_py():
        return False
    image = Path(source, rows["path"].filter(is_odd)[0].as_py())
    has_no_number = image.is_file() and not image.with_suffix(".cls").exists()
    return has_no_number or not pc.all(pc.ascii_is_decimal(labels.filter(is_odd))).as_py()
