"""A small photo collection with the faults of a real one, drawn from a seed."""

import shutil
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

CLASSES = ("circles", "squares", "triangles")
PATIENTS, SHOTS = 30, 4
ORIENTATION = 0x0112

DESCRIPTION = f"""\
{PATIENTS * SHOTS} pictures of {PATIENTS} patients in {len(CLASSES)} classes, among them 12-megapixel JPEGs, \
grey, RGBA and sideways ones;
planted: 3 exact copies, 3 smaller copies, 2 mirrored variants, 1 broken file and 1 hidden file"""


def make_collection(root: Path) -> None:
    rng = np.random.default_rng(0)
    for number in range(PATIENTS * SHOTS):
        patient = number // SHOTS
        label = CLASSES[patient % len(CLASSES)]
        path = root / label / f"patient{patient:02}_shot{number % SHOTS}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        picture = _picture(rng, label)
        _save(picture, path, number)
        if number % 40 == 5:
            shutil.copyfile(path, path.with_stem(f"{path.stem} (copy)"))
        elif number % 40 == 6:
            ImageOps.scale(picture, 0.5).save(path.with_stem(f"{path.stem}_small"), quality=75)
        elif number % 60 == 7:
            ImageOps.mirror(picture).save(path.with_stem(f"{path.stem}_mirrored"), quality=90)
    whole = path.read_bytes()
    path.with_stem(f"{path.stem}_cut").write_bytes(whole[: len(whole) // 2])
    (root / ".DS_Store").write_bytes(b"\0")


def _picture(rng: np.random.Generator, label: str) -> Image.Image:
    cells = rng.integers(0, 256, (9, 12, 3), np.uint8)
    picture = Image.fromarray(cells).resize((800, 600), Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(picture)
    for x, y, radius in rng.integers((0, 0, 20), (800, 600, 70), (25, 3)).tolist():
        sides = {"circles": 60, "squares": 4, "triangles": 3}[label]
        draw.regular_polygon((x, y, radius), sides, fill=tuple(rng.integers(0, 256, 3).tolist()))
    return picture


def _save(picture: Image.Image, path: Path, number: int) -> None:
    match number % 20:
        case 0:
            picture.resize((4000, 3000), Image.Resampling.BILINEAR).save(path, quality=92)
        case 1:
            picture.convert("L").save(path, quality=90)
        case 2:
            picture.putalpha(ImageOps.invert(Image.radial_gradient("L")).resize(picture.size))
            picture.save(path.with_suffix(".png"))
        case 3:
            exif = Image.Exif()
            exif[ORIENTATION] = 6
            picture.transpose(Image.Transpose.ROTATE_90).save(path, quality=90, exif=exif)
        case _:
            picture.save(path, quality=90)
