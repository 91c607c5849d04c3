"""Prepare a folder of photos, report on it, and load an epoch. Without a folder, make one."""

import argparse
import shlex
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from photos import DESCRIPTION, make_collection

import prep
from prep.format import read_manifest


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def run(*arguments: str | Path) -> None:
    words = list(map(str, arguments))
    heading(shlex.join(["prep", *words]))
    if status := subprocess.run([sys.executable, "-m", "prep", *words], check=False).returncode:
        sys.exit(status)


def show_left_out(work: Path) -> None:
    left_out = [row for row in prep.list_rows(work) if row["status"] != "kept"]
    heading(f"{len(left_out)} left out (`prep list {work}` has every row)")
    for row in left_out[:12]:
        print(f"{row['status']:<10} {row['path']!r}: {row['reason']!r}")


def load_epoch(out: Path) -> None:
    from loaders import ShardDataset, ShardLoader, TrainTransform

    split = next(iter(read_manifest(out).splits))
    heading(f"One epoch of ShardLoader(ShardDataset({str(out)!r}, {split!r}, TrainTransform(224)), 32)")
    dataset = ShardDataset(out, split, TrainTransform(224), unlabelled="keep")
    seen: Counter[int] = Counter()
    start = time.perf_counter()
    for step, (images, labels) in enumerate(ShardLoader(dataset, batch_size=32, num_workers=2), 1):
        seen.update(labels.tolist())
        if step == 1:
            print(f"first batch: {tuple(images.shape)} {images.dtype}")
    print(f"{seen.total()} images in {step} batches, in {time.perf_counter() - start:.1f} s with start-up")
    names = dict(enumerate(dataset.classes))
    print(", ".join(f"{names.get(label, 'unlabelled')!r} {count}" for label, count in seen.most_common(8)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", type=Path, help="a folder of photos; it is only read")
    parser.add_argument("--output", type=Path, default=Path("demo-output"), help="default: %(default)s")
    arguments = parser.parse_args()

    if arguments.source is None:
        source, results = arguments.output / "photos", arguments.output / "generated"
        grouping = ["--group-pattern", r"(patient\d+)_"]
        heading(f"Making {source}")
        make_collection(source)
        print(DESCRIPTION)
    else:
        source, results, grouping = arguments.source.expanduser().absolute(), arguments.output / "yours", []
    if source.resolve().is_relative_to(results.resolve()):
        parser.error(f"{source} lies in {results}, which each demo replaces")
    shutil.rmtree(results, ignore_errors=True)
    work, out = results / "work", results / "data"

    run("resize", source, work)
    run("dedupe", work)
    run("split", work, *grouping)
    run("shard", work, out)
    run("verify", out)
    run("report", work)
    show_left_out(work)
    load_epoch(out)


if __name__ == "__main__":
    main()
