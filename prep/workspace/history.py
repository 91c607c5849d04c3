"""What a workspace has promised: where samples were placed, which id each class has, what it published."""

from collections.abc import Callable, Mapping, Sequence

import pyarrow as pa

from prep.errors import PrepError
from prep.format.files import fingerprint, write_json
from prep.text import without_secrets
from prep.workspace.files import damaged, read_json
from prep.workspace.schema import COLUMN_PREFIX
from prep.workspace.store import Record, Workspace

_HISTORY = "history.json"
_OUTDATED = "datasets before an erasure"
_USES = "annotations by source"
_EMPTY: dict[str, list[str]] = {"classes": [], "datasets": [], "sources": []}


def placements(workspace: Workspace, columns: Sequence[str] | None = None) -> pa.Table | None:
    """The ledger that split commits as its table `placements`. It has a `key` column, among others."""
    record = workspace.last("split")
    return workspace.table(record, columns, "placements") if record else None


def settled_questions(workspace: Workspace, resized: Record) -> frozenset[str]:
    """The keys of what the workspace is not to be asked about.

    Version 1 asked about few kinds of ids, so the groups that its columns and paths may hold are among them.
    """
    if "fields" in resized.details:
        return frozenset(resized.details.get("settled", ()))
    names = [name for name in workspace.shape(resized)[1].names if name.startswith(COLUMN_PREFIX)]
    return frozenset(map(ids_in, ["path", *names]))


def ids_in(column: str) -> str:
    """The key of the question whether a column of resize's table holds groups."""
    return f"ids in {column}"


def class_order(workspace: Workspace, field: str, present: Sequence[str]) -> list[str]:
    """A field's class names by id: those published, gone or not, then the new ones in the order given.

    If not one published class is left, the labels are of another kind altogether and start afresh.
    """
    published = published_classes(workspace, field)
    return list(present if set(published).isdisjoint(present) else dict.fromkeys([*published, *present]))


def published_classes(workspace: Workspace, field: str) -> list[str]:
    return _read(workspace).get(_key(field), [])


def class_renames(workspace: Workspace) -> list[str]:
    """Each `OLD=NEW` that the published names reflect."""
    return _read(workspace).get("renames", [])


def respell_classes(workspace: Workspace, renames: list[str], classes: Mapping[str, list[str]]) -> None:
    """In one step, so that no kill can have a rename applied twice."""
    _update(workspace, renames=renames, **{_key(field): names for field, names in classes.items()})


def forget_class_ids(workspace: Workspace) -> None:
    _update(workspace, **{key: [] for key in _read(workspace) if key.startswith("classes")})


def _key(field: str) -> str:
    return "classes" if field == "label" else f"classes of {field}"


def has_published(workspace: Workspace, dataset_id: str) -> bool:
    return dataset_id in _read(workspace)["datasets"]


def remember_dataset(workspace: Workspace, dataset_id: str, classes: Mapping[str, Sequence[str]]) -> None:
    datasets = list(dict.fromkeys([*_read(workspace)["datasets"], dataset_id]))
    promised = {_key(field): list(names) for field, names in classes.items() if names or field == "label"}
    if outdated := _read(workspace).get(_OUTDATED):  # one that can still be made held nothing that was erased
        promised[_OUTDATED] = [other for other in outdated if other != dataset_id]
    _update(workspace, **promised, datasets=datasets)


def remember_erasure(workspace: Workspace, class_name: Callable[[str], str]) -> None:
    """`class_name` gives the name under which a class keeps its id."""
    history = _read(workspace)
    renames = [renamed(text, class_name) for text in class_renames(workspace)]
    classes = list(map(class_name, history["classes"]))
    _update(workspace, classes=classes, renames=renames, **{_OUTDATED: history["datasets"]})


def renamed(rename: str, class_name: Callable[[str], str]) -> str:
    """An `OLD=NEW` with other names."""
    return "=".join(map(class_name, rename.split("=")))


def has_erased(workspace: Workspace) -> bool:
    return _OUTDATED in _read(workspace)


def predates_erasure(workspace: Workspace, dataset_id: str) -> bool:
    """Whether the dataset may hold what has since been erased."""
    return dataset_id in _read(workspace).get(_OUTDATED, ())


def has_promised(workspace: Workspace) -> bool:
    """Whether anyone may rely on the workspace's samples, as they have been placed or published."""
    return bool(_read(workspace)["datasets"]) or (workspace.root / "split.json").exists()


def start_afresh_if_lost(workspace: Workspace) -> None:
    try:
        _read(workspace)
    except PrepError:
        write_json(workspace.root / _HISTORY, _EMPTY)


def sources(workspace: Workspace) -> list[str]:
    """Where the images were last read from, which must never be written to."""
    return _read(workspace)["sources"]


def remember_sources(workspace: Workspace, locations: Sequence[str]) -> None:
    _update(workspace, sources=list(map(without_secrets, locations)))


def has_served_another(workspace: Workspace, annotations: Sequence[str], source: str) -> bool:
    """Whether one of these tables or folders has been read for the images of another source."""
    uses = [use.split() for use in _read(workspace).get(_USES, ())]
    names = set(map(fingerprint, annotations))
    return any(name in names and user != fingerprint(source) for name, user in uses)


def remember_uses(workspace: Workspace, annotations: Sequence[str], source: str) -> None:
    if uses := {f"{fingerprint(name)} {fingerprint(source)}" for name in annotations}:
        _update(workspace, **{_USES: sorted(uses.union(_read(workspace).get(_USES, ())))})


def _update(workspace: Workspace, **changes: list[str]) -> None:
    old = _read(workspace)
    if (new := {**old, **changes}) != old:
        workspace.upgrade()
        write_json(workspace.root / _HISTORY, {**new, "checksum": _checksum(new)})


def _checksum(history: Mapping[str, object]) -> str:
    """Of the promises alone, so that the sources may be blanked before a workspace is shared."""
    of_fields = sorted(item for item in history.items() if item[0].startswith("classes of "))
    return fingerprint([history["classes"], history.get("datasets"), *of_fields])


def _read(workspace: Workspace) -> dict[str, list[str]]:
    path = workspace.root / _HISTORY
    if not path.exists():
        if (workspace.root / "resize.json").exists() and (workspace.root / "command.json").exists():
            raise damaged(path, "is missing")
        return dict(_EMPTY)
    history = read_json(path)
    is_history = isinstance(history, dict) and "classes" in history
    if not is_history or history.pop("checksum", None) not in (None, _checksum(history)):
        raise damaged(path, "is damaged")
    return {**_EMPTY, **history}
