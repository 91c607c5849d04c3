"""Made-up photos with hard edges and a full range of tones, and ways to spoil them."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter


def photo(seed, size=(96, 72)):
    rng = np.random.default_rng(seed)
    image = Image.fromarray(rng.integers(40, 216, (3, 4, 3), np.uint8)).resize(size, Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(image)
    for colour in [*map(tuple, rng.integers(0, 256, (20, 3)).tolist()), "black", "white"]:
        (x, y), radius = rng.uniform(0.1, 0.9, 2) * size, rng.uniform(0.05, 0.15) * min(size)
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), colour)
    return image


SPOILERS = {
    "blurry": lambda image: image.filter(ImageFilter.GaussianBlur(min(image.size) / 35)),
    "dark": lambda image: image.point(lambda value: value // 6),
    "bright": lambda image: image.point(lambda value: 200 + value // 5),
    "blank": lambda image: Image.new("RGB", image.size, (90, 120, 60)),
    "odd-size": lambda image: image.resize((16, 12), Image.Resampling.NEAREST),
    "odd-shape": lambda image: image.crop((0, 25, 96, 49)),
}
