"""Workspaces made of tables alone, so that a test can state exactly which images are copies or variants."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass

import pyarrow as pa

from prep.format import Schema
from prep.options.split import SplitOptions
from prep.stages.split.stage import split_workspace
from prep.workspace import Workspace, joined_rows
from prep.workspace.history import remember_sources
from prep.workspace.schema import COLUMN_PREFIX, DEDUPE, LISTED, STORED

SCHEMA = Schema.undeclared({"image": "jpg"}, (), multi_label=True)
_RESIZED = pa.schema([*LISTED, ("labels", pa.list_(pa.string())), *STORED])


def split(work, **options):
    """The stage alone, with no options remembered."""
    return split_workspace(SplitOptions(work, **options))


@dataclass(frozen=True)
class File:
    path: str
    patient: str = ""
    site: str = ""
    label: str | None = "a"
    given: str | None = None
    content: str | None = None
    """Files with equal content are copies. By default, each has its own."""
    scene: str | None = None
    """Files of one scene are variants."""
    rejected: bool = False


def patients(count, images=2, first=0, **fields):
    return [
        File(f"p{p:03}_{i}.jpg", f"p{p:03}", **{"label": "ab"[i % 2], **fields})
        for p in range(first, first + count)
        for i in range(images)
    ]


def load(work, files, drop=True):
    """Commit what resize and dedupe would for these files, and return the workspace."""
    workspace = Workspace.create(work)
    remember_sources(workspace, ["nowhere"])
    files = sorted(files, key=lambda file: file.path)
    keepers = {}
    for file in sorted(files, key=lambda file: {"test": 0, "val": 1}.get(file.given, 2)):
        if not file.rejected:
            keepers.setdefault(file.content or file.path, file)
    resized, deduped = [], []
    for file in files:
        content = file.content or file.path
        resized.append(
            {
                "path": file.path,
                "key": hashlib.md5(file.path.encode()).hexdigest()[:16],
                "status": "rejected" if file.rejected else "kept",
                "labels": file.label and file.label.split("|"),
                "given_split": file.given,
                "folder": file.path.rpartition("/")[0],
                "digest": None if file.rejected else hashlib.md5(content.encode()).digest(),
            }
        )
        if file.rejected:
            deduped.append({})
            continue
        status = "duplicate" if drop and keepers[content] is not file else None
        deduped.append({"status": status, "picture": content, "cluster": keepers[content].scene or content})
        deduped[-1]["duplicate_of"] = status and keepers[content].path
    table = pa.Table.from_pylist(resized, _RESIZED)
    for column in ("patient", "site"):
        table = table.append_column(
            COLUMN_PREFIX + column, pa.array([getattr(f, column) for f in files], pa.large_string())
        )
    workspace.commit("resize", {}, {"rows": table}, {"fields": SCHEMA.to_json()})
    workspace.commit("dedupe", {}, {"rows": pa.Table.from_pylist(deduped, DEDUPE)})
    return workspace


def run(work, files, drop=True, **options):
    """Split these files, by patient unless told otherwise, and return each one's row by path."""
    workspace = load(work, files, drop)
    split(work, **(options if "group_pattern" in options else {"group_by": "patient", **options}))
    return result(workspace)


def result(workspace):
    return {row["path"]: row for row in joined_rows(workspace, "split").to_pylist()}


def places(rows):
    return {path: (row["split"], row["fold"]) for path, row in rows.items() if row["status"] == "kept"}


def leaks(rows):
    return {path for path, row in rows.items() if row["status"] == "leak"}


def first_in(rows, name):
    return next(row for row in rows.values() if row["split"] == name)


def spanning(rows, column):
    """The values of a column whose kept rows lie in more than one split or fold."""
    found = defaultdict(set)
    for path, place in places(rows).items():
        for value in (rows[path][column] or "").split("|"):
            found[value].add(place)
    return {value for value, where in found.items() if value and len(where) > 1}
