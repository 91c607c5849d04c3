"""Run the stages after resize on the forecast table, in workspaces of their own, and time them.

Split needs no pixels, so it runs in full. Shard writes an even selection of the samples, whose images are
the stand-ins'. Of dedupe only the hashing can be tried: what its search and proofs cost depends on how alike
all the images are, which no sample shows.
"""

import dataclasses
import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.commands.dryrun.forecast import tar_bytes
from prep.commands.dryrun.sample import Numbers
from prep.commands.dryrun.summary import Groups
from prep.errors import PrepError
from prep.options.dedupe import DedupeOptions
from prep.options.shard import ShardOptions
from prep.options.split import NO_GROUPS, SplitOptions
from prep.stages.dedupe.matching.classic import classic_hash
from prep.stages.dedupe.pixels.signature import SIGNATURE, signature
from prep.stages.dedupe.verdicts.overrides import read_overrides
from prep.stages.shard.stage import run_shard
from prep.stages.split.settings import check_settings
from prep.stages.split.stage import split_workspace
from prep.workspace import Workspace, joined_rows
from prep.workspace.parts import PartReader, part_path
from prep.workspace.schema import DEDUPE, KEPT
from prep.workspace.store import STAGES

_MOST_HASHED, _MOST_HASHED_BYTES = 64, 8_000_000
_MOST_WRITTEN, _MOST_WRITTEN_BYTES = 4000, 64_000_000
_DISK_BLOCK = 4096


@dataclass(frozen=True)
class Cost:
    seconds: float
    """In one process."""
    bytes: int
    items: int
    tried: int


def rehearse_dedupe(trial: Workspace, real: Workspace | None, options: DedupeOptions) -> Cost:
    """Commit the verdicts of the last real dedupe, for the rows that it saw, and time the hashing."""
    rows = trial.table(trial.resized(), ["path", "status", "part", "offset", "length", "checksum"])
    paths = rows["path"].combine_chunks()
    read_overrides(
        trial, options.overrides, paths, np.arange(len(rows)), encoding=options.encoding, real=real
    )
    verdicts, places = DEDUPE.empty_table(), pa.nulls(len(rows), pa.int32())
    last = real.last("dedupe") if real and not real.problem("resize") and not real.problem("dedupe") else None
    if real and last and last.settings["drop"] == options.drop:
        verdicts = real.table(last, DEDUPE.names)
        places = pc.index_in(rows["path"], real.table(real.resized(), ["path"])["path"])
    trial.commit("dedupe", {}, {"rows": verdicts.take(places)})

    cached = real.root.glob(f"cache/dedupe/*/{options.hash or 'signatures'}/*") if real else ()
    hashed = pc.is_in(rows["part"], pa.array([path.name for path in cached], pa.string()))
    rows = rows.filter(pc.and_not(pc.equal(rows["status"], KEPT), hashed))
    if not len(rows):
        return Cost(0, 0, 0, 0)
    chosen = rows.take(_evenly(rows["length"].to_numpy(), _MOST_HASHED, _MOST_HASHED_BYTES))
    _link_parts(chosen, trial, real)
    with PartReader(trial.root) as parts:
        images = [parts.read(**row) for row in chosen.drop_columns(["path", "status"]).to_pylist()]
    sign = partial(classic_hash, options.hash) if options.hash else signature
    sign(images[0])  # loads its libraries
    start = time.perf_counter()
    for image in images:
        sign(image)
    seconds = (time.perf_counter() - start) / len(images) * len(rows)
    return Cost(seconds, len(rows) * (16 if options.hash else SIGNATURE.itemsize), len(rows), len(images))


