"""How fast a GPU trains on our loader, beside `ImageFolder` and a batch that never leaves the GPU.

    python benchmarks/gpu.py PHOTOS [--workers 2 8] [--models resnet50] [--rounds 3]

The JPEGs in PHOTOS are repeated to 50,000 files. Every loader takes a random resized crop to 224, flips it
and normalises it, in pinned batches of 256. The model trains in bfloat16, channels last, with SGD. The
model `none` only receives the batches. Timing starts once the batches that workers make ahead are used up.
"""

import argparse
import logging
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, cycle, islice, repeat
from pathlib import Path

import torch
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder
from torchvision.models import get_model

import prep
from loaders import ShardDataset, ShardLoader

BATCH, SIDE, CLASSES = 256, 224, 10
TRANSFORM = transforms.Compose(
    [
        transforms.RandomResizedCrop(SIDE),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
)
OURS = "`ShardLoader`"


def prepare(photos: Path, scratch: Path, count: int) -> None:
    files = [photo.read_bytes() for photo in sorted(photos.iterdir())]
    for number, data in enumerate(islice(cycle(files), count)):
        (folder := scratch / "originals" / f"class{number % CLASSES}").mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.jpg").write_bytes(data + b"%d" % number)  # which makes it new to resize
    prep.resize(scratch / "originals", scratch / "work")
    prep.shard(scratch / "work", scratch / "shards")
    prep.shard(scratch / "work", scratch / "resized", format="folder")


def trainer(name: str) -> Callable[[torch.Tensor, torch.Tensor], None]:
    if name == "none":
        return lambda images, labels: None
    model = get_model(name, num_classes=CLASSES).to("cuda", memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.001, momentum=0.9)

    def step(images: torch.Tensor, labels: torch.Tensor) -> None:
        with torch.autocast("cuda", torch.bfloat16):
            torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def ours(shards: Path, workers: int) -> Iterable:
    dataset = ShardDataset(shards, "train", TRANSFORM)
    loader = ShardLoader(
        dataset, BATCH, num_workers=workers, drop_last=True, device="cuda", channels_last=True
    )
    return chain.from_iterable(repeat(loader))


def image_folder(folder: Path, workers: int) -> Iterator:
    options = {"shuffle": True, "drop_last": True, "pin_memory": True, "persistent_workers": True}
    loader = DataLoader(ImageFolder(folder, TRANSFORM), BATCH, num_workers=workers, **options)
    for batch in chain.from_iterable(repeat(loader)):
        images, labels = (tensor.to("cuda", non_blocking=True) for tensor in batch)
        yield images.contiguous(memory_format=torch.channels_last), labels


def resident() -> Iterable:
    images = torch.randn(BATCH, 3, SIDE, SIDE, device="cuda").contiguous(memory_format=torch.channels_last)
    return repeat((images, torch.randint(CLASSES, (BATCH,), device="cuda")))


def rate(batches: Iterable, step: Callable, workers: int, seconds: float) -> float:
    """Images a second. Workers deliver in waves, so whole waves are timed."""

    def waves(count: int) -> int:
        for batch in islice(batches, count * workers):
            step(*batch)
        return count * workers * BATCH

    waves(4)
    torch.cuda.synchronize()
    start, images = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        images += waves(1)
    torch.cuda.synchronize()
    return images / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path, help="a folder with nothing but JPEGs")
    parser.add_argument("--workers", type=int, nargs="+", default=[2, 8])
    parser.add_argument("--models", nargs="+", default=["resnet50"], help="torchvision's, or none")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="of each timing")
    parser.add_argument("--count", type=int, default=50_000)
    args = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("torch sees no GPU")
    torch.backends.cudnn.benchmark = True
    logging.getLogger("loaders").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        prepare(args.photos, scratch := Path(folder), args.count)
        feeds = {
            OURS: lambda workers: ours(scratch / "shards", workers),
            "`ImageFolder`": lambda workers: image_folder(scratch / "resized/train", workers),
            "`ImageFolder`, originals": lambda workers: image_folder(scratch / "originals", workers),
            "No loading": lambda workers: resident(),
        }
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
        print("| Model | Workers | Loader | Images/s | Our speed |", "|---|---|---|---|---|", sep="\n")
        for model in args.models:
            step = trainer(model)
            for workers in args.workers:
                rounds = [
                    {name: rate(feed(workers), step, workers, args.seconds) for name, feed in feeds.items()}
                    for _ in range(args.rounds)
                ]
                for name in list(feeds)[: -1 if model == "none" else None]:
                    ratios = sorted(one[OURS] / one[name] for one in rounds)
                    ratio = f"{statistics.median(ratios):.2f}× ({ratios[0]:.2f}–{ratios[-1]:.2f})"
                    speed = statistics.median(one[name] for one in rounds)
                    cells = (model, workers, name, f"{speed:,.0f}", "" if name == OURS else ratio)
                    print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
