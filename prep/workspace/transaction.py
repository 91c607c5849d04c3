"""A command as one step: if it is refused at any stage, the workspace is as it was before.

The state of a workspace is its few small records, since tables and parts are named after their content and
never change. So going back is writing those records back, provided that nothing they name has been deleted:
stages leave their cleaning up to the end. What a refused command decoded stays, to spare the next one.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from prep.errors import NO_ROOM, PrepError
from prep.format.files import replacing

Chore = Callable[[], object]


@dataclass
class Transaction:
    root: Path
    is_final: bool = False
    """Set once something outside the workspace rests on its new state, after which there is no way back."""
    chores: list[Chore] = field(default_factory=list)


_open: ContextVar[Transaction | None] = ContextVar("transaction", default=None)


def open_in(root: Path) -> Transaction | None:
    """The transaction that the caller is part of, if it is in this workspace."""
    current = _open.get()
    return current if current and current.root == root else None


@contextmanager
def transaction(root: Path, *, is_final: bool = False) -> Iterator[None]:
    """The caller holds the workspace's lock. A kill, Ctrl-C or a full disk keeps the finished stages."""
    records = {} if is_final else {path: path.read_bytes() for path in _records(root)}
    tables = set(root.glob("tables/*"))
    token = _open.set(current := Transaction(root, is_final))
    try:
        yield
    except (PrepError, OSError) as error:
        if not current.is_final and getattr(error, "errno", None) not in NO_ROOM:
            _restore(root, records, tables)
        raise
    else:
        for chore in current.chores:
            chore()
    finally:
        _open.reset(token)


def _records(root: Path) -> set[Path]:
    return {*root.glob("*.json"), *root.glob("*.unfinished")}


def _restore(root: Path, records: dict[Path, bytes], tables: set[Path]) -> None:
    for path, content in records.items():
        if not path.exists() or path.read_bytes() != content:
            with replacing(path) as temporary:
                temporary.write_bytes(content)
    for path in [*_records(root) - records.keys(), *set(root.glob("tables/*")) - tables]:
        path.unlink()
