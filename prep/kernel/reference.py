"""The steps on public library calls: what the kernel is tested against, and what runs where it cannot."""

from collections.abc import Iterable
from typing import Any, NamedTuple, assert_never

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from prep.kernel import steps as s

Pixels = NDArray[np.uint8]
"""By row, column and channel: red, green and blue."""

_SAMPLED_SIDE, _STRAY = 48, 500
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))


class Survey(NamedTuple):
    """Of a grey picture."""

    darkest: int
    median: int
    lightest: int
    """Levels among evenly spaced pixels, of which one in 500 is left out at either end."""
    changes: list[tuple[float, float]]
    """Across, down and along both slants: the mean squared difference over one step, and over two."""


def apply(pixels: Pixels, steps: Iterable[s.Step]) -> Pixels:
    image = Image.fromarray(pixels)
    for step in steps:
        image = _apply(image, step)
    return np.asarray(image)


def _apply(image: Image.Image, step: s.Step) -> Image.Image:
    match step:
        case s.Crop():
            return _crop(image, step)
        case s.Resize(height, width, filter):
            # Across first, as in torch. Pillow 13 would choose, and overshoot is clipped between passes.
            return image.resize((width, image.height), filter).resize((width, height), filter)
        case s.Flip(is_horizontal):
            return ImageOps.mirror(image) if is_horizontal else ImageOps.flip(image)
        case s.Affine():
            return image.transform(
                image.size, Image.Transform.AFFINE, step[:6], step.filter, fillcolor=step[7:]
            )
        case s.Blur(down, across, sigma):
            import cv2  # late, as it is slow to import and `prep resize` does not need it

            blurred = cv2.GaussianBlur(np.asarray(image, np.float32), (2 * across + 1, 2 * down + 1), sigma)
            return Image.fromarray(blurred.round().astype(np.uint8))
        case s.BoxBlur(sigma):
            return image.filter(ImageFilter.GaussianBlur(sigma))
        case s.Brightness(factor):
            return ImageEnhance.Brightness(image).enhance(factor)
        case s.Contrast(factor):
            return ImageEnhance.Contrast(image).enhance(factor)
        case s.Saturation(factor):
            return ImageEnhance.Color(image).enhance(factor)
        case s.Sharpness(factor):
            return ImageEnhance.Sharpness(image).enhance(factor)
        case s.Hue(turn, in_bytes):
            return _turn_bytes(image, int(turn * 255)) if in_bytes else _turn_floats(image, turn * 360)
        case s.Posterise(bits):
            return image.point(lambda value: value & 0xFF00 >> bits)  # `ImageOps.posterize` refuses 0 bits
        case s.Solarise(threshold):
            return image.point(lambda value: value if value < threshold else 255 - value)
        case s.BrightenBelow(threshold, addition):
            return image.point(lambda value: min(value + addition, 255) if value < threshold else value)
        case s.Permute():
            return Image.merge("RGB", [image.getchannel(channel) for channel in step])
        case s.Autocontrast():
            return ImageOps.autocontrast(image)
        case s.Equalise():
            return ImageOps.equalize(image)
    assert_never(step)


def _crop(image: Image.Image, crop: s.Crop) -> Image.Image:
    top, left, height, width, padding = crop[:5]
    if padding == s.Padding.CONSTANT:
        window = Image.new("RGB", (width, height), crop[5:])
        window.paste(image, (-left, -top))
        return window
    before = (max(-top, 0), max(-left, 0))
    after = (max(top + height - image.height, 0), max(left + width - image.width, 0))
    mode: Any = padding.name.lower()
    padded = np.pad(np.asarray(image), (*zip(before, after, strict=True), (0, 0)), mode)
    return Image.fromarray(padded[max(top, 0) :, max(left, 0) :][:height, :width])


def _turn_bytes(image: Image.Image, shift: int) -> Image.Image:
    hue, *others = image.convert("HSV").split()
    return Image.merge("HSV", (hue.point(lambda value: (value + shift) % 256), *others)).convert("RGB")


def _turn_floats(image: Image.Image, degrees: float) -> Image.Image:
    import cv2

    colours = np.asarray(cv2.cvtColor(np.asarray(image, np.float32), cv2.COLOR_RGB2HSV))
    colours[..., 0] = (colours[..., 0] + degrees) % 360
    return Image.fromarray(cv2.cvtColor(colours, cv2.COLOR_HSV2RGB).round().clip(0, 255).astype(np.uint8))


def reduced_to_grey(pixels: Pixels, halvings: int) -> Pixels:
    return np.asarray(
        Image.fromarray(pixels if pixels.shape[2] > 1 else pixels[..., 0]).convert("L").reduce(1 << halvings)
    )


def survey(grey: Pixels) -> Survey:
    every = 1 + min(grey.shape) // _SAMPLED_SIDE
    levels, values = np.sort(grey[::every, ::every], axis=None, kind="stable"), grey.astype(np.float32)
    strays = len(levels) // _STRAY

    def change(down: int, right: int) -> float:
        rows = values if right >= 0 else values[:, ::-1]
        later = rows[down:, abs(right) :]
        steps = (later - rows[: len(later), : later.shape[1]]).ravel()
        return float(steps @ steps) / max(len(steps), 1)

    changes = [(change(down, right), change(2 * down, 2 * right)) for down, right in _DIRECTIONS]
    return Survey(levels.item(strays), levels.item(len(levels) // 2), levels.item(-1 - strays), changes)


def occurring(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """A mask is made of runs, so only the first of each needs sorting."""
    flat = values.ravel()
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    held, places = np.unique(flat[starts], return_inverse=True)
    return held, np.bincount(places, np.diff(starts, append=len(flat))).astype(np.int64)
