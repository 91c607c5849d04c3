"""Resize beside a plain Pillow loop, and the loader beside webdataset and ImageFolder.

    python benchmarks/speed.py PHOTOS [MORE_PHOTOS ...] [--rounds 3]

Each folder's photos are repeated, with distinct trailing bytes, to about 400 MB. Resize is the whole command,
against a process pool that opens, converts, resizes with Lanczos and saves. The loaders then read the first
folder's resized JPEGs with a random resized crop to 224 and a flip, in batches of 64, after ten batches of
warm-up. All use every core and the page cache, and take turns; the medians are printed.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from PIL import Image

import prep
from prep.executors import map_parts, usable_cpus

SOURCE_BYTES = 400e6
BATCH, WARM_UP = 64, 10


def repeat_photos(folder: Path, target: Path) -> list[Path]:
    photos = sorted(folder.iterdir())
    count = round(SOURCE_BYTES / statistics.mean(path.stat().st_size for path in photos))
    files = [target / str(number % 10) / f"{number}.jpg" for number in range(count)]
    for file, photo in zip(files, cycle(photos)):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(photo.read_bytes() + file.name.encode())
    return files


def plain_resize(target: Path, files: list[Path]) -> None:
    for file in files:
        image = Image.open(file).convert("RGB")
        size = [round(side * 256 / min(image.size)) for side in image.size]
        image.resize(size, Image.Resampling.LANCZOS).save(target / file.name, quality=90)


def resize_rate(name: str, files: list[Path], scratch: Path) -> float:
    target = scratch / name
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir()
    start = time.perf_counter()
    if name == "work":
        command = [sys.executable, "-m", "prep", "resize", scratch / "source", target]
        subprocess.run(command, check=True, capture_output=True)
    else:
        list(map_parts(partial(plain_resize, target), [files[i::32] for i in range(32)], None))
    return len(files) / (time.perf_counter() - start)


def loader_rate(loader: Iterable) -> float:
    batches = iter(loader)
    list(islice(batches, WARM_UP))
    start = time.perf_counter()
    return sum(len(images) for images, _ in batches) / (time.perf_counter() - start)


def compare(
    title: str, peer: str, ours: Callable[[], float], theirs: Callable[[], float], rounds: int
) -> None:
    trials = [(ours(), theirs()) for _ in range(rounds)]
    ratios = sorted(one / other for one, other in trials)
    rates = [statistics.median(column) for column in zip(*trials, strict=True)]
    print(
        f"| {title} | {rates[0]:,.0f} | {peer} | {rates[1]:,.0f} "
        f"| {statistics.median(ratios):.1f}× ({ratios[0]:.1f} to {ratios[-1]:.1f}) |",
        flush=True,
    )


def compare_loaders(scratch: Path, rounds: int) -> None:
    import torch
    import webdataset
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms

    from loaders import ShardDataset, ShardLoader

    out, folder, workers = scratch / "out", scratch / "folder", usable_cpus()
    prep.shard(scratch / "work", out)
    shards = sorted(map(str, out.glob("train-*.tar")))
    for shard in shards:
        with tarfile.open(shard) as tar:
            tar.extractall(folder / "all", [m for m in tar if m.name.endswith(".jpg")], filter="data")

    crop = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    to_bytes = transforms.Compose([*crop, transforms.PILToTensor()])
    normalize = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    to_floats = transforms.Compose([*crop, transforms.ToTensor(), normalize])
    stream = webdataset.WebDataset(shards, shardshuffle=False).decode("pil").to_tuple("jpg", "cls")
    for dtype, transform, peer, dataset in (
        (torch.uint8, to_bytes, "webdataset", stream.map_tuple(to_bytes, int)),
        (torch.float32, to_floats, "ImageFolder", datasets.ImageFolder(folder, to_floats)),
    ):
        ours = ShardLoader(ShardDataset(out, transform=transform), BATCH, num_workers=workers)
        theirs = DataLoader(dataset, BATCH, shuffle=peer == "ImageFolder", num_workers=workers)
        compare(f"Load, {dtype}", peer, partial(loader_rate, ours), partial(loader_rate, theirs), rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print("| Work | Images a second | Peer | Its images a second | Ratio (range) |\n|---|---|---|---|---|")
    for folder in arguments.folders:
        with tempfile.TemporaryDirectory() as temporary:
            scratch = Path(temporary)
            files = repeat_photos(folder, scratch / "source")
            ours, theirs = (partial(resize_rate, name, files, scratch) for name in ("work", "plain"))
            compare(f"Resize {len(files):,} of {folder.name}", "Pillow", ours, theirs, arguments.rounds)
            if folder == arguments.folders[0]:
                compare_loaders(scratch, arguments.rounds)


if __name__ == "__main__":
    main()
