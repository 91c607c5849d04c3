"""Dedupe's time beside that of resizing as many photos, its peak memory, and its degenerate cases.

    python benchmarks/dedupe_scale.py PHOTOS 10000 100000 [--degenerate] [--scratch DIR]

PHOTOS is a folder of distinct ImageNet-size photos. A million images need about 35 GB of scratch space.

What is real: `prep dedupe` runs whole, as a command, on a cold cache of its own. Each workspace includes the
photos and one edit of each, which show the recall at that size.
What is synthetic: all other images, which are drawn at 341x256 and written straight into the workspace. One
in fifty is a copy or a mirror image of the one before. Real photos resemble each other by chance more often.
What is extrapolated: the time of resize, which is measured on the photos, repeated to 8,000 files.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
import psutil
import pyarrow as pa
import simplejpeg
import xxhash
from dedupe_edits import EVERYDAY, HARD, open_photo

import prep
from prep.executors import map_parts, usable_cpus
from prep.workspace import Workspace, joined_rows
from prep.workspace.parts import part_path
from prep.workspace.schema import LISTED, STORED

WIDTH, HEIGHT = 341, 256
PART = 500
RESIZED = 8000

Draw = Callable[[int], Iterator[bytes]]
"""Yields images without end, from the one with the given number on."""
RESIZED_ROWS = pa.schema([*LISTED, ("labels", pa.list_(pa.string())), *STORED])


def jpeg(pixels: np.ndarray, quality: int = 90) -> bytes:
    return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, colorsubsampling="420", fastdct=True)


def grains(rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Detail too fine to match on, which makes a file about as large and slow to decode as a photo's."""
    sheet = rng.normal(8, 3.5, (512, 640, 1)).clip(0, 255).astype(np.uint8).repeat(3, axis=2)
    while True:
        x, y = rng.integers(0, 256, 2)
        yield sheet[y : y + HEIGHT, x : x + WIDTH]


def scenes(start: int) -> Iterator[bytes]:
    """Patches of colour with curved edges, under texture at two scales, all from fresh random numbers."""
    rng = np.random.default_rng(start)
    grain = grains(rng)

    def field(across: int, down: int) -> np.ndarray:
        cells = np.frombuffer(rng.bytes(across * down), np.uint8).reshape(down, across)
        return cv2.resize(cells, (128, 96), interpolation=cv2.INTER_CUBIC)

    while True:
        for _ in range(49):
            palette = (rng.integers(0, 120, (8, 1, 1)) + rng.integers(0, 60, (8, 1, 3))).astype(np.uint8)
            patches = cv2.applyColorMap(field(5, 4), palette.repeat(32, axis=0))
            texture = cv2.addWeighted(field(16, 12), 0.2, field(48, 36), 0.12, 0)
            small = cv2.add(patches, cv2.cvtColor(texture, cv2.COLOR_GRAY2RGB))
            scene = cv2.add(cv2.resize(small, (WIDTH, HEIGHT)), next(grain))
            yield jpeg(scene)
        yield jpeg(scene, 70) if rng.random() < 0.5 else jpeg(scene[:, ::-1])


def identical(_: int) -> Iterator[bytes]:
    return cycle([next(scenes(0))])


