"""Small sources with numbers and second images."""

import io

import numpy as np
from PIL import Image

import prep
from tests.helpers import put, put_pictures


def run(folder, source="src", **options):
    return prep.run(folder / source, folder / "out", **{"workers": 1, "hash": "phash", **options})


def with_table(folder, header, cells, delimiter=","):
    """An image `N.jpg` for each row of cells. Gives the table's path."""
    put_pictures(folder / "src", [f"{number}.jpg" for number in range(len(cells))])
    lines = [("file", *header), *((f"{number}.jpg", *row) for number, row in enumerate(cells))]
    return put(folder / "t.csv", "".join(delimiter.join(map(str, line)) + "\n" for line in lines))


def saved(array, **options):
    np.save(file := io.BytesIO(), array, **options)
    return file.getvalue()


def ramps(width, height):
    """Red grows to the right and green downwards, so that a pixel says where it came from."""
    down, across = ((np.arange(side) + 0.5) / side * 255 for side in (height, width))
    planes = np.broadcast_arrays(across[None], down[:, None], 128)
    return Image.fromarray(np.stack(planes, axis=2).round().astype(np.uint8))


def heights(width, height):
    """The same in two channels of floats, from 1000 to 1255."""
    return np.asarray(ramps(width, height))[..., :2].astype(np.float32) + 1000
