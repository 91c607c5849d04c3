"""The time and memory of every stage on many real files, and of running them again with 1% more.

    python benchmarks/scale.py PHOTOS 20000 1000000 [--scratch DIR]

PHOTOS and a planted edit of each lie among generated scenes of 160x120 pixels, in 100 classes. One scene in
fifty is a copy or a mirror image of the one before. They are small, so that a million need under 40 GB.
Resize therefore checks and keeps them as they are, and its time is that of the work around decoding.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from dedupe_images import ECHO, scenes
from dedupe_scale import plant, print_head, print_row, quality, watch

from prep.executors import map_parts
from prep.workspace import Workspace

SIZE, CLASSES = (160, 120), 100


def draw(folder: Path, numbers: range) -> None:
    for number, data in zip(numbers, scenes(numbers[0], SIZE), strict=False):
        (own := folder / f"class{number // ECHO % CLASSES:02}").mkdir(parents=True, exist_ok=True)
        (own / f"{number:09}.jpg").write_bytes(data)


def add_scenes(folder: Path, numbers: range) -> None:
    batches = (numbers[start : start + 20 * ECHO] for start in range(0, len(numbers), 20 * ECHO))
    list(map_parts(partial(draw, folder), batches, None))


def measure(photos: list[Path], count: int, scratch: Path) -> None:
    source, work, more = scratch / "src", scratch / "work", count // 100
    commands = [
        ["resize", source, work, "--layout", "*/{label}/*"],
        ["dedupe", work],
        ["split", work],
        ["shard", work, scratch / "out"],
        ["report", work],
    ]
    edits = plant(photos, source / "photos/planted")
    add_scenes(source / "scene", range(count - 2 * len(photos)))
    first = [watch(command) for command in commands]
    workspace = Workspace.open(work)
    found = quality(workspace, workspace.table(workspace.resized(), ["path", "key"]), edits)
    print(f"\n{count:,} images. Tied: {found[0]} of everyday edits and {found[1]} of hard ones.", end=" ")
    print(f"False ties: {found[2]}. False drops: {found[3]}.\n")
    add_scenes(source / "scene", range(count, count + more))
    print_head(
        "Stage", "Seconds", "CPU seconds", "Largest process, GB", "With 1% more: seconds", "CPU seconds", "GB"
    )
    for command, before in zip(commands, first, strict=True):
        runs = before, watch(command)
        print_row(command[0], *(f"{run.seconds:.0f} | {run.cpu:.0f} | {run.largest:.2f}" for run in runs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("counts", type=int, nargs="+", help="multiples of 5,000")
    parser.add_argument("--scratch", type=Path)
    args = parser.parse_args()
    for count in args.counts:
        with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
            measure(sorted(args.photos.iterdir()), count, Path(scratch))


if __name__ == "__main__":
    main()
