"""Pictures with detail at every scale, edits of them, and a short way to run the stage."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import prep
from tests.helpers import put, rows


def scene(seed, width=320, height=240):
    """A photo-like picture, unlike that of any other seed."""
    rng = np.random.default_rng(seed)
    total = 0
    for across, weight in ((4, 0.4), (10, 0.3), (24, 0.2), (60, 0.1)):
        cells = Image.fromarray(rng.integers(0, 256, (across * 3 // 4, across, 3), np.uint8))
        total += weight * np.asarray(cells.resize((width, height), Image.Resampling.BICUBIC))
    return Image.fromarray(np.clip(2 * total - 128, 0, 255).astype(np.uint8))


def smaller(image, share=0.6):
    return image.resize((round(image.width * share), round(image.height * share)), Image.Resampling.LANCZOS)


def lettered(image, place, text, size=14, colour="black"):
    image = image.copy()
    ImageDraw.Draw(image).text(place, text, colour, ImageFont.load_default(size))
    return image


def page(seed):
    rng = np.random.default_rng(seed)
    words = ["invoice", "total", "of", "amount", "due", "the", "account", "number", "tax"]
    text = "\n".join(" ".join(rng.choice(words, 9)) for _ in range(30))
    sheet = Image.new("RGB", (480, 640), "white")
    ImageDraw.Draw(sheet).rectangle((30, 20, 450, 70), "navy")
    return lettered(sheet, (30, 90), text, 13)


def resized(folder, files, **options):
    """Add files to the source in `folder`, and return its workspace."""
    for name, content in files.items():
        put(folder / "src" / name, content)
    prep.resize(folder / "src", folder / "work", workers=1, **options)
    return folder / "work"


def deduped(work, **options):
    prep.dedupe(work, **{"workers": 1, **options})
    return rows(work)


def keepers(found):
    """For each duplicate, the path that it was dropped for."""
    return {path: row["duplicate_of"] for path, row in found.items() if row["status"] == "duplicate"}


def with_status(found, status):
    return {path for path, row in found.items() if row["status"] == status}


def tied(found, *paths):
    clusters = {found[path]["cluster"] for path in paths}
    return len(clusters) == 1 and None not in clusters
