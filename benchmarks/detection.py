"""CPU time of detection batches, beside torchvision's `CocoDetection` with the same v2 transform.

    python benchmarks/detection.py PHOTOS [--rounds 3]

The JPEGs in PHOTOS get seven generated boxes each, as in COCO. Both sides read the same stored JPEGs,
in this process and on one thread, by turns. A figure is their time over ours: more is better.
"""

import argparse
import json
import logging
import statistics
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.datasets import CocoDetection, wrap_dataset_for_transforms_v2
from torchvision.transforms import v2

import prep
from loaders import ShardDataset, ShardLoader

SIZE, BOXES, BATCH = 320, 7, 16
FLIP = v2.RandomHorizontalFlip()
RECIPES = {
    "Resize and flip": [v2.Resize((SIZE, SIZE)), FLIP],
    "Random resized crop and flip": [v2.RandomResizedCrop(SIZE, (0.3, 1)), FLIP],
    "The same with ColorJitter": [
        v2.RandomResizedCrop(SIZE, (0.3, 1)),
        FLIP,
        v2.ColorJitter(0.4, 0.4, 0.4, 0.1),
    ],
    "SSD's": [
        v2.RandomPhotometricDistort(),
        v2.RandomZoomOut(),
        v2.RandomIoUCrop(),
        FLIP,
        v2.Resize((SIZE, SIZE)),
    ],
}


def annotate(photos: Path, file: Path) -> None:
    rng, images, annotations = np.random.default_rng(0), [], []
    for number, photo in enumerate(sorted(photos.iterdir())):
        with Image.open(photo) as image:
            images.append(
                {"id": number, "file_name": photo.name, "width": image.width, "height": image.height}
            )
        for corners in np.sort(rng.random((BOXES, 2, 2)), 1) * image.size:
            box = [*corners[0].tolist(), *(corners[1] - corners[0]).tolist()]
            annotations.append({"id": len(annotations), "image_id": number, "category_id": 1, "bbox": box})
    categories = [{"id": 1, "name": "thing"}]
    file.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))


def stacked(samples: list) -> tuple:
    images, objects = zip(*samples, strict=True)
    return torch.stack(images), objects


def seconds_each(batches: Iterable) -> float:
    start = time.process_time()
    count = sum(len(objects) for _, objects in batches)
    return (time.process_time() - start) / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path, help="a folder with nothing but JPEGs")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    torch.set_num_threads(1)
    logging.getLogger("loaders").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        labels, out, export = (Path(scratch, name) for name in ("coco.json", "out", "export"))
        annotate(args.photos, labels)
        prep.run(args.photos, out, labels=labels, size=SIZE, ratios="train=1")
        prep.shard(f"{out}.work", export, format="coco")
        files = (export / "images/train", str(export / "annotations/instances_train.json"))
        lines = []
        for name, steps in RECIPES.items():
            ending = [v2.SanitizeBoundingBoxes(), v2.ToDtype(torch.float32, scale=True)]
            transform = v2.Compose([v2.ToImage(), *steps, *ending])
            dataset = ShardDataset(out, transform=transform, fields=("image", "objects"))
            ours = ShardLoader(dataset, BATCH, num_workers=0)
            coco = wrap_dataset_for_transforms_v2(
                CocoDetection(*files, transforms=transform), ["boxes", "labels"]
            )
            theirs = DataLoader(coco, BATCH, shuffle=True, collate_fn=stacked)
            ratios = sorted(seconds_each(theirs) / seconds_each(ours) for _ in range(args.rounds))
            fused = "no" if "as given" in repr(ours) else "yes"
            lines.append(
                f"| {name} | {fused} | {statistics.median(ratios):.1f}× ({ratios[0]:.1f}–{ratios[-1]:.1f}) |"
            )
    print("| Transform | Fused | Our speed |", "|---|---|---|", *lines, sep="\n")


if __name__ == "__main__":
    main()
