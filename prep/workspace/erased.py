"""`erased.json`: what `prep erase` has removed, so that it stays out.

It holds digests alone. They give no id, path or column away, though one who guesses a value can confirm it.
"""

from dataclasses import asdict, dataclass, field
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128_hexdigest

from prep.columns import numbered, position_in, whole
from prep.errors import PrepError
from prep.format import sample_key
from prep.graph import components, leaders, paired
from prep.workspace.files import read_checked, write_checked
from prep.workspace.history import has_erased
from prep.workspace.schema import KEPT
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
    keys: list[str] = field(default_factory=list)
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


def with_ties(workspace: Workspace, rows: pa.Table) -> pa.Table:
    """The joined rows, with one `cluster` for those that an erased image held together."""
    if not (ties := read_erased(workspace).ties):
        return rows
    ends = [(tie[0], other) for tie in ties for other in tie[1:]]
    stored = pc.if_else(
        pc.or_(pc.equal(rows["status"], KEPT), rows["cluster"].is_valid()), rows["digest"], None
    )
    pairs = paired(*(position_in(as_digests(list(side)), stored) for side in zip(*ends, strict=True)))
    pairs = pairs[(pairs >= 0).all(axis=1)]
    clusters, _ = numbered(rows["cluster"])
    members = np.flatnonzero(clusters >= 0)
    pairs = np.concatenate([pairs, paired(members, members[leaders(clusters[members], members)])])
    groups, numbers = components(len(rows), pairs), np.arange(len(rows))
    first = np.where(np.bincount(groups)[groups] > 1, leaders(groups, numbers), -1)
    names = whole(rows["key"]).take(pa.array(first, mask=first < 0))
    return rows.set_column(rows.column_names.index("cluster"), "cluster", names)
