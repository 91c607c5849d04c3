"""Split's own table: each row's group and place, or why it has none."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, as_mask
from prep.stages.split.groups.links import nearest_rivals
from prep.stages.split.model import Placement
from prep.workspace.pieces import Rows, pieces, taken
from prep.workspace.schema import DUPLICATE, KEPT, LEAK, SPLIT


def verdicts(rows: Rows, placement: Placement, names: Ints) -> Iterator[pa.Table]:
    """`names` has the name of each row's group."""
    samples, settings = placement.samples, placement.settings
    leaks, rivals, slots = _rivals(placement)
    rival_paths = taken(rows, "path", rivals.clip(0)) if len(leaks) else None
    relations = [f"it shares its {ids.kind} id with" for ids in samples.ids for _ in ids.codes]
    relations += ["it is a copy or variant of", "its group is joined to"]
    why_kept = "a set to predict on keeps every file" if settings.predicts else "the one that --put holds out"
    frozen = np.array([f"new, and bound for {name}, which is frozen" for name in settings.splits], object)
    served, places = placement.served, settings.place_names

    for span, piece in pieces(rows, "status"):
        kept, withheld, shown = samples.kept[span], placement.withheld[span], names[span].copy()
        reasons = np.full(len(piece), None, object)
        restored = kept & as_mask(pc.equal(piece["status"], DUPLICATE))
        reasons[restored] = f"a copy, but {why_kept}"
        own = slice(*leaks.searchsorted([span.start, span.stop]))
        paths = rival_paths[own].to_pylist() if rival_paths else []
        for row, rival, slot, path in zip(
            leaks[own] - span.start, rivals[own], slots[own], paths, strict=True
        ):
            if kept[row]:
                how = f": {relations[slot]} {path} in {places[placement.places[rival]]}" if rival >= 0 else ""
                reasons[row] = f"joins two splits{how}"
            if withheld[row] and rival >= 0:  # it is shown with the group that it would join
                shown[row] = names[rival]
        late = kept & placement.late[span] & ~withheld
        reasons[late] = frozen[settings.split_of(placement.places[span][late])]
        hexadecimal = np.frombuffer(shown.astype(">i8").tobytes().hex().encode(), "S16")
        columns = {
            "status": pc.if_else(kept & (served[span] < 0), LEAK, pc.if_else(restored, KEPT, None)),
            "reason": pa.array(reasons, pa.string()),
            "group": pa.array(hexadecimal, pa.binary(16), ~samples.active[span]).cast(pa.string()),
            **settings.columns(served[span]),
        }
        yield pa.table(columns, SPLIT)


def _rivals(placement: Placement) -> tuple[Ints, Ints, Ints]:
    """The rows that leak, and for each the rival and the slot that `nearest_rivals` gives."""
    samples, leaks = placement.samples, np.flatnonzero(placement.leaks)
    if not len(leaks):
        return leaks, leaks, leaks
    rivals, slots = nearest_rivals(samples.links, placement.places, samples.kept & ~placement.leaks)
    return leaks, rivals[leaks], slots[leaks]
