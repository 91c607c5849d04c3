"""Draw samples side by side: each one's pictures, its masks over the first of them, and its words below."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from loaders.pixels.pictures import Pixels
from loaders.show.samples import Array, Objects, Sample

_LEAST_SIDE, _MOST_SIDE = 160, 512
_GAP, _LINE = 8, 16
_PAPER, _INK = "#202020", "white"
_COVER = 0.6  # of a mask, over its image
_MOST_IN_THE_KEY, _KEY_WIDTH = 40, 72
_FONT = ImageFont.load_default(12)


def sheet(samples: Sequence[Sample]) -> Image.Image:
    longest = max(max(sample.pictures[0].shape[:2]) for sample in samples)
    scale = math.ceil(_LEAST_SIDE / longest) if longest <= _MOST_SIDE else _MOST_SIDE / longest
    cells = [_cell(sample, scale) for sample in samples]
    width, height = (max(cell.size[axis] for cell in cells) + _GAP for axis in (0, 1))
    columns = min(len(cells), max(1, round(math.sqrt(1.3 * len(cells) * height / width))))
    bottom = _GAP + height * math.ceil(len(cells) / columns)
    ids = sorted(
        {int(i) for one in samples for mask in one.masks if mask.shape[2] == 1 for i in np.unique(mask)}
    )
    ids = ids[:_MOST_IN_THE_KEY]
    in_a_line = max(1, columns * width // _KEY_WIDTH)
    page = Image.new(
        "RGB", (_GAP + columns * width, bottom + _LINE * math.ceil(len(ids) / in_a_line)), _PAPER
    )
    for number, cell in enumerate(cells):
        page.paste(cell, (_GAP + number % columns * width, _GAP + number // columns * height))
    draw = ImageDraw.Draw(page)
    for number, one in enumerate(ids):
        x, y = _GAP + number % in_a_line * _KEY_WIDTH, bottom + number // in_a_line * _LINE
        draw.rectangle((x, y, x + 11, y + 11), tuple(_colours(np.array(one)).tolist()))
        draw.text((x + 15, y - 1), f"id {one}", _INK, _FONT)
    return page


def _cell(sample: Sample, scale: float) -> Image.Image:
    first = sample.pictures[0]
    height = max(1, round(first.shape[0] * scale))
    panels = [_scaled(pixels, height) for pixels in sample.pictures]
    for mask in sample.masks:
        colours = _colours(mask[..., 0]) if mask.shape[2] == 1 else mask[..., :3].astype(np.uint8)
        panel = _scaled(colours, height)
        # One of another size is shown bare, as it does not lie on the image.
        panels.append(Image.blend(panels[0], panel, _COVER) if colours.shape == first.shape else panel)
    for objects in sample.objects:
        _draw_objects(panels[0], objects, scale)
    width = sum(panel.width + 2 for panel in panels) - 2
    cell, left = Image.new("RGB", (width, height + _LINE * len(sample.words)), _PAPER), 0
    for panel in panels:
        cell.paste(panel, (left, 0))
        left += panel.width + 2
    for number, words in enumerate(sample.words):
        ImageDraw.Draw(cell).text((0, height + 1 + number * _LINE), _fitted(words, width), _INK, _FONT)
    return cell


def _scaled(pixels: Pixels, height: int) -> Image.Image:
    """Enlarged without smoothing, so that the pixels show as they are."""
    size = max(1, round(pixels.shape[1] * height / len(pixels))), height
    method = Image.Resampling.NEAREST if height >= len(pixels) else Image.Resampling.BOX
    return Image.fromarray(pixels).resize(size, method)


def _draw_objects(panel: Image.Image, objects: Objects, scale: float) -> None:
    draw, parts = ImageDraw.Draw(panel), objects.parts
    for number, name in enumerate(objects.names):
        colour = tuple(_colours(parts["labels"][number] + 1).tolist())
        if "masks" in parts:
            cover = Image.fromarray((parts["masks"][number] > 0).astype(np.uint8) * 110).resize(panel.size)
            panel.paste(colour, mask=cover)
        x1, y1, x2, y2 = (parts["boxes"][number] * scale).tolist()
        draw.line([(x1, y1), (x2, y1), (x2, y2), (x1, y2), (x1, y1)], colour, 2)
        for x, y, visible in parts["keypoints"][number].tolist() if "keypoints" in parts else ():
            if visible:
                draw.circle((x * scale, y * scale), 2, colour, "black")
        draw.text(
            (x1 + 3, y1 + 1), _fitted(name, panel.width), _INK, _FONT, stroke_width=1, stroke_fill="black"
        )


def _colours(ids: Array) -> Pixels:
    """Black for 0, and for the others hues that are far apart for neighbouring ids."""
    hues = ids[..., None] * 0.618034 + np.array([0, 1 / 3, 2 / 3])
    levels = (0.5 + 0.75 * np.cos(2 * np.pi * hues)).clip(0, 1) * (1 - ids[..., None] // 6 % 2 * 0.35)
    colours: Pixels = (255 * levels * (ids[..., None] != 0)).astype(np.uint8)
    return colours


def _fitted(words: str, width: int) -> str:
    line = " ".join(words.split())[:200]
    while len(line) > 4 and _FONT.getlength(line) > width:
        line = line[:-4] + "..."
    return line
