"""Dedupe's time, memory and recall as a workspace grows, and what adding 1% to it costs.

    python benchmarks/dedupe_scale.py PHOTOS 20000 1000000 [--degenerate] [--scratch DIR]
    python benchmarks/dedupe_scale.py PHOTOS 10000000 --generated --cap 8 [--once]

PHOTOS is a folder of distinct ImageNet-size photos. A million images need about 38 GB of scratch space, or
2.3 GB with --generated.

What is real: `prep dedupe` runs whole, as a command. Each workspace has the photos and one planted edit of
each, which show the recall at that size. It is run with an empty cache, again after 1% more images have come,
and a third time with nothing in the cache but the signatures, to see that the result is the same.
What is synthetic: all other images, which are drawn at 341x256. One in fifty is a copy or a mirror image of
the one before. How often real photos resemble each other by chance may differ. With --generated they are
not even drawn: the cache starts with random codes for them, so the first run is only the search and the
bookkeeping.
What is extrapolated: the time of resize, which is measured on the photos, repeated to 8,000 files.
"""

import argparse
import json
import os
import random
import re
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
from dedupe_edits import EVERYDAY, HARD, open_photo
from dedupe_images import (
    ECHO,
    PART,
    RESIZED_ROWS,
    blanks,
    drawn,
    frames,
    identical,
    scenes,
    write_generated,
    write_part,
    written,
)

import prep
from prep.executors import usable_cpus
from prep.stages.dedupe.matching.cache import cache_folder
from prep.stages.dedupe.matching.corpus import read_corpus
from prep.workspace import Workspace
from prep.workspace.cache import CODES, WHOLE

RESIZED = 8000


class Run(NamedTuple):
    seconds: float
    cpu: float
    largest: float
    """The peak GB of the largest process, and below of all together."""
    total: float
    summary: dict


def resize_seconds(photos: list[Path], scratch: Path) -> float:
    """Wall seconds an image, with the workers already started."""
    source = scratch / "repeated"
    source.mkdir()
    for number, path in enumerate(islice(cycle(photos), RESIZED)):
        # Bytes after the end marker make each file new to resize, and are not decoded.
        (source / f"{number}.jpg").write_bytes(path.read_bytes() + str(number).encode())
    start = time.perf_counter()
    prep.resize(source, scratch / "resized")
    seconds = time.perf_counter() - start
    shutil.rmtree(source)
    shutil.rmtree(scratch / "resized")
    return seconds / RESIZED


def plant(photos: list[Path], source: Path) -> dict[str, list[int]]:
    """Write the photos and an edit of each. Returns the row of each edit, whose original comes next."""
    rng, rows = random.Random(0), {"everyday": [], "hard": []}
    source.mkdir(parents=True)
    for number, (path, (name, edit)) in enumerate(zip(photos, cycle((EVERYDAY | HARD).items()))):
        photo = open_photo(path)
        edit(photo, rng).save(source / f"{number:06}-edited.jpg", quality=90)
        photo.save(source / f"{number:06}-original.jpg", quality=92)
        rows["hard" if name in HARD else "everyday"].append(2 * number)
    return rows


def measure(workspace: Workspace, rows: pa.Table, cap: float) -> Run:
    """Dedupe these rows, and give up if its processes together hold over `cap` GB."""
    record = workspace.resized()
    workspace.commit("resize", record.settings, {"rows": rows}, record.details)
    return watch(["dedupe", workspace.root], cap)


def watch(arguments: list[object], cap: float = np.inf) -> Run:
    """Run a command of `prep`."""
    command = [sys.executable, "-m", "prep", *map(str, arguments), "--json"]
    start, largest, total = time.perf_counter(), 0, 0
    process = psutil.Popen(command, stdout=(printed := tempfile.TemporaryFile()))  # noqa: SIM115
    # The times of all children would count the workers that drew the images, whenever those end.
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        time.sleep(0.1)
        with suppress(psutil.NoSuchProcess, OSError):
            family = (process, *process.children(recursive=True))
            total = max(total, sum(one.memory_info().rss for one in family))
            status = "".join(Path(f"/proc/{one.pid}/status").read_text() for one in family)
            largest = max([largest, *(1024 * int(kb) for kb in re.findall(r"VmHWM:\s*(\d+)", status))])
        if total > cap * 1e9:
            process.terminate()
            sys.exit(f"prep {arguments[0]} took over {cap} GB")
    _, process.returncode, usage = ended
    if process.returncode:
        sys.exit(f"prep {arguments[0]} failed")
    seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    printed.seek(0)
    return Run(seconds, cpu, largest / 1e9, total / 1e9, json.load(printed))


def subjects(paths: pa.ChunkedArray) -> np.ndarray:
    """A number for each path, which a planted edit, copy or mirror image shares with its original."""
    numbers = pc.struct_field(pc.extract_regex(paths, r"(?P<n>\d+)[^/]*$"), "n").cast(pa.int64()).to_numpy()
    return np.where(pc.starts_with(paths, "scene/"), numbers - (numbers % ECHO == ECHO - 1), -1 - numbers)


