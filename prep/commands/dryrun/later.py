"""The stages after resize, run in the copy of WORK and timed.

Split needs no pixels, so it runs in full. Shard writes an even selection of the samples. Of dedupe only the
hashing can be tried: what its search and proofs cost depends on how alike all the images are, which no sample
shows.
"""

import dataclasses
import os
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, as_mask, position_in
from prep.commands.dryrun.disks import disk_bytes
from prep.commands.dryrun.forecast import Cost, muted
from prep.commands.dryrun.summary import Groups
from prep.errors import PrepError
from prep.exports import format_named
from prep.fields import places
from prep.options.dedupe import DedupeOptions
from prep.options.shard import ShardOptions
from prep.options.split import NO_GROUPS, SplitOptions
from prep.spill import taken
from prep.stages.dedupe.matching.classic import classic_hash
from prep.stages.dedupe.matching.signatures import record_type
from prep.stages.dedupe.pixels.signature import signature
from prep.stages.dedupe.verdicts.overrides import read_overrides
from prep.stages.shard.stage import run_shard
from prep.stages.split.groups.ids import implied_kinds
from prep.stages.split.stage import split_workspace
from prep.workspace import PartReader, Workspace, joined_rows
from prep.workspace.cache import CODES, WHOLE
from prep.workspace.schema import DEDUPE, KEPT, SPLIT
from prep.workspace.store import STAGES

_MOST_HASHED, _MOST_HASHED_BYTES = 64, 8_000_000
_MOST_WRITTEN, _MOST_WRITTEN_BYTES = 4000, 64_000_000


def try_dedupe(copy: Workspace, options: DedupeOptions) -> Cost:
    """Commit the verdicts of the last real dedupe, for the rows that it saw, and time the hashing."""
    rows = copy.table(copy.resized(), ["path", "status", "part", "offset", "length", "checksum"])
    paths = rows["path"]
    read_overrides(copy, options.overrides, np.arange(len(rows)), encoding=options.encoding)
    real, verdicts, seen = Workspace(Path(options.work)), DEDUPE.empty_table(), paths[:0]
    is_current = all(real.is_whole(stage) and not real.problem(stage) for stage in ("resize", "dedupe"))
    if is_current and (last := real.last("dedupe")) and last.settings["drop"] == options.drop:
        verdicts, seen = real.table(last, DEDUPE.names), real.table(real.resized(), ["path"])["path"]
    copy.commit("dedupe", {}, {"rows": taken(verdicts, position_in(paths, seen))})

    cached = real.root.glob(f"cache/dedupe/*/{options.hash or CODES}/*")
    hashed = pc.is_in(rows["part"], pa.array([path.name for path in cached], pa.string()))
    rows = rows.filter(pc.and_not(pc.equal(rows["status"], KEPT), hashed)).drop_columns(["path", "status"])
    if not len(rows) or not options.compares_pixels:
        return Cost()
    chosen = rows.take(_evenly(rows["length"].to_numpy(), _MOST_HASHED, _MOST_HASHED_BYTES))
    with PartReader(copy.root) as parts:
        images = [parts.read(**row) for row in chosen.to_pylist()]
    sign = partial(classic_hash, options.hash) if options.hash else signature
    sign(images[0])  # loads its libraries
    start = perf_counter()
    for image in images:
        sign(image)
    seconds = (perf_counter() - start) / len(images) * len(rows)
    kinds = [options.hash] if options.hash else [WHOLE, CODES]
    return Cost(seconds, len(rows) * sum(record_type(kind).itemsize for kind in kinds), len(images))


def try_split(copy: Workspace, options: SplitOptions) -> tuple[Groups | None, str | None, float]:
    """The groups and splits, or else the error that split would end with; and the seconds that it took."""
    start = perf_counter()
    try:
        summary = split_workspace(dataclasses.replace(options, work=copy.root))
    except PrepError as error:
        seconds, rows = perf_counter() - start, copy.table(copy.resized(), ["status"])
        no_verdicts = SPLIT.empty_table().take(pa.nulls(len(rows), pa.int32()))
        copy.commit("split", {}, {"rows": no_verdicts})  # so that shard can still be tried
        return None, str(error).replace(str(copy.root), os.fspath(options.work)), seconds
    seconds, rows = perf_counter() - start, joined_rows(copy, "split", [])
    sizes = pc.value_counts(rows["group"].filter(pc.equal(rows["status"], KEPT))).field("counts")
    by = [name for name in options.group_by if name != NO_GROUPS]
    by += implied_kinds(copy.table(copy.resized()), options)
    groups = Groups(
        by=by if options.group_pattern is None else [*by, f"the pattern {options.group_pattern}"],
        groups=len(sizes),
        largest=pc.max(sizes).as_py() or 0,
        samples={name: part.samples for name, part in summary.splits.items()},
        withheld=summary.withheld,
    )
    return groups, None, seconds


def try_shard(copy: Workspace, options: ShardOptions) -> Cost:
    """Cut the workspace down to some of its samples, write those, and scale that up to all of them."""
    lengths = [place.length for place in places(copy.schema()).values()]
    rows = joined_rows(copy, "split", lengths)
    kept = np.flatnonzero(as_mask(pc.equal(rows["status"], KEPT)))
    if not len(kept):
        return Cost()
    sizes = np.sum([rows[name].fill_null(0) for name in lengths], 0)[kept]
    some = _evenly(sizes, _MOST_WRITTEN, _MOST_WRITTEN_BYTES)
    for stage in STAGES:
        if record := copy.last(stage):
            copy.commit(
                stage, record.settings, {"rows": taken(copy.table(record), kept[some])}, record.details
            )

    format_named(options.format)  # loads its library
    # One shard a split: a real run opens and syncs a file for far more samples than these.
    out, start = copy.root.with_name("out"), perf_counter()
    with muted():
        run_shard(dataclasses.replace(options, work=copy.root, out=out, executor="local", shard_size="1GB"))
    seconds, scale = perf_counter() - start, len(kept) / len(some)
    around_images = disk_bytes(out) - sizes[some].sum()
    return Cost(seconds * scale, int(sizes.sum() + around_images * scale), len(some))


def _evenly(sizes: Ints, most: int, most_bytes: int) -> Ints:
    """Positions spread evenly over the sizes, as many as both limits allow."""
    count = max(1, min(len(sizes), most, int(most_bytes / sizes.mean())))
    middles = (2 * np.arange(count) + 1) * len(sizes) // (2 * count)
    return np.sort(np.argsort(sizes, kind="stable")[middles])
