"""The edits and the look-alikes that the dedupe benchmarks plant among real photos."""

import random
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

Edit = Callable[[Image.Image, random.Random], Image.Image]
WORDS = "account amount balance date due invoice item net number order paid price tax total unit".split()  # noqa: SIM905


def open_photo(path: Path) -> Image.Image:
    photo = Image.open(path).convert("RGB")
    photo.info.clear()
    photo.thumbnail((600, 600))
    return photo


def cut(image: Image.Image, across: float, down: float, x: float, y: float) -> Image.Image:
    """Keep the given shares of the sides, with `x` and `y` of the slack before them."""
    width, height = image.size
    left, top = width * (1 - across) * x, height * (1 - down) * y
    return image.crop((left, top, left + width * across, top + height * down))


def crop(least: float, most: float) -> Edit:
    return lambda image, rng: cut(
        image, rng.uniform(least, most), rng.uniform(least, most), rng.random(), rng.random()
    )


def zoom(image: Image.Image, rng: random.Random) -> Image.Image:
    share = rng.uniform(0.7, 1)
    return cut(image, share, share, 0.5, 0.5)


def colour(rng: random.Random) -> tuple[int, ...]:
    return tuple(rng.randrange(256) for _ in range(3))


def watermark(image: Image.Image, rng: random.Random) -> Image.Image:
    marked = image.copy()
    font = ImageFont.load_default(max(8, min(image.size) // 14))
    place = image.width * 0.04, image.height * rng.choice([0.04, 0.88])
    ImageDraw.Draw(marked).text(place, "photos.example", "white", font, stroke_width=1, stroke_fill=0)
    return marked


def noise(image: Image.Image, rng: random.Random) -> Image.Image:
    pixels = np.asarray(image)
    grain = np.random.default_rng(rng.getrandbits(32)).normal(0, 15, pixels.shape)
    return Image.fromarray(np.clip(pixels + grain, 0, 255).astype(np.uint8))


def bar(image: Image.Image, rng: random.Random) -> Image.Image:
    sides = [0, 0, 0, 0]
    side = rng.randrange(4)
    sides[side] = round(image.size[side % 2] * rng.uniform(0.1, 0.35))
    return ImageOps.expand(image, tuple(sides), rng.choice(["black", "white", colour(rng)]))


def caption(image: Image.Image, rng: random.Random) -> Image.Image:
    height, above = round(image.height * rng.uniform(0.12, 0.3)), rng.random() < 0.5
    paper, ink = rng.sample(["black", "white"], 2)
    framed = ImageOps.expand(image, (0, height, 0, 0) if above else (0, 0, 0, height), paper)
    middle = image.width / 2, height / 2 + (0 if above else image.height)
    font = ImageFont.load_default(max(8, height * 0.4))
    ImageDraw.Draw(framed).text(middle, " ".join(rng.choices(WORDS, k=4)), ink, font, "mm")
    return framed


def sticker(image: Image.Image, rng: random.Random) -> Image.Image:
    covered, side = image.copy(), min(image.size) * rng.uniform(0.2, 0.4)
    x, y = rng.uniform(0, image.width - side), rng.uniform(0, image.height - side)
    draw = ImageDraw.Draw(covered)
    draw.ellipse((x, y, x + side, y + side), colour(rng), "black", 3)
    draw.text((x + side / 2, y + side / 2), "SALE", "white", ImageFont.load_default(side / 3), "mm")
    return covered


def turn(least: float, most: float) -> Edit:
    return lambda image, rng: image.rotate(
        rng.choice([-1, 1]) * rng.uniform(least, most), Image.Resampling.BILINEAR
    )


COPIES: dict[str, tuple[Edit, str, int]] = {
    "JPEG at quality 50": (lambda image, _: image, "jpg", 50),
    "WebP at quality 75": (lambda image, _: image, "webp", 75),
    "rescaled to 40-90%": (lambda image, rng: ImageOps.scale(image, rng.uniform(0.4, 0.9)), "jpg", 90),
}
"""Each with the extension and quality that it is saved with."""

EVERYDAY: dict[str, Edit] = {
    "squashed": lambda image, _: image.resize((image.width, image.height * 3 // 5)),
    "grey": lambda image, _: ImageOps.grayscale(image),
    "lighter or darker": lambda image, rng: ImageEnhance.Brightness(image).enhance(rng.choice([0.7, 1.3])),
    "blurred": lambda image, _: image.filter(ImageFilter.GaussianBlur(max(image.size) / 250)),
    "noisy": noise,
    "mirrored": lambda image, _: ImageOps.mirror(image),
    "quarter turn": lambda image, rng: image.rotate(90 * rng.randint(1, 3), expand=True),
    "watermark": watermark,
    "border": lambda image, rng: ImageOps.expand(image, min(image.size) // 12, colour(rng)),
    "letterbox": lambda image, _: ImageOps.pad(image, (max(image.size),) * 2, color="grey"),
    "centre square": lambda image, _: ImageOps.fit(image, (min(image.size),) * 2),
    "centre 70-100%": zoom,
    "crop to 80-100%": crop(0.8, 1),
    "tilt to 12 degrees": turn(0, 12),
    "repost": lambda image, rng: watermark(ImageOps.mirror(crop(0.85, 1)(image, rng)), rng).reduce(2),
}

HARD: dict[str, Edit] = {
    "bar on one side": bar,
    "caption": caption,
    "sticker": sticker,
    "crop to 60-80%": crop(0.6, 0.8),
    "crop to 50-60%": crop(0.5, 0.6),
    "turn of 15-45 degrees": turn(15, 45),
}


def page(rng: random.Random) -> Image.Image:
    """One of endless pages that share a letterhead and a layout."""
    sheet = Image.new("RGB", (480, 640), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    draw.rectangle((32, 24, 448, 72), "navy")
    for y in range(96, 610, 20):
        draw.text((36, y), " ".join(rng.choices(WORDS, k=9)), "black", font)
    return sheet


def smooth_object(rng: random.Random) -> Image.Image:
    """A shaded, faintly mottled egg on white, as in a product catalogue."""
    y, x = np.mgrid[-1:1:400j, -1:1:400j]
    angle = rng.uniform(0, np.pi)
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    girth = rng.uniform(0.4, 0.6) * (1 + rng.uniform(0, 0.25) * along)
    rim = np.hypot(along / rng.uniform(0.65, 0.8), across / girth)
    light = np.hypot(x - rng.uniform(-0.3, 0.3), y - rng.uniform(-0.3, 0.3))
    grain = Image.frombytes("L", (20, 20), rng.randbytes(400)).resize((400, 400), Image.Resampling.BICUBIC)
    shade = 1 - 0.45 * light + (np.asarray(grain) - 128.0) / 2500
    body = shade[..., None] * [rng.uniform(120, 240) for _ in range(3)]
    cover = np.clip((1 - rim) * 100, 0, 1)[..., None]
    return Image.fromarray(np.clip(cover * body + (1 - cover) * 255, 0, 255).astype(np.uint8))


def lookalikes(rng: random.Random) -> Iterator[tuple[str, Image.Image]]:
    """Different pictures that plain hashes confuse, each with its kind."""
    for _ in range(60):
        yield "page", page(rng)
        yield "egg", smooth_object(rng)
    for levels in np.ndindex(3, 3, 3):
        yield "flat", Image.new("RGB", (320, 240), tuple(120 * level for level in levels))
