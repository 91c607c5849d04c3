"""How the time and memory of resize, split and shard grow with the number of files.

    python benchmarks/scale.py [20000 200000] [--scratch DIR]

The files are distinct 48x32 JPEGs in 100 classes and groups of four. Decoding them costs almost nothing, so
what is measured is the work per file, which is the part that could grow faster than the job.
Memory is the peak of the command and its workers together (proportional set size), sampled 20 times a second.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import simplejpeg

COMMANDS = {
    "resize": ["resize", "src", "work", "--size", "24"],
    "split": ["split", "work", "--no-dedupe", "--group-pattern", r"(p\d+)_"],
    "shard": ["shard", "work", "out"],
}


def make_files(root: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    for label in range(100):
        (root / f"class{label:03}").mkdir(parents=True)
    for number in range(count):
        pixels = rng.integers(0, 256, (4, 6, 3), np.uint8).repeat(8, 0).repeat(8, 1)
        name = f"class{number // 4 % 100:03}/p{number // 4:07}_{number % 4}.jpg"
        (root / name).write_bytes(simplejpeg.encode_jpeg(pixels, colorsubsampling="420"))


def measure(arguments: list[str], folder: Path) -> tuple[float, int]:
    """Wall seconds and peak bytes."""
    start, peak = time.perf_counter(), 0
    job = psutil.Popen([sys.executable, "-m", "prep", *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    while job.poll() is None:
        with suppress(psutil.Error):
            family = [job, *job.children(recursive=True)]
            peak = max(peak, sum(process.memory_full_info().pss for process in family))
        time.sleep(0.05)
    if job.returncode:
        sys.exit(f"prep {arguments[0]} failed")
    return time.perf_counter() - start, peak


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("counts", nargs="*", type=int, default=[20_000, 200_000])
    parser.add_argument("--scratch", type=Path)
    arguments = parser.parse_args()
    few, many = arguments.counts

    results = {}
    for count in (few, many):
        folder = Path(tempfile.mkdtemp(dir=arguments.scratch))
        try:
            make_files(folder / "src", count)
            results[count] = {stage: measure(command, folder) for stage, command in COMMANDS.items()}
        finally:
            shutil.rmtree(folder)

    print(f"| Stage | {few:,} files | {many:,} files | Time grows | Memory grows, a file |")
    print("|---|---|---|---|---|")
    for stage in COMMANDS:
        (short, small), (long, large) = results[few][stage], results[many][stage]
        print(
            f"| {stage} | {short:.1f} s, {small / 1e6:.0f} MB | {long:.1f} s, {large / 1e6:.0f} MB "
            f"| {long / short:.1f}× | {(large - small) / (many - few):.0f} B |"
        )


if __name__ == "__main__":
    main()
