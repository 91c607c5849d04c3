"""Count the ids that the masks will have in the dataset. The last run's table serves as the cache."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from prep.columns import Mask, as_mask, whole
from prep.fields import PixelKind, kinds
from prep.fields.tallies import TALLY
from prep.progress import progress
from prep.spill import rows_at
from prep.stages.dedupe.matching.workers import Workers
from prep.workspace import PartReader, Workspace

_AT_ONCE = 512


def tally_columns(workspace: Workspace, stored: Mask, workers: Workers) -> dict[str, pa.ChunkedArray]:
    """For dedupe's rows: each tally that a field asks for, and a key for what it was taken of."""
    columns: dict[str, pa.ChunkedArray] = {}
    noted = {"counts"}.intersection(workspace.shape(workspace.resized())[1].names)  # not by 0.2
    for field in kinds(workspace.schema()):
        if isinstance(field, PixelKind) and field.tally:
            files = workspace.table(workspace.resized(), [*noted, "part", *field.place])
            # The field's form says how a file is converted.
            salt = pa.scalar(xxh3_64_intdigest(str(field.field.form).encode()), pa.uint64())
            keys = pc.if_else(stored, pc.bit_wise_xor(files[field.place.checksum], salt), None)
            names = [f"tallied:{field.name}", field.tally_column]
            known, tallies = _last(workspace, names)
            new = np.flatnonzero(as_mask(pc.and_not(keys.is_valid(), pc.is_in(keys, whole(known)))))
            fresh = _tallied(rows_at(files, new), partial(_tally, workspace.root, field), workers)
            known = pa.chunked_array([*known.chunks, *keys.take(new).chunks], pa.uint64())
            places = pc.index_in(keys, whole(known), skip_nulls=True)
            tallies = pa.chunked_array([*tallies.chunks, *fresh], TALLY).take(places)
            columns |= {names[0]: keys, names[1]: tallies}
    return columns


def _last(workspace: Workspace, names: list[str]) -> list[pa.ChunkedArray]:
    record = workspace.last("dedupe")
    if record and names[0] in workspace.shape(record)[1].names:
        keys, tallies = workspace.table(record, names).columns
        return [keys, tallies.cast(TALLY)]
    return [pa.chunked_array([], pa.uint64()), pa.chunked_array([], TALLY)]


def _tallied(
    files: pa.Table, work: Callable[[list[dict[str, Any]]], pa.Array], workers: Workers
) -> list[pa.Array]:
    tasks = (files[at : at + _AT_ONCE].to_pylist() for at in range(0, len(files), _AT_ONCE))
    found = {}
    with progress("count", len(files), "masks") as done:
        for number, tallies in workers.map(work, tasks):
            found[number] = tallies
            done(len(tallies))
    return [found[number] for number in sorted(found)]


def _tally(root: Path, field: PixelKind, files: list[dict[str, Any]]) -> pa.Array:
    tally = field.tally
    assert tally is not None
    with PartReader(root) as parts:
        return pa.array(
            [tally(file.pop("counts", None), partial(parts.read, *file.values())) for file in files], TALLY
        )