def rehearse_split(
    trial: Workspace, real: Workspace | None, options: SplitOptions
) -> tuple[Groups | str, float]:
    """The groups and splits, or else the error that split would end with; and the seconds that it took."""
    if real and (last := real.last("split")):
        for name in ("split.json", *(f"tables/{table}" for table in last.tables.values())):
            shutil.copyfile(real.root / name, trial.root / name)
    start = time.perf_counter()
    try:
        summary = split_workspace(dataclasses.replace(options, work=trial.root))
    except PrepError as error:
        for path in [*trial.root.glob("split.*"), *trial.root.glob("tables/split-*")]:  # shard does without
            path.unlink()
        return str(error).replace(str(trial.root), os.fspath(options.work)), time.perf_counter() - start
    seconds = time.perf_counter() - start
    rows = joined_rows(trial, "split", [])
    sizes = pc.value_counts(rows["group"].filter(pc.equal(rows["status"], KEPT))).field("counts")
    settings = check_settings(options)
    by = [name for name in settings.group_by if name != NO_GROUPS]
    groups = Groups(
        by=by if settings.group_pattern is None else [*by, f"the pattern {settings.group_pattern}"],
        groups=len(sizes),
        largest=pc.max(sizes).as_py() or 0,
        samples={name: part.samples for name, part in summary.splits.items()},
        withheld=summary.withheld,
    )
    return groups, seconds


def rehearse_shard(trial: Workspace, real: Workspace | None, options: ShardOptions, scratch: Path) -> Cost:
    """Write some of the samples in the real format, and scale that up to all of them."""
    rows = joined_rows(trial, "split", None)
    kept = np.flatnonzero(pc.equal(rows["status"], KEPT).to_numpy())
    if not len(kept):
        return Cost(0, 0, 0, 0)
    sizes = tar_bytes(rows)[kept]
    some = _evenly(sizes, _MOST_WRITTEN, _MOST_WRITTEN_BYTES)
    _link_parts(rows.take(kept[some]), trial, real)

    def write(name: str, chosen: Numbers) -> float:
        part_of = Workspace.create(scratch / f"{name}.work")
        (part_of.root / "parts").symlink_to(trial.root / "parts")
        for stage in STAGES:
            if record := trial.last(stage):
                table = trial.table(record).take(chosen)
                if stage == "resize":  # If split would stop, shard would refuse the given splits.
                    at = table.schema.get_field_index("given_split")
                    table = table.set_column(at, "given_split", pa.nulls(len(table), pa.string()))
                part_of.commit(stage, record.settings, {"rows": table}, record.details)
        # One shard a split: a real run opens and syncs a file for far more samples than these.
        local = dataclasses.replace(
            options, work=part_of.root, out=scratch / name, executor="local", shard_size="1GB"
        )
        start = time.perf_counter()
        with _muted("prep"):
            run_shard(local)
        return time.perf_counter() - start

    write("one", kept[:1])  # loads the container's library
    scale = len(kept) / len(some)
    seconds = write("some", kept[some]) * scale
    around_images = disk_bytes(scratch / "some") - sizes[some].sum()
    return Cost(seconds, int(sizes.sum() + around_images * scale), len(kept), len(some))


def disk_bytes(folder: Path) -> int:
    """The size of the files below a folder, each in whole blocks."""
    sizes = (path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return sum(-(-size // _DISK_BLOCK) * _DISK_BLOCK for size in sizes)


def _evenly(sizes: Numbers, most: int, most_bytes: int) -> Numbers:
    """Positions spread evenly over the sizes, as many as both limits allow."""
    count = max(1, min(len(sizes), most, int(most_bytes / sizes.mean())))
    middles = (2 * np.arange(count) + 1) * len(sizes) // (2 * count)
    return np.sort(np.argsort(sizes, kind="stable")[middles])


def _link_parts(rows: pa.Table, trial: Workspace, real: Workspace | None) -> None:
    """Let `trial` read the images that the real workspace has already."""
    for part in pc.unique(rows["part"]).to_pylist():
        if real and not (link := part_path(trial.root, part)).exists():
            link.symlink_to(part_path(real.root, part))


@contextmanager
def _muted(logger: str) -> Iterator[None]:
    """What a stage has to say of a selection is not true of the dataset."""
    log = logging.getLogger(logger)
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
