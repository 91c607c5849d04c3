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
from prep.workspace import Workspace, joined_rows
from prep.workspace.schema import KEPT
from prep.workspace.store import Stage

_ENOUGH_FOR_SHORTCUTS = 500_000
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
    schema, present = workspace.schema(), workspace.shape(workspace.resized())[1].names
    label, fields = kind_of(schema.label), annotations(schema)
    captioned = [field for field in fields if field.captions]
    originals = [f"original_{trait}" for trait in ("width", "height", "format", "mode")]
    wanted = [
        "given_split",
        "lossless",
        *columns_of([label, *captioned]),
        *(n for n in originals if n in present),
    ]
    rows = joined_rows(workspace, through, ["path", *wanted] if captioned else wanted)
    kept = as_mask(pc.equal(rows["status"], KEPT))
    named = pc.coalesce(rows["split"], rows["given_split"], TRAIN).filter(kept)
    names = splits_in(named)
    splits = split_codes(named, names)
    tallies = (rows[field.tally_column] for field in fields if field.tally_column in rows.column_names)
    texts = (with_inherited_captions(rows, name)[name] for field in captioned for name in field.captions)
    return Findings(
        _shortcuts(label, rows, np.flatnonzero(kept & label.present(rows))),
        [one for tally in tallies for one in count_ids(tally.filter(kept), splits, names)],
        next((count_captions(text.filter(kept), rows["path"].filter(kept), splits) for text in texts), None),
    )


def _shortcuts(label: Kind, rows: pa.Table, chosen: np.ndarray) -> list[Shortcut]:
    if len(chosen) > _ENOUGH_FOR_SHORTCUTS:
        chosen = np.sort(np.random.default_rng(0).choice(chosen, _ENOUGH_FOR_SHORTCUTS, replace=False))
    rows = rows.take(chosen)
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
