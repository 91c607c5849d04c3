"""The quality flags beside cleanvision's, on photos with planted faults and on sets that only look spoilt.

    python -m venv peer && peer/bin/pip install cleanvision
    python benchmarks/quality.py photos/ --cleanvision peer/bin/python --sets cifair/
    python benchmarks/quality.py photos/ --cost [--masks DIR]

A spoilt photo counts as found if it gets the flag of its fault. Any other image counts as flagged if it gets
any flag. `--cost` gives the share of `prep run`'s CPU time that the flags and the other findings take.
"""

import argparse
import json
import logging
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

import prep
from prep.executors import map_parts
from prep.images import masks as images_masks
from prep.images import pipeline
from prep.stages.dedupe import stage as dedupe_stage
from prep.stages.resize import stage as resize_stage
from prep.stages.split import stage as split_stage

Flags = dict[str, set[str]]
rng = np.random.default_rng(0)

PEER = """
import json, sys
from cleanvision import Imagelab
names = {"blurry": "blurry", "dark": "dark", "light": "bright", "low_information": "blank",
         "odd_size": "odd-size", "odd_aspect_ratio": "odd-shape"}
lab = Imagelab(data_path=sys.argv[1], verbose=False)
lab.find_issues({name: {} for name in names}, n_jobs=1, verbose=False)
rows = lab.issues.iterrows()
print(json.dumps({path: [names[n] for n in names if row[f"is_{n}_issue"]] for path, row in rows}))
"""


def toned(image: Image.Image, curve: Callable[[np.ndarray], np.ndarray], noise: float = 0) -> Image.Image:
    values = 255 * curve(np.asarray(image) / 255)
    values += rng.normal(0, noise, values.shape) if noise else 0
    return Image.fromarray(values.clip(0, 255).round().astype(np.uint8))


def soft(image: Image.Image, share: float) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(min(image.size) * share))


def shaken(image: Image.Image, share: float) -> Image.Image:
    reach, angle = max(2, round(min(image.size) * share / 2)), rng.uniform(0, np.pi)
    x, y = round(reach * np.cos(angle)), round(reach * np.sin(angle))
    kernel = np.zeros((2 * reach + 1,) * 2, np.float32)
    cv2.line(kernel, (reach - x, reach - y), (reach + x, reach + y), 1)
    return Image.fromarray(cv2.filter2D(np.asarray(image), -1, kernel / kernel.sum()))


