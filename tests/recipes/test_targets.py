"""The recipes for targets other than one class, on the layouts that their comments describe."""

import numpy as np
import pytest
from PIL import Image

import prep
from loaders import ShardDataset
from tests.helpers import put, put_pictures, rows, texture
from tests.recipes.support import recipe


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_regression_has_three_targets_and_whole_drives(tmp_path):
    put_pictures(tmp_path / "src", [f"{n}.jpg" for n in range(20)])
    lines = [f"{n}.jpg,{n / 4 - 2},{n * 3},{('rain', 'sun')[n % 2]},d{n // 2}" for n in range(20)]
    put(tmp_path / "t.csv", "\n".join(["file,steering,speed,weather,drive", *lines]))
    prep.run("src", "out", config=recipe("regression.toml"), labels="t.csv", workers=1)
    for path, *targets in ShardDataset("out", fields=("path", "label", "speed", "weather")):
        assert targets == [(n := int(path[:-4])) / 4 - 2, n * 3, n % 2]
    assert len({(int(path[:-4]) // 2, row["split"]) for path, row in rows("out.work").items()}) == 10


def test_super_resolution_changes_no_pixel(tmp_path):
    for n, split in enumerate(["train", "train", "valid"]):
        put(tmp_path / f"src/DIV2K_{split}_HR/{n:04}.png", texture(n, 128, 96))
        put(tmp_path / f"src/DIV2K_{split}_LR_bicubic/X4/{n:04}x4.png", texture(n, 32, 24))
    prep.run("src", "out", config=recipe("super-resolution.toml"), workers=1)
    ((low, high),) = ShardDataset("out", "val", fields=("image", "hr"))
    assert np.array_equal(low, texture(2, 32, 24))
    assert np.array_equal(high, texture(2, 128, 96))


def test_depth_keeps_its_values_and_its_rooms_whole(tmp_path):
    for n in range(10):
        put(tmp_path / f"src/room{n // 2}/rgb_{n}.jpg", texture(n))
        put(tmp_path / f"src/room{n // 2}/depth_{n}.png", Image.new("I;16", (32, 24), 5000 + n))
    prep.run("src", "out", config=recipe("depth.toml"), workers=1)
    for path, depth in ShardDataset("out", fields=("path", "depth")):
        assert (depth.shape, depth.unique().tolist()) == ((1, 24, 32), [5000 + int(path[-5])])
    assert len({(path[:5], row["split"]) for path, row in rows("out.work").items()}) == 5
