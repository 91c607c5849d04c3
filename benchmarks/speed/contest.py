"""Measure a row: its contenders take turns, each starting from the same state of the disk and its cache."""

import os
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.speed import disk
from benchmarks.speed.contenders import Figures, Job
from benchmarks.speed.inputs import BARE_FILES, Store, clone, resize_and_shard, stored_images
from benchmarks.speed.model import Contender, Copy, Prep, Results, Row
from benchmarks.speed.process import Missing, Spent
from benchmarks.speed.quality import psnr


@dataclass(frozen=True)
class Contest:
    store: Store
    output: Path
    rounds: int
    seconds: float
    """How long a loader with a warm cache is timed for, at least."""

    def measure(self, row: Row) -> Results:
        results: Results = {contender: [] for contender in row.contenders}
        for contender in row.contenders:
            try:
                self.store.runner.python(contender.peer)
                self.store.path(contender.reads)
            except Missing as missing:
                results[contender] = missing
        for number in range(self.rounds):
            print(f"{row.name}: round {number + 1} of {self.rounds}", file=sys.stderr, flush=True)
            # Back and forth, so that a drift in the machine's speed favours nobody.
            for contender in row.contenders[:: -1 if number % 2 else 1]:
                if isinstance(rounds := results[contender], list):
                    try:
                        rounds.append(self._once(row, contender))
                        if contender.scored and number == 0:
                            rounds[0]["psnr"] = self._worst_psnr(row, contender)
                    except Missing as missing:
                        results[contender] = missing
        shutil.rmtree(self.output, ignore_errors=True)
        return results

    def _once(self, row: Row, contender: Contender) -> Figures:
        job = self.store.job(contender.reads, self._empty_output() / "out")
        job = replace(job, seconds=0 if row.cold else self.seconds, recipe=contender.recipe)
        if isinstance(contender.program, Prep) and contender.program.command == "shard":
            job = replace(job, source=clone(job.source, self.output / "work"))
        os.sync()  # or this one would pay for what the last one wrote
        (disk.evict if row.cold else disk.warm)(job.source)
        reported, spent = self._run(f"{row.name} {contender.name}", contender, job)
        if (count := reported.pop("count")) != job.count:
            raise Missing(f"it handled {count:,} images of {job.count:,}")
        whole = {"wall": spent.wall, "rate": count / spent.wall, "cpu": 1000 * spent.cpu / count}
        return {**whole, "yield": count / spent.cpu, "disk": spent.disk_bytes / 1e6, **reported}

    def _run(self, log: str, contender: Contender, job: Job) -> tuple[Figures, Spent]:
        runner = self.store.runner
        match contender.program:
            case Prep(command, options):
                summary, spent = runner.prep(log, command, job.source, job.target, *options)
                written = summary.get("shard", summary).get("samples")
                return {"count": summary["decoded"] if written is None else sum(written.values())}, spent
            case Copy(sync):
                script = 'cp -r --reflink=never -- "$1" "$2"' + (' && sync -- "$2"/*' if sync else "")
                return {"count": job.count}, runner.report(
                    log, "sh", "-c", script, "sh", job.source, job.target
                )[1]
            case function:
                return runner.call(log, function, contender.peer, job)

    def _worst_psnr(self, row: Row, contender: Contender) -> float:
        log, runner = f"{row.name} {contender.name} psnr", self.store.runner
        job = replace(self.store.job(BARE_FILES, self._empty_output() / "out"), lossless=True)
        if isinstance(contender.program, Prep):
            resize_and_shard(runner, log, job.source, job.target, "--encode", "png")
            images = dict(stored_images(job.target))
            return min(psnr(file, images[str(file.relative_to(job.source))]) for file in job.files())
        runner.call(log, contender.program, contender.peer, job)
        return min(psnr(file, job.result(file).read_bytes()) for file in job.files())

    def _empty_output(self) -> Path:
        shutil.rmtree(self.output, ignore_errors=True)
        self.output.mkdir(parents=True)
        return self.output
