"""`erased.json`: what `prep erase` has removed, so that it stays out.

It holds digests alone. They give no id, path or column away, though one who guesses a value can confirm it.
"""

from dataclasses import asdict, dataclass, field
from typing import TypedDict

import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from prep.errors import PrepError
from prep.format import sample_key
from prep.workspace.files import read_checked, write_checked
from prep.workspace.history import has_erased
from prep.workspace.store import Workspace

_FILE = "erased.json"


class Clause(TypedDict):
    """A condition of `=`, or of `~` with a glob that only gives a beginning."""

    column: str
    length: int | None
    """Of that beginning."""
    values: list[str]


@dataclass(frozen=True)
class Erased:
    keys: dict[str, str | None] = field(default_factory=dict)
    """Of the paths, each with the digest of its original if that was read."""
    digests: list[str] = field(default_factory=list)
    """Of the originals, so that a new name does not bring one back."""
    rules: list[list[Clause]] = field(default_factory=list)
    """A file that meets every clause of one is kept out too."""
    classes: dict[str, str] = field(default_factory=dict)
    """By the digest of its name, what now holds the id of a class that was erased."""
    ties: list[list[str]] = field(default_factory=list)
    """The digests of images that were in one group only through an erased one."""
    heirs: list[str] = field(default_factory=list)
    """The keys of images that may have been published with an erased one's captions."""
    requests: list[str] = field(default_factory=list)
    """The conditions of each erasure, which match nothing afterwards and yet are no mistake."""

    def class_name(self, name: str) -> str:
        return self.classes.get(hidden(name), name)

    def less_its_lines(self, corrections: pa.Table) -> pa.Table:
        """The user's file may go on naming erased images, under `path` or `other`."""
        keys = set(self.keys)
        lines = corrections.select(["path", "other"]).to_pylist() if keys else ()
        stay = [keys.isdisjoint(map(sample_key, filter(None, line.values()))) for line in lines]
        return corrections.filter(stay) if stay else corrections


def hidden(text: str) -> str:
    return xxh3_128_hexdigest(text.encode(errors="surrogateescape"))


def as_digests(texts: list[str]) -> pa.Array:
    return pa.array(map(bytes.fromhex, texts), pa.binary(16))


def read_erased(workspace: Workspace) -> Erased:
    path = workspace.root / _FILE
    if not path.exists() and not has_erased(workspace):
        return Erased()
    try:
        return Erased(**read_checked(path))
    except (FileNotFoundError, PrepError, TypeError):
        raise PrepError(
            f"{path} is lost or damaged, and it alone keeps the erased images out; restore it from a copy. "
            "Failing that, write {} into it, and repeat each `prep erase` after the next run."
        ) from None


def write_erased(workspace: Workspace, erased: Erased) -> None:
    write_checked(workspace.root / _FILE, asdict(erased))