def quality(workspace: Workspace, rows: pa.Table, edits: dict[str, list[int]]) -> list[str]:
    """The shares of the edits that are tied, and how many images are tied to or dropped for another."""
    found = workspace.table(workspace.last("dedupe"), ["cluster", "duplicate_of"])
    cluster = found["cluster"][: 2 * sum(map(len, edits.values()))].to_pylist()
    tied = ([cluster[n] is not None and cluster[n] == cluster[n + 1] for n in own] for own in edits.values())
    found = found.append_column("path", rows["path"]).filter(found["cluster"].is_valid())
    namers = rows["path"].take(pc.index_in(found["cluster"], rows["key"]))
    dropped = found.filter(found["duplicate_of"].is_valid())
    wrong = (
        subjects(a) != subjects(b)
        for a, b in ((found["path"], namers), (dropped["path"], dropped["duplicate_of"]))
    )
    return [*(f"{np.mean(own):.1%}" for own in tied), *(f"{own.sum():,}" for own in wrong)]


def keep_only(workspace: Workspace, *kinds: str) -> None:
    for path in workspace.root.glob("cache/dedupe/*/*"):
        if path.name not in (*kinds, "images"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_head(*names: str) -> None:
    print_row(*names)
    print("|" + "---|" * len(names))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("sizes", type=int, nargs="*", help="of workspaces, from 2000 up")
    parser.add_argument("--generated", action="store_true", help="random codes in place of the scenes")
    parser.add_argument("--once", action="store_true", help="only the first of the three runs")
    parser.add_argument("--degenerate", action="store_true", help="also identical files, frames and blanks")
    parser.add_argument("--cap", type=float, default=np.inf, help="fail above so many GB in all processes")
    parser.add_argument("--scratch", type=Path)
    args = parser.parse_args()
    photos = sorted(args.photos.iterdir())

    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        edits = plant(photos, Path(scratch, "planted"))
        prep.resize(Path(scratch, "planted"), Path(scratch, "work"))
        workspace = Workspace.open(Path(scratch, "work"))
        root, real = workspace.root, workspace.table(workspace.resized(), RESIZED_ROWS.names)
        per_image = resize_seconds(photos, Path(scratch))
        print(f"{usable_cpus()} cores. Resize takes {per_image * 1e3:.2f} ms an image.\n")
        write = partial(write_part, root, "scene", scenes)
        if args.generated:
            write = partial(write_generated, root, cache_folder(workspace, read_corpus(workspace, [])))

        print_head(
            *(
                "Images",
                "Seconds",
                "CPU seconds",
                "× resize",
                "Largest process, GB",
                "All, GB",
                "Everyday edits",
                "Hard edits",
            ),
            *("False ties", "False drops", "Adding 1%, s", "Share", "Searching anew, s", "Same result"),
        )
        for size in sorted(args.sizes):
            keep_only(workspace)
            before = range(0, size - len(real), PART)
            rows = pa.concat_tables([real, written(write, before)])[:size]
            first = measure(workspace, rows, args.cap)
            found = quality(workspace, rows, edits)
            runs, later, count = [first], [""] * 4, first.summary["images"]
            if not args.once:
                end = before[-1] + PART
                newcomers = written(write, range(end, end + size // 100, PART))[: size // 100]
                rows = pa.concat_tables([rows, newcomers])
                added, result = measure(workspace, rows, args.cap), workspace.last("dedupe").tables
                keep_only(workspace, WHOLE, CODES)
                runs += [added, anew := measure(workspace, rows, args.cap)]
                # A first run that signs next to nothing is no measure.
                share = "" if args.generated else f"{added.seconds / first.seconds:.1%}"
                same = "yes" if workspace.last("dedupe").tables == result else "NO"
                later = [f"{added.seconds:.1f}", share, f"{anew.seconds:.0f}", same]
            times = f"{first.seconds:.0f}", f"{first.cpu:.0f}", f"{first.seconds / per_image / count:.2f}"
            peaks = f"{max(run.largest for run in runs):.2f}", f"{max(run.total for run in runs):.2f}"
            print_row(f"{count:,}", *times, *peaks, *found, *later)
        if args.degenerate:
            degenerate(workspace, photos[0], args.cap)


def degenerate(workspace: Workspace, photo: Path, cap: float) -> None:
    print()
    print_head("Images", "Seconds", "All, GB", "Kept", "Largest cluster")
    for title, draw, count in (
        ("identical files", identical, 100_000),
        ("video frames", partial(frames, photo), 10_000),
        ("blank images", blanks, 10_000),
    ):
        rows = drawn(workspace.root, title.split()[0], draw, count)
        for size in (count // 10, count):
            keep_only(workspace)
            seconds, _, _, total, summary = measure(workspace, rows[:size], cap)
            counts = (f"{summary[name]:,}" for name in ("kept", "largest_cluster"))
            print_row(f"{size:,} {title}", f"{seconds:.1f}", f"{total:.2f}", *counts)


if __name__ == "__main__":
    main()
