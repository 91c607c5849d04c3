"""How long it takes to change labels or choose rows, beside the first run.

    python benchmarks/changes.py [200000] [--side 96] [--scratch DIR]

The files are small JPEGs in 100 classes and groups of four, with a table that gives each a site. One in a
hundred is a planted copy. Each line is a whole `prep run`, which also splits, and writes shards and the
report. Real photographs take far longer to decode, which only the first run does.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

CLASSES, SITES, AT_ONCE = 100, 5, 1000

RUNS = {
    "First run": ["--labels", "table.csv", "--label-col", "label", "--group-by", "patient"],
    "Nothing changed": [],
    "Rename one class, merge two": ["--rename-class", "class00=first", "--rename-class", "class99=class98"],
    "Correct 1% of the labels": ["--overrides", "fixes.csv"],
    "Leave out one site of five": ["--where", "site!=site0"],
    "20 images of each class": ["--limit-per-class", "20"],
    "All rows again": ["--where", "none", "--limit-per-class", "none"],
}


def name_of(number: int) -> str:
    return f"{number // AT_ONCE:04}/{number:07}.jpg"


def make_files(root: Path, side: int, count: int, start: int) -> None:
    (root / name_of(start)).parent.mkdir(parents=True)
    for number in range(start, min(start + AT_ONCE, count)):
        is_copy = number % 100 == 1
        cells = np.random.default_rng(number - is_copy).integers(0, 256, (9, 12, 3), np.uint8)
        pixels = cv2.resize(cells, (side * 4 // 3, side), interpolation=cv2.INTER_CUBIC)
        (root / name_of(number)).write_bytes(simplejpeg.encode_jpeg(pixels, 80 if is_copy else 90))


def make_source(folder: Path, side: int, count: int) -> None:
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(make_files, folder / "src", side, count), range(0, count, AT_ONCE)))
    rows = (
        f"{name_of(n)},class{n // 4 % CLASSES:02},P{n // 4},site{n // 4 % (SITES * 21) // 21}\n"
        for n in range(count)
    )
    (folder / "table.csv").write_text("file,label,patient,site\n" + "".join(rows))
    fixes = (f"label,{name_of(n)},class{(n // 4 + 1) % CLASSES:02}\n" for n in range(0, count, 101))
    (folder / "fixes.csv").write_text("action,path,other\n" + "".join(fixes))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("count", nargs="?", type=int, default=200_000)
    parser.add_argument("--side", type=int, default=96, help="the images' height")
    parser.add_argument("--scratch", type=Path)
    arguments = parser.parse_args()

    folder, first = Path(tempfile.mkdtemp(dir=arguments.scratch)), 0.0
    try:
        make_source(folder, arguments.side, arguments.count)
        print("| Run | Time | Of the first | Decoded | Samples | Shards written |\n|---|---|---|---|---|---|")
        for name, options in RUNS.items():
            command = [sys.executable, "-m", "prep", "run", "src", "out", "--json", *options]
            start = time.perf_counter()
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            seconds = time.perf_counter() - start
            if done.returncode:
                sys.exit(done.stderr)
            summary, first = json.loads(done.stdout), first or seconds
            shard = summary["shard"]
            print(
                f"| {name} | {seconds:.1f} s | {seconds / first:.0%} | {summary['resize']['decoded']:,} "
                f"| {sum(shard['samples'].values()):,} | {shard['written']} of {shard['shards']} |",
                flush=True,
            )
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
