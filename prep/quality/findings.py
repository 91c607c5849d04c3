"""All that is found in a workspace's kept images taken together, for the summary and the report."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import as_mask, numbered, split_codes, splits_in
from prep.fields import Kind, annotations, columns_of, kind_of
from prep.fields.captions import with_inherited_captions
from prep.quality.captions import Captions, count_captions
from prep.quality.masks import MaskId, count_ids, id_lines
from prep.quality.shortcuts import Shortcut, find_shortcuts
from prep.splits import TRAIN
from prep.workspace import Workspace, joined_batches, joined_rows
from prep.workspace.schema import KEPT
from prep.workspace.store import Stage

_ENOUGH_FOR_SHORTCUTS = 100_000
_LOT = "lot"
_MODES = {"L": "grey", "LA": "grey with alpha", "La": "grey with alpha", "P": "palette", "RGBa": "RGBA"}


@dataclass(frozen=True)
class Findings:
    shortcuts: list[Shortcut]
    mask_ids: list[MaskId]
    """Empty without masks, and where their values are too many to be classes."""
    captions: Captions | None

    def lines(self) -> Iterator[str]:
        if self.mask_ids:
            yield from id_lines(self.mask_ids)
        if self.captions:
            yield self.captions.line()


def examine(workspace: Workspace, through: Stage = "split") -> Findings:
    """By the verdicts of the stages up to `through`, which must be current."""
    schema = workspace.schema()
    shortcuts = _shortcuts(label := kind_of(schema.label), _labelled_sample(workspace, through, label))
    fields, deduped = annotations(schema), workspace.last("dedupe") if through != "resize" else None
    measured = workspace.shape(deduped)[1].names if deduped else []
    captioned = [field for field in fields if field.captions]
    tallied = [field.tally_column for field in fields if field.tally_column in measured]
    if not captioned and not tallied:
        return Findings(shortcuts, [], None)
    rows = joined_rows(
        workspace, through, ["given_split", *["path"] * bool(captioned), *columns_of(captioned)]
    )
    kept = as_mask(pc.equal(rows["status"], KEPT))
    named = pc.coalesce(rows["split"], rows["given_split"], TRAIN).filter(kept)
    names = splits_in(named)
    splits = split_codes(named, names)
    texts = (with_inherited_captions(rows, name)[name] for field in captioned for name in field.captions)
    return Findings(
        shortcuts,
        [one for tally in tallied for one in count_ids(rows[tally].filter(kept), splits, names)],
        next((count_captions(text.filter(kept), rows["path"].filter(kept), splits) for text in texts), None),
    )


def _labelled_sample(workspace: Workspace, through: Stage, label: Kind) -> pa.Table:
    """Enough of the kept rows that have a label, drawn a piece at a time."""
    _, schema = workspace.shape(workspace.resized())
    originals = [f"original_{trait}" for trait in ("width", "height", "format", "mode")]
    wanted = ["lossless", *label.columns, *(name for name in originals if name in schema.names)]
    draws, found, limit = np.random.default_rng(0), [], 1.0
    for rows in joined_batches(workspace, through, wanted):
        lots = draws.random(len(rows))
        chosen = as_mask(pc.equal(rows["status"], KEPT)) & label.present(rows) & (lots <= limit)
        found.append(rows.select([*wanted, "group", "cluster"]).append_column(_LOT, [lots]).filter(chosen))
        if len(held := pa.concat_tables(found)) > _ENOUGH_FOR_SHORTCUTS:  # the lowest lots stay
            limit = np.partition(held[_LOT].to_numpy(), _ENOUGH_FOR_SHORTCUTS - 1)[_ENOUGH_FOR_SHORTCUTS - 1]
            found = [held.filter(pc.less_equal(held[_LOT], limit)).combine_chunks()]
    return pa.concat_tables(found)


def _shortcuts(label: Kind, rows: pa.Table) -> list[Shortcut]:
    if not len(rows) or (labels := label.strata(rows)) is None:
        return []

    def original(trait: str) -> pa.ChunkedArray:
        """shardprep 0.2 noted neither format nor mode."""
        name = f"original_{trait}"
        return rows[name] if name in rows.column_names else pa.chunked_array([pa.nulls(len(rows), "string")])

    codes, modes = numbered(original("mode"))
    spelt = pa.array([_MODES.get(mode, mode) for mode in modes.to_pylist()], pa.string())
    originals = {trait: original(trait) for trait in ("width", "height", "format")}
    originals["mode"] = spelt.take(pa.array(codes, mask=codes < 0))
    originals["coding"] = pc.if_else(rows["lossless"], "lossless", "lossy")
    groups = numbered(pc.coalesce(rows["group"], rows["cluster"]))[0]
    groups = np.where(groups < 0, len(rows) + np.arange(len(rows)), groups)
    return find_shortcuts(labels, pa.table(originals), groups)
