"""What a workspace has promised: where samples were placed, which id each class has, what it published."""

from collections.abc import Sequence

import pyarrow as pa

from prep.format.files import write_json
from prep.workspace.store import Workspace, read_json

_HISTORY = "history.json"


def placements(workspace: Workspace, columns: Sequence[str] | None = None) -> pa.Table | None:
    """The ledger that split commits as its table `placements`. It has a `key` column, among others."""
    record = workspace.last("split")
    return workspace.table(record, columns, "placements") if record else None


def class_order(workspace: Workspace, present: Sequence[str]) -> list[str]:
    """Class names by id: those already published, gone or not, then the new ones in the order given.

    If not one published class is left, the labels are of another kind altogether and start afresh.
    """
    published = _read(workspace)["classes"]
    return list(present if set(published).isdisjoint(present) else dict.fromkeys([*published, *present]))


def forget_class_ids(workspace: Workspace) -> None:
    _update(workspace, classes=[])


def has_published(workspace: Workspace, dataset_id: str) -> bool:
    return dataset_id in _read(workspace)["datasets"]


def remember_dataset(workspace: Workspace, dataset_id: str, classes: Sequence[str]) -> None:
    datasets = list(dict.fromkeys([*_read(workspace)["datasets"], dataset_id]))
    _update(workspace, classes=list(classes), datasets=datasets)


def disown_datasets(workspace: Workspace) -> None:
    """From now on, what the workspace has published needs `--overwrite` like anyone else's."""
    _update(workspace, classes=[], datasets=[])


def sources(workspace: Workspace) -> list[str]:
    """Where the images were last read from, which must never be written to."""
    return _read(workspace)["sources"]


def remember_sources(workspace: Workspace, locations: Sequence[str]) -> None:
    _update(workspace, sources=list(locations))


def _update(workspace: Workspace, **changes: list[str]) -> None:
    old = _read(workspace)
    if (new := {**old, **changes}) != old:
        write_json(workspace.root / _HISTORY, new)


def _read(workspace: Workspace) -> dict[str, list[str]]:
    path = workspace.root / _HISTORY
    return {"classes": [], "datasets": [], "sources": [], **(read_json(path) if path.exists() else {})}
