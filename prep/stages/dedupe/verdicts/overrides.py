"""The user's corrections: a table with the columns `action`, `path` and `other`, for a pair or a label.

They are committed with the stage's result, and a run without `--overrides` takes them from there.
`--overrides none` forgets them.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_ints, as_mask, look_up, whole
from prep.errors import PrepError
from prep.graph import NO_PAIRS, Pairs, components, distinct, group_sizes, paired
from prep.options.base import AnyPath
from prep.options.dedupe import DedupeOptions
from prep.stages.dedupe.matching.rows import Rows
from prep.tables import read_table
from prep.tables.spelling import Known, names_meant
from prep.wording import some
from prep.workspace import Workspace
from prep.workspace.erased import read_erased
from prep.workspace.rows import is_unchosen

KEEP, DROP, LABEL, MATCH, NOT_A_MATCH = ACTIONS = ("keep", "drop", "label", "match", "not-a-match")

_OF_PAIRS = (MATCH, NOT_A_MATCH)
_ENDS = ("path", "other")
_SCHEMA = pa.schema([(name, pa.string()) for name in ("action", *_ENDS)])
_DIGEST = pa.binary(16)


@dataclass(frozen=True)
class Overrides:
    table: pa.Table
    """The corrections, with `path_digest` and `other_digest`, null where several files share one."""
    keep: Mask
    """By row, as is `drop`."""
    drop: Mask
    together: Pairs
    """Images that match, whatever their pixels say."""
    apart: Pairs
    """Images that do not match."""


def corrections_in(workspace: Workspace, options: DedupeOptions) -> dict[str, list[str]]:
    """By path, what the `label` lines say. They are made in resize's table, so that every stage sees them."""
    table, _ = _with_last(workspace, options.overrides, options.encoding)
    corrections = defaultdict[str, list[str]](list)
    for row in table.filter(pc.equal(table["action"], LABEL)).to_pylist():
        corrections[row["path"]].append(row["other"])
    return dict(corrections)


def _with_last(workspace: Workspace, file: AnyPath | None, encoding: str | None) -> tuple[pa.Table, pa.Table]:
    """The corrections that hold now, and those of the last run."""
    record = workspace.last("dedupe")
    last = workspace.table(record, name="overrides") if record else _SCHEMA.empty_table()
    if file is None:
        return last.select(_SCHEMA.names), last
    known = cache(partial(_known_names, workspace, last))
    table = _SCHEMA.empty_table() if file == "none" else _read_file(Path(file), encoding, known)
    return read_erased(workspace).less_its_lines(table), last


def _known_names(workspace: Workspace, last: pa.Table) -> list[pa.ChunkedArray]:
    """The paths and classes that `prep list` or the report may have shown."""
    names = [last[end] for end in _ENDS]
    if workspace.is_whole("resize") and (record := workspace.last("resize")):
        classes = [field.classes for field in workspace.schema(record)]
        names += [workspace.table(record, ["path"])["path"], pa.chunked_array(classes, pa.string())]
    return names


def read_overrides(
    workspace: Workspace,
    file: AnyPath | None,
    image_of: Ints,
    *,
    encoding: str | None = None,
) -> Overrides:
    """Those in `file`, or else those of the last run, for the rows with these images.

    Each takes effect or has done so before, or this raises.
    """
    table, last = _with_last(workspace, file, encoding)
    named = str(file or "The last --overrides")
    says = {action: pc.equal(table["action"], action).to_numpy() for action in ACTIONS}

    keep, drop = np.zeros((2, len(image_of)), bool)
    if not len(table):
        return Overrides(table, keep, drop, NO_PAIRS, NO_PAIRS)
    # From here on, only the rows that the corrections name or once meant.
    numbers, rows = _concerned(Rows(workspace), table, last)
    is_unique = ((image_of >= 0) & (group_sizes(image_of + 1) == 1))[numbers]
    paths, image_of = whole(rows["path"]), image_of[numbers]
    found = {end: pc.index_in(table[end], paths) for end in _ENDS}
    first, second = map(as_ints, found.values())
    earlier = {(row["action"], row["path"], row["other"]): row for row in last.to_pylist()}
    before = [earlier.get(tuple(row.values())) for row in table.to_pylist()]
    is_new = np.array([row is None for row in before], bool)
    unknown = [
        *table["path"].filter(is_new & (first < 0)).to_pylist(),
        *table["other"].filter(is_new & (says[MATCH] | says[NOT_A_MATCH]) & (second < 0)).to_pylist(),
    ]
    if unknown:
        raise PrepError(f"{named} names no known image in {some(unknown)}; use the paths of `prep list`.")
    if len(gone := first[says[KEEP] & (first >= 0) & (look_up(image_of, first) < 0)]):
        for row in rows.take(gone).filter(~is_unchosen(rows)[gone])[:1].to_pylist():
            raise PrepError(
                f"{named} keeps {row['path']}, which resize has {row['status']} ({row['reason']}); "
                "mend that, or remove the line."
            )
    pairs = paired(first, second)
    stored = (look_up(image_of, pairs) >= 0).all(axis=1)
    together, apart = (pairs[says[action] & stored] for action in _OF_PAIRS)
    _refuse_clashes(together, apart, paths, image_of, named)

    _refuse_renamed(table, before, rows, named)
    digests = pc.if_else(pa.array(is_unique), rows["digest"], None)
    for end in _ENDS:  # A file that has left may come back under another name.
        known = pa.array([row and row.get(f"{end}_digest") for row in before], _DIGEST)
        meant = pc.if_else(found[end].is_valid(), digests.take(found[end]), known)
        table = table.append_column(f"{end}_digest", meant)
    for mask, action in ((keep, KEEP), (drop, DROP)):
        mask[numbers[first[says[action] & (first >= 0)]]] = True
    return Overrides(table, keep, drop, distinct(image_of[together]), distinct(image_of[apart]))


