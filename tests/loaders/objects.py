"""A dataset of painted rectangles, with their boxes, keypoints and outlines."""

import numpy as np
from PIL import Image
from pycocotools import mask as coco

from prep.exports import format_named
from prep.format import Field, Schema
from prep.format.objects import EXTENSION, Objects
from prep.format.writer import Writer
from tests.datasets import publish, write_shard
from tests.loaders.support import sample

COLOURS = ("red", "green", "blue")


def painted(number):
    """A rectangle in each channel, or none at all. Green is a crowd, in run lengths."""
    rng, pixels = np.random.default_rng(number), np.zeros((60, 90, 3), np.uint8)
    objects = Objects([], [], [], [], [], [])
    for channel in range(3 if number else 0):
        x1, y1 = 30 * channel + int(rng.integers(1, 8)), int(rng.integers(1, 25))
        x2, y2 = x1 + int(rng.integers(14, 22)), y1 + int(rng.integers(14, 30))
        pixels[y1:y2, x1:x2, channel] = 255
        runs = coco.encode(np.asfortranarray(pixels[..., channel] // 255))["counts"].decode()
        outline, points = [[x1, y1, x2, y1, x2, y2, x1, y2]], [x1 + 4, y1 + 4, 2, x2 - 4, y1 + 4, 1, 0, 0, 0]
        entry = (
            [x1, y1, x2, y2],
            channel,
            channel == 1,
            points,
            *(([], runs) if channel == 1 else (outline, "")),
        )
        for column, value in zip(objects, entry, strict=True):
            column.append(value)
    one = sample(number, image=Image.fromarray(pixels), format="PNG")
    one.members["objects"] = objects.encoded()
    return one


def write_objects(root, classes=COLOURS, mirrored=(1, 0, 2), count=12):
    objects = Field(
        "objects", "objects", EXTENSION, classes, points=("left", "right", "top"), mirrored=mirrored
    )
    schema = Schema((Field("image", "image", "png"), Field("label", "class", classes=("a",)), objects))
    writer = Writer(format_named("wds"), schema)
    publish(
        root,
        "painted",
        writer,
        {"train": [write_shard(root, writer, "train", 0, map(painted, range(count)))]},
        {},
    )
    return root