def frames(photo: Path, start: int) -> Iterator[bytes]:
    """A fixed camera that sways a little, with sensor noise and something small passing by."""
    rng, scene = np.random.default_rng(start), np.asarray(open_photo(photo).resize((WIDTH + 20, HEIGHT + 20)))
    grain = grains(rng)
    for number in range(start, sys.maxsize):
        sway = np.array([[1, 0, np.sin(number / 200) * 5 - 10], [0, 1, np.cos(number / 330) * 5 - 10]])
        frame = cv2.warpAffine(scene, sway, (WIDTH, HEIGHT))
        cv2.circle(frame, (number // 3 % WIDTH, 200), 8, (200, 40, 40), -1)
        yield jpeg(cv2.add(frame, next(grain)))


def blanks(start: int) -> Iterator[bytes]:
    """No two files alike: half are plain white in some size, and half are black but for sensor noise."""
    rng = np.random.default_rng(start)
    for number in range(start // 2, sys.maxsize):
        yield jpeg(np.full((HEIGHT - number % 100, WIDTH - number // 100 % 100, 3), 255, np.uint8))
        yield jpeg(rng.integers(0, 12, (HEIGHT, WIDTH, 1), np.uint8).repeat(3, axis=2))


def write_part(root: Path, name: str, draw: Draw, start: int) -> pa.Table:
    """Images back to back, which is all of a part that dedupe reads, with their rows of resize's table."""
    rows, part, known = [], f"{name}-{start}", {}
    with part_path(root, part).open("wb") as file:
        for number, data in enumerate(islice(draw(start), PART), start):
            digest, (height, width, *_) = xxhash.xxh3_128_digest(data), simplejpeg.decode_jpeg_header(data)
            if digest not in known:
                known[digest] = file.tell()
                file.write(data)
            rows.append(
                {
                    "path": f"{name}/{number:08}.jpg",
                    "key": f"{number:08}",
                    "status": "kept",
                }
                | {"digest": digest, "original_bytes": len(data), "lossless": False}
                | {"original_width": width, "original_height": height, "width": width, "height": height}
                | {
                    "part": part,
                    "offset": known[digest],
                    "length": len(data),
                    "checksum": xxhash.xxh3_64_intdigest(data),
                }
            )
    return pa.Table.from_pylist(rows, RESIZED_ROWS)


def drawn(workspace: Workspace, name: str, draw: Draw, count: int) -> pa.Table:
    parts = dict(map_parts(partial(write_part, workspace.root, name, draw), range(0, count, PART), None))
    return pa.concat_tables(parts[number] for number in sorted(parts))[:count]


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


def planted(photos: list[Path], scratch: Path) -> tuple[Workspace, dict[str, list[int]]]:
    """A workspace of the photos and an edit of each, and the row of each edit. Its original comes next."""
    source, rng, rows = scratch / "planted", random.Random(0), {"everyday": [], "hard": []}
    source.mkdir()
    for number, (path, (name, edit)) in enumerate(zip(photos, cycle((EVERYDAY | HARD).items()))):
        photo = open_photo(path)
        edit(photo, rng).save(source / f"{number:06}-edited.jpg", quality=90)
        photo.save(source / f"{number:06}-original.jpg", quality=92)
        rows["hard" if name in HARD else "everyday"].append(2 * number)
    prep.resize(source, scratch / "work")
    return Workspace.open(scratch / "work"), rows


def measure(workspace: Workspace, rows: pa.Table) -> tuple[float, float, dict]:
    """Dedupe these rows from nothing. Returns seconds, peak GB over all processes, and the summary."""
    record = workspace.resized()
    workspace.commit("resize", record.settings, {"rows": rows}, record.details)
    shutil.rmtree(workspace.root / "cache", ignore_errors=True)
    command = [Path(sys.executable).with_name("prep"), "dedupe", workspace.root, "--json"]
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.PIPE)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))
        time.sleep(0.1)
    if process.returncode:
        sys.exit("prep dedupe failed")
    return time.perf_counter() - start, peak / 1e9, json.load(process.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("sizes", type=int, nargs="*")
    parser.add_argument("--degenerate", action="store_true", help="also identical files, frames and blanks")
    parser.add_argument("--scratch", type=Path)
    args = parser.parse_args()
    photos = sorted(args.photos.iterdir())

    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        workspace, edits = planted(photos, Path(scratch))
        real = workspace.table(workspace.resized(), RESIZED_ROWS.names)
        synthetic = drawn(workspace, "scene", scenes, max([PART, *args.sizes]))
        per_image = resize_seconds(photos, Path(scratch))
        print(f"{usable_cpus()} cores. Resize takes {per_image * 1e3:.2f} ms an image.\n")
        print("| Images | Seconds | × resize | Peak GB | Result |\n|---|---|---|---|---|")

        def report(title: str, rows: pa.Table, result: Callable[[dict], str]) -> None:
            seconds, peak, summary = measure(workspace, rows)
            ratio = seconds / per_image / len(rows)
            print(
                f"| {len(rows):,} {title} | {seconds:.1f} | {ratio:.2f} | {peak:.2f} | {result(summary)} |",
                flush=True,
            )

        def recall(summary: dict) -> str:
            cluster = joined_rows(workspace, "dedupe", [])["cluster"][: len(real)].to_pylist()
            tied = {
                kind: np.mean([cluster[n] is not None and cluster[n] == cluster[n + 1] for n in rows])
                for kind, rows in edits.items()
            }
            shares = " and ".join(f"{share:.1%} of {kind}" for kind, share in tied.items())
            return f"tied {shares} edits; largest cluster {summary['largest_cluster']}"

        for size in sorted(args.sizes):
            report("images", pa.concat_tables([real, synthetic])[: max(size, len(real))], recall)
        cases = (
            ("identical files", identical, 100_000),
            ("video frames", partial(frames, photos[0]), 10_000),
            ("blank images", blanks, 10_000),
        )
        for title, draw, count in cases if args.degenerate else ():
            rows = drawn(workspace, title.split()[0], draw, count)
            for size in (count // 10, count):
                report(
                    title,
                    rows[:size],
                    lambda s: f"kept {s['kept']:,}; largest cluster {s['largest_cluster']:,}",
                )


if __name__ == "__main__":
    main()