def _concerned(rows: Rows, table: pa.Table, last: pa.Table) -> tuple[Ints, pa.Table]:
    """The numbers and the columns of the rows that `table` names, or whose bytes `last` meant."""
    paths = pa.concat_arrays([whole(table[end]) for end in _ENDS])
    meant = [whole(last[name]) for end in _ENDS if (name := f"{end}_digest") in last.column_names]
    digests = pa.concat_arrays([pa.array([], _DIGEST), *meant]).drop_null()
    chosen = rows.computed(
        ["path", "digest"],
        lambda t: as_mask(pc.or_(pc.is_in(t["path"], paths), pc.is_in(t["digest"], digests))),
    )
    return np.flatnonzero(chosen), rows.where(["path", "digest", "status", "reason"], chosen)


def _refuse_clashes(together: Pairs, apart: Pairs, paths: pa.Array, image_of: Ints, named: str) -> None:
    """Rows cannot be kept apart if their bytes are equal, or a chain of the user's matches joins them."""
    if not len(apart):
        return
    for joined, objection in (
        (image_of, "their bytes are equal; give --overrides with `keep` for both instead"),
        (
            components(int(image_of.max()) + 1, image_of[together])[image_of],
            f"its `{MATCH}` lines tie them together; remove one or the other",
        ),
    ):
        if len(clashes := apart[joined[apart[:, 0]] == joined[apart[:, 1]]]):
            one, another = paths.take(clashes[0]).to_pylist()
            raise PrepError(f"{named} says that {one} and {another} do not match, but {objection}.")


def _refuse_renamed(table: pa.Table, before: list[dict[str, Any] | None], rows: pa.Table, named: str) -> None:
    """A correction that outlives a renumbering would miss its picture, and perhaps hit another."""
    ends = ((row, end, row.get(f"{end}_digest")) for row in filter(None, before) for end in _ENDS)
    meant = [(row, end, digest) for row, end, digest in ends if digest]
    wanted = pa.array([digest for *_, digest in meant], _DIGEST)
    paths = defaultdict[bytes, list[str]](list)
    for row in rows.filter(pc.is_in(rows["digest"], wanted)).to_pylist():
        paths[row["digest"]].append(row["path"])
    said = {(row["action"], row[end]) for row in table.to_pylist() for end in _ENDS}
    for row, end, digest in meant:
        if (now := paths.get(digest)) and said.isdisjoint((row["action"], path) for path in now):
            raise PrepError(
                f"{named} says `{row['action']}` of {row[end]}, whose picture is now {now[0]}; "
                "give --overrides with the new paths, or --overrides none to forget them all."
            )


def _read_file(path: Path, encoding: str | None, known: Known) -> pa.Table:
    table = read_table(path, encoding=encoding, all_used=False, may_be_empty=True)
    actions, paths = table.column("action").to_pylist(), names_meant(table, "path", known)
    others = names_meant(table, "other", known) if table.find("other") else [""] * len(table)
    rows = set[tuple[str, str, str]]()
    for number, (action, first, other) in enumerate(zip(map(str.lower, actions), paths, others, strict=True)):
        if action not in ACTIONS:
            raise PrepError(f"{table.where(number)}: '{action}' is no action; use {some(ACTIONS, 9)}.")
        if not first or bool(other) == (action in (KEEP, DROP)):
            wanted = "an image under `other` too" if action in _OF_PAIRS else "nothing under `other`"
            wanted = "its label under `other`" if action == LABEL else wanted
            raise PrepError(f"{table.where(number)}: {action} takes an image under `path`, and {wanted}.")
        if first == other and action in _OF_PAIRS:
            raise PrepError(f"{table.where(number)}: {action} takes two images, but names {first} twice.")
        if action in (KEEP, DROP) and (DROP if action == KEEP else KEEP, first, "") in rows:
            raise PrepError(f"{table.where(number)}: {first} is both kept and dropped; remove one line.")
        rows.add((action, first, other))
    return pa.Table.from_pylist([dict(zip(_SCHEMA.names, row, strict=True)) for row in sorted(rows)], _SCHEMA)
