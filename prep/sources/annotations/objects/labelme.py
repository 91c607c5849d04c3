"""LabelMe: a JSON file of shapes for each image.

Shapes with one label and `group_id` are one object. A point is a keypoint of the object in its group, or else
of the smallest one around it.
"""

import io
import math
import re
from base64 import b64decode
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec
import numpy as np
from PIL import Image, ImageDraw

from prep.sources.annotations.found import Found, Item, Malformed, extent
from prep.sources.annotations.objects import runs
from prep.sources.annotations.objects.by_stem import of_images
from prep.sources.annotations.objects.documents import parse
from prep.sources.annotations.objects.files import Files, as_utf8
from prep.sources.stores.packed import Keyed
from prep.wording import counted

_KEYS = re.compile(r'"(?:shapes|imagePath|imageData)"\s*:')
_SHAPES = re.compile(rb'"shapes"\s*:\s*\[')
_MARKS = re.compile(rb'"(?:imagePath|shape_type|points)"')
_CIRCLE = [(math.cos(step * math.tau / 32), math.sin(step * math.tau / 32)) for step in range(32)]
_LEAST_POINTS = {
    **dict.fromkeys(("rectangle", "circle", "mask", "line", "linestrip"), 2),
    **dict.fromkeys(("polygon", "rotation", "oriented_rectangle", "point"), 1),
}


class _Shape(msgspec.Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    mask: str | None = None


class _Document(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_width: float | None = None
    image_height: float | None = None


def read(files: Files) -> Iterator[Found]:
    options, every = files.draft.options, files.ending(".json")
    if others := Keyed(files.used if every else ()):
        every = every.where(lambda file: file.path not in others)
    if "shapes" not in files.draft.columns and not files.any_is(every, _KEYS.search):
        return
    (rows, own), gatherer = of_images(files, every), files.gatherer()
    points, first = dict[str, int](), None
    for row, file, data in zip(map(int, rows), own, files.read(own), strict=True):
        if _SHAPES.search(data := as_utf8(data, options.encoding)) and _MARKS.search(data):
            document, first = parse(file.path, data, _Document), first or file.path
            gatherer.describe(row, document.image_width or 0, document.image_height or 0)
            for item in _items(file.path, document.shapes, gatherer.size_of(row), points, options.max_pixels):
                gatherer.add(row, item)
            files.used.append(file)
    if first:
        yield replace(gatherer.found(first, points=list(points)), is_upright=True)


def _items(
    path: str, shapes: Sequence[_Shape], size: tuple[int, int], points: dict[str, int], most_pixels: int
) -> list[Item]:
    groups: dict[tuple[str, object], list[_Shape]] = defaultdict(list)
    for at, shape in enumerate(shapes):
        kind = shape.shape_type = shape.shape_type or "polygon"
        if len(shape.points) < _LEAST_POINTS.get(kind, math.inf):
            fault = f"is a {kind} of {counted(len(shape.points), 'point')}, which cannot be read"
            raise Malformed(fault).at(f"{path}: shapes[{at}]")
        if kind != "point":
            groups[str(shape.label), (at,) if shape.group_id is None else shape.group_id].append(shape)
    items, strays = [], []
    for (name, _), own in groups.items():
        try:
            items.append(_object(name, own, size, most_pixels))
        except Malformed as error:
            raise error.at(f"{path}: shapes[{shapes.index(own[0])}]") from None
    in_group = {group: at for at, (_, group) in reversed(list(enumerate(groups)))}
    for shape in (shape for shape in shapes if shape.shape_type == "point"):
        (x, y), name = shape.points[0], str(shape.label)
        around = (at for at, one in enumerate(items) if one.x1 <= x <= one.x2 and one.y1 <= y <= one.y2)
        owner = in_group.get(shape.group_id)
        if owner is None:
            owner = min(around, key=lambda at: _area(items[at]), default=None)
        if owner is None:
            strays.append(Item(name, x, y, x, y))  # to be dropped and counted, as it has no area
            continue
        place = 3 * points.setdefault(name, len(points))
        marks = [*items[owner].keypoints, *[0.0] * (place + 3 - len(items[owner].keypoints))]
        if marks[place + 2]:
            fault = f"is a second '{name}' of one {items[owner].name}, so the shapes need a group_id"
            raise Malformed(fault).at(f"{path}: shapes[{shapes.index(shape)}]")
        marks[place : place + 3] = x, y, 2
        items[owner] = items[owner]._replace(keypoints=marks)
    return items + strays


def _area(item: Item) -> float:
    return (item.x2 - item.x1) * (item.y2 - item.y1)


def _object(name: str, shapes: Sequence[_Shape], size: tuple[int, int], most_pixels: int) -> Item:
    corners = list(map(_corners, shapes))
    outlines = [
        own
        for shape, own in zip(shapes, corners, strict=True)
        if len(own) >= 6 and shape.shape_type not in ("rectangle", "linestrip", "mask")
    ]
    if not (masks := [shape for shape in shapes if shape.shape_type == "mask"]):
        return Item(name, *extent(corners), outlines=outlines)
    if not 0 < size[0] * size[1] <= most_pixels:
        raise Malformed("is a mask, which needs an imageWidth and imageHeight within --max-pixels")
    canvas = Image.new("L", size)
    for outline in outlines:
        ImageDraw.Draw(canvas).polygon(outline, 1)
    for shape in masks:
        try:
            with Image.open(io.BytesIO(b64decode(shape.mask or "")), formats=["PNG"]) as patch:
                where = Image.fromarray(np.asarray(patch.convert("L")) > 0)
            canvas.paste(1, (int(shape.points[0][0]), int(shape.points[0][1])), where)
        except (OSError, ValueError, OverflowError, SyntaxError, Image.DecompressionBombError):
            raise Malformed("has a mask that is no PNG in base64") from None
    return Item(name, *canvas.getbbox() or (0, 0, 0, 0), runs=runs.of_pixels(np.asarray(canvas)))


def _corners(shape: _Shape) -> list[float]:
    if shape.shape_type != "circle":
        return [value for point in shape.points for value in point]
    (x, y), radius = shape.points[0], math.dist(*shape.points[:2])
    return [value for across, down in _CIRCLE for value in (x + radius * across, y + radius * down)]
