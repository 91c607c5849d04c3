"""Which rows go: those that meet the conditions, and every other file of the same picture."""

import glob
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_mask, numbered, position_in
from prep.conditions import Condition, meeting, named, with_digests
from prep.errors import PrepError
from prep.stages.split.groups.ids import Ids, declared_ids
from prep.stages.split.groups.links import PLACEHOLDER_GROUPS, Links
from prep.stages.split.model import Settings
from prep.workspace import Record, Workspace
from prep.workspace.schema import DEDUPE, SPLIT
from prep.workspace.store import STAGES, Stage


@dataclass(frozen=True)
class Chosen:
    rows: pa.Table
    """Resize's table."""
    matched: Mask
    going: Mask
    """Those and their copies."""
    related: Mask
    """The rows that stay although they are in a group or a cluster with one that goes."""
    heirs: Mask
    """Those that stay, and for which one that goes was dropped."""
    ids: list[Ids]
    ties: list[list[str]]
    """As `Erased.ties`."""


def in_step(workspace: Workspace) -> dict[Stage, Record]:
    """The records whose rows are those of resize's, even if a later run has begun and not ended."""
    records: dict[Stage, Record] = {}
    for stage in STAGES:
        if (record := workspace.last(stage)) is None:
            continue
        if {name: was for name, was in record.inputs.items() if was} != {n: r.id for n, r in records.items()}:
            break
        records[stage] = record
    return records


def as_stored(condition: Condition, rows: pa.Table) -> Condition:
    """A user knows a DICOM patient by an id and a video by its file; the workspace does not."""
    column = named(condition.column, rows.column_names)
    if (column.stored[0], condition.operator) == ("path", "=") and "|" not in condition.value:
        inside = replace(condition, operator="~", value=f"{glob.escape(condition.value)}#*")
        return inside if meeting(rows, [inside]).any() else condition
    return with_digests(condition, column)


def choose(workspace: Workspace, rows: pa.Table, conditions: Sequence[Condition]) -> Chosen:
    records = in_step(workspace)

    def verdicts(stage: Stage, schema: pa.Schema) -> pa.Table:
        if stage in records:
            return workspace.table(records[stage], schema.names)
        return pa.table([pa.nulls(len(rows), field.type) for field in schema], schema)

    deduped, split = verdicts("dedupe", DEDUPE), verdicts("split", SPLIT)
    matched, (groups, _), (clusters, _) = (
        meeting(rows, conditions),
        *map(numbered, (split["group"], deduped["cluster"])),
    )
    pictures, _ = numbered(_either(deduped["picture"], rows["digest"]))
    placeholder = _spread(pictures, groups) >= PLACEHOLDER_GROUPS
    going = matched | (_shares(pictures, matched) & ~placeholder)

    ids = _declared(workspace, rows, records["resize"])
    together, _ = numbered(_either(split["group"], deduped["cluster"]))
    related = _shares(together, going) & ~going
    heirs = (position_in(rows["path"], deduped["duplicate_of"].filter(going)) >= 0) & ~going
    # Dedupe need not find again what is left of a cluster, whose chain may have run through the erased image.
    links = Links.of(ids, clusters).without_clusters(_shares(clusters, going)).among(~going)
    ties = _ties(rows["digest"], together, links.groups(), related & ~placeholder)
    return Chosen(rows, matched, going, related, heirs, ids, ties)


def _either(first: pa.ChunkedArray, second: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.coalesce(first.cast(pa.binary()), second.cast(pa.binary()))


def _shares(codes: Ints, chosen: Mask) -> Mask:
    return np.isin(codes, codes[chosen]) & (codes >= 0)


def _spread(pictures: Ints, groups: Ints) -> Ints:
    """For each row, the number of groups that its picture is in. Only a placeholder does not join them."""
    pairs = np.unique((pictures.astype(np.int64) << 32 | groups)[(pictures >= 0) & (groups >= 0)])
    return np.bincount(pairs >> 32, minlength=len(pictures) + 1)[pictures]


def _declared(workspace: Workspace, rows: pa.Table, resized: Record) -> list[Ids]:
    """The ids that the last split went by, of every row."""
    record = workspace.last("split")
    said = record.settings if record else {}
    own = resized.details.get("group_column")
    names, pattern = said.get("group_by") or [own] * bool(own), said.get("group_pattern")
    grouping = Settings(group_by=tuple(names), group_pattern=pattern and f"{pattern}|$")
    with suppress(PrepError):  # A stale split may have gone by a column that is no more.
        return declared_ids(rows, grouping, np.ones(len(rows), np.bool_))
    return []


def _ties(digests: pa.ChunkedArray, before: Ints, after: Ints, related: Mask) -> list[list[str]]:
    """For each group that would fall apart, an image of each piece."""
    rows = np.flatnonzero(related & as_mask(digests.is_valid()))
    rows = rows[np.unique(before[rows].astype(np.int64) << 32 | after[rows], return_index=True)[1]]
    pieces = defaultdict[int, list[str]](list)
    for group, digest in zip(before[rows].tolist(), digests.take(rows).to_pylist(), strict=True):
        pieces[group].append(digest.hex())
    return [tie for tie in pieces.values() if len(tie) > 1]