def shrunk(image: Image.Image, times: int) -> Image.Image:
    return image.resize((image.width // times, image.height // times), Image.Resampling.LANCZOS)


FAULTS: dict[tuple[str, str], Callable[[Image.Image], Image.Image]] = {
    ("blurry", "Gaussian, 1/150 of the side"): lambda image: soft(image, 1 / 150),
    ("blurry", "Gaussian, 1/30"): lambda image: soft(image, 1 / 30),
    ("blurry", "Gaussian, 1/80, then noise"): lambda image: toned(soft(image, 1 / 80), lambda v: v, 5),
    ("blurry", "Shaken by 1/20"): lambda image: shaken(image, 1 / 20),
    ("blurry", "Enlarged 8 times"): lambda image: shrunk(image, 8).resize(image.size),
    ("dark", "A quarter of the levels"): lambda image: toned(image, lambda v: v / 4),
    ("dark", "A tenth, with noise"): lambda image: toned(image, lambda v: v / 10, 4),
    ("dark", "Gamma 3, halved"): lambda image: toned(image, lambda v: v**3 / 2),
    ("bright", "70% white"): lambda image: toned(image, lambda v: 0.7 + 0.3 * v),
    ("bright", "160 levels added"): lambda image: toned(image, lambda v: v + 160 / 255),
    ("bright", "Levels times 5"): lambda image: toned(image, lambda v: 5 * v),
    ("blank", "One colour"): lambda image: toned(image, lambda v: 0 * v + rng.random(3)),
    ("blank", "One colour, with noise"): lambda image: toned(image, lambda v: 0 * v + rng.random(3), 6),
    ("odd-size", "A tenth of the side"): lambda image: shrunk(image, 10),
    ("odd-shape", "A strip of 5:1"): lambda image: image.crop((0, 0, image.width, image.width // 5)),
}


def on_white(image: Image.Image) -> Image.Image:
    side, page = int(rng.integers(120, 380)), Image.new("RGB", (400, 400), "white")
    outline = Image.new("L", (side, side))
    ImageDraw.Draw(outline).ellipse((side * rng.uniform(0, 0.6), 0, side, side), 255)
    page.paste(ImageOps.fit(image, (side, side)), (200 - side // 2,) * 2, outline)
    return page


def page_of_text(_: Image.Image) -> Image.Image:
    page = Image.new("L", (620, 877), int(rng.integers(235, 256)))
    for line in range(rng.integers(2, 45)):
        words = "".join(rng.choice(list("etaoinshrdlu   "), rng.integers(40, 80)))
        ImageDraw.Draw(page).text((50, 60 + 17 * line), words, 20, ImageFont.load_default(13))
    return toned(page, lambda v: v, 2)


LOOKS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "Soft and grey, as X-rays are": lambda image: toned(
        soft(image.convert("L"), rng.uniform(1 / 150, 1 / 60)), lambda v: 0.1 + 0.7 * v, 2
    ),
    "Night shots": lambda image: toned(image, lambda v: v**2 * rng.uniform(0.12, 0.4), 2),
    "Pages of text": page_of_text,
    "Products on white": on_white,
}


def ours(folder: Path, scratch: Path, **options: object) -> Flags:
    work = Path(tempfile.mkdtemp(dir=scratch))
    prep.resize(folder, work, layout=["**/*"], workers=1, **options)
    prep.dedupe(work, drop="none", tie="exact", workers=1)
    return {row["path"]: set(row["flags"] or ()) for row in prep.list_rows(work)}


def theirs(folder: Path, python: str | None) -> Flags:
    if python is None:
        return {}
    done = subprocess.run([python, "-c", PEER, folder.absolute()], capture_output=True, text=True, check=True)
    found = json.loads(done.stdout.splitlines()[-1])
    return {str(Path(path).relative_to(folder.absolute())): set(flags) for path, flags in found.items()}


def row(name: str, results: Iterable[Flags], prefix: str = "", flag: str | None = None) -> None:
    hits = [
        [flag in f if flag else bool(f) for p, f in one.items() if p.startswith(prefix)] for one in results
    ]
    print(f"| {name} | {len(hits[-1])} |", *(f"{np.mean(one):.1%} |" if one else "|" for one in hits))


def opened(path: Path) -> Image.Image:
    with Image.open(path) as image:
        image.thumbnail((600, 600))
        return Image.fromarray(np.asarray(image.convert("RGB")))


def compare(args: argparse.Namespace, scratch: Path) -> None:
    paths, planted = sorted(args.photos.iterdir()), scratch / "planted"

    def write(folder: Path, prefix: str, change: Callable[[Image.Image], Image.Image], count: int) -> None:
        folder.mkdir(exist_ok=True)
        for number in rng.choice(len(paths), min(count, len(paths)), replace=False):
            change(opened(paths[number])).save(folder / f"{prefix}-{number}.jpg", quality=92)

    write(planted, "good", lambda image: image, len(paths))
    for number, spoil in enumerate(FAULTS.values()):
        write(planted, str(number), spoil, args.each)
    print("| Images | Count | cleanvision | shardprep, `--fit pad` | shardprep |\n|---|---|---|---|---|")

    def results(folder: Path) -> list[Flags]:
        return [theirs(folder, args.cleanvision), ours(folder, scratch, fit="pad"), ours(folder, scratch)]

    found = results(planted)
    for number, (flag, how) in enumerate(FAULTS):
        row(f"`{flag}`: {how}", found, f"{number}-", flag)
    wanted = {str(number): flag for number, (flag, _) in enumerate(FAULTS)}
    right = [{p: f & {wanted[p.split("-")[0]]} for p, f in one.items() if "good" not in p} for one in found]
    row("**All planted faults**", right)
    row("**Untouched photos beside them**", found, "good")
    for number, (name, change) in enumerate(LOOKS.items()):
        write(scratch / str(number), "all", change, 5 * args.each)
        row(name, results(scratch / str(number)))
    for folder in args.sets:
        row(folder.name, results(folder))


def cost(photos: Path, scratch: Path, masks: str | None) -> None:
    """Everything runs in this process, even decoding. A first run pays for the imports."""
    spent: Counter[str] = Counter()

    def timed(function: Callable[..., object]) -> Callable[..., object]:
        def call(*args: object) -> object:
            start = time.thread_time()  # Other threads read ahead meanwhile.
            result = function(*args)
            spent[function.__name__] += time.thread_time() - start
            return result

        return call

    steps = (
        (pipeline, "measure"),
        (images_masks, "count_values"),
        (dedupe_stage, "flag"),
        (dedupe_stage, "tally_columns"),
        (split_stage, "examine"),
    )
    ways = {"The default": {}, "--hash": {"hash": "phash"}, "Exact": {"drop": "exact", "tie": "exact"}}
    prep.run(photos, scratch / "first", workers=1, masks=masks)
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(resize_stage, "map_parts", lambda *args, **_: map_parts(*args)))
        for module, name in steps:
            stack.enter_context(mock.patch.object(module, name, timed(getattr(module, name))))
        for number, (way, options) in enumerate(ways.items()):
            spent.clear()
            start = time.process_time()
            images = prep.run(photos, scratch / str(number), workers=1, masks=masks, **options).dedupe.images
            rest = time.process_time() - start - spent.total()
            each = ", ".join(f"{name} {1e6 * seconds / images:.0f}" for name, seconds in spent.items())
            print(f"{way}: {spent.total() / rest:.1%} on top of the rest (microseconds an image: {each})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path, help="a folder of ordinary photos")
    parser.add_argument("--cleanvision", metavar="PYTHON", help="an interpreter that has it")
    parser.add_argument("--sets", type=Path, nargs="*", default=[], help="more folders of sound images")
    parser.add_argument("--each", type=int, default=20, help="photos with each fault")
    parser.add_argument("--cost", action="store_true")
    parser.add_argument("--masks", help="with --cost: as for `prep run`")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        if args.cost:
            cost(args.photos, Path(scratch), args.masks)
        else:
            compare(args, Path(scratch))


if __name__ == "__main__":
    main()
