"""The time and memory that reading COCO's annotations takes, beside pycocotools.

    python benchmarks/coco_annotations.py SCRATCH [--images 118000] [--objects 860000]

The file is generated at the size of train2017's, with its share of crowds. The images are empty files, as
neither side opens one. Each side runs in a process of its own, imports included. Ours is the whole scan: it
also lists the images, pairs them with the file, and checks every object. Linux only.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

WIDTH, HEIGHT, CLASSES, SHAPES = 640, 480, 80, 2000
FILE = "annotations/instances_train2017.json"
SIDES = {
    "pycocotools": f"""
from pycocotools.coco import COCO
count = len(COCO(root + "/{FILE}").anns)
""",
    "shardprep": """
from pathlib import Path
from prep.fields import kind_of
from prep.options.resize import ResizeOptions
from prep.sources.scan import scan
found = scan(ResizeOptions(root, root + ".work"), Path(root + ".spool"))
count = kind_of(found.schema["objects"]).counts(found.rows).sum()
""",
}


def shape(rng, is_crowd):
    """The keys of an annotation that say where it is."""
    start, size = rng.uniform(0, (WIDTH / 2, HEIGHT / 2)), rng.uniform(8, (WIDTH / 2, HEIGHT / 2))
    if is_crowd:
        ends = np.sort(rng.choice(WIDTH * HEIGHT, 600, replace=False))
        counts = np.diff([0, *ends, WIDTH * HEIGHT]).tolist()
        segmentation = {"counts": counts, "size": [HEIGHT, WIDTH]}
    else:
        angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(6, 45)))
        corners = start + size * (1 + np.stack([np.cos(angles), np.sin(angles)], axis=1)) / 2
        segmentation = [corners.round(2).ravel().tolist()]
    box = np.round([*start, *size], 2).tolist()
    keys = {"segmentation": segmentation, "area": size.prod(), "iscrowd": int(is_crowd), "bbox": box}
    return json.dumps(keys, separators=(",", ": "))[1:-1]


def generate(root, images, objects):
    rng, names = np.random.default_rng(0), [f"{number:012}.jpg" for number in range(images)]
    (root / "train2017").mkdir(parents=True)
    (root / FILE).parent.mkdir()
    for name in names:
        (root / "train2017" / name).touch()
    listed = [
        {"id": at, "file_name": name, "width": WIDTH, "height": HEIGHT} for at, name in enumerate(names)
    ]
    categories = [{"id": at + 1, "name": f"class {at}"} for at in range(CLASSES)]
    shapes = [shape(rng, is_crowd=at < SHAPES * 0.012) for at in range(SHAPES)]
    draws = rng.integers(0, (SHAPES, images, CLASSES), (objects, 3)).tolist()
    with (root / FILE).open("w") as file:
        file.write(json.dumps({"images": listed, "categories": categories})[:-1] + ', "annotations": [')
        file.writelines(
            f'{"," * (at > 0)}{{{shapes[own]},"image_id": {image},"category_id": {kind + 1},"id": {at}}}'
            for at, (own, image, kind) in enumerate(draws)
        )
        file.write("]}")


def measure(code, root, objects):
    """Seconds, and the peak of resident memory in MB."""
    start = time.perf_counter()
    program = f"root = {str(root)!r}{code}assert count == {objects}, count"
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit("A side failed.")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scratch", help="a folder with room for 500 MB")
    parser.add_argument("--images", type=int, default=118_000)
    parser.add_argument("--objects", type=int, default=860_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
        root = Path(folder, "coco")
        generate(root, args.images, args.objects)
        megabytes = (root / FILE).stat().st_size / 1e6
        print(f"{args.objects:,} objects in {args.images:,} images: {megabytes:,.0f} MB of JSON")
        figures = {name: measure(code, root, args.objects) for name, code in SIDES.items()}
    for name, (seconds, peak) in figures.items():
        print(f"{name:12} {seconds:5.1f} s {peak:7,.0f} MB")
    ratios = np.divide(figures["shardprep"], figures["pycocotools"])
    print("shardprep takes {:.2f} times the time and {:.2f} times the memory".format(*ratios))


if __name__ == "__main__":
    main()
