"""Cutting a JPEG down to a crop changes none of the crop's pixels."""

import io
from unittest import mock

import cv2
import numpy as np
import pytest
import simplejpeg
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import prep
from loaders import ShardDataset, TrainTransform
from loaders.pixels import jpeg
from loaders.pixels.jpeg import Box, cut_down
from loaders.pixels.pictures import decode
from tests.helpers import encoded, put, tar_samples
from tests.loaders.support import loader, noise, sample, write


@st.composite
def sizes_with_a_box(draw, longest=100):
    height, width = draw(st.integers(1, longest)), draw(st.integers(1, longest))
    top, left = draw(st.integers(0, height - 1)), draw(st.integers(0, width - 1))
    bottom, right = draw(st.integers(top + 1, height + 9)), draw(st.integers(left + 1, width + 9))
    return (height, width), Box(top, left, bottom, right)


def assert_same_box(data, box):
    with mock.patch.object(jpeg, "_BLOCKS_WORTH_JOINING", 0):
        smaller, inner = cut_down(data, box)
    assert np.array_equal(inner.of(decode(smaller)), box.of(decode(data)))
    return smaller


@settings(max_examples=600)
@given(sizes_with_a_box(), st.sampled_from([0, 1, 2]), st.integers(0, 7), st.booleans())
def test_any_box_keeps_its_pixels(case, subsampling, interval, optimize):
    size, box = case
    options = {"subsampling": subsampling, "restart_marker_blocks": interval, "optimize": optimize}
    assert_same_box(encoded(Image.fromarray(noise(*size)), **options), box)


@settings(max_examples=100)
@given(sizes_with_a_box(), st.sampled_from(["411", "440"]), st.integers(0, 2))
def test_rare_chroma_layouts_keep_their_pixels(case, layout, interval):
    size, box = case
    factor = getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{layout}")
    options = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, factor, cv2.IMWRITE_JPEG_RST_INTERVAL, interval]
    assert_same_box(cv2.imencode(".jpg", noise(*size), options)[1].tobytes(), box)


@pytest.mark.parametrize("width", range(33, 42))
def test_a_box_in_a_narrow_last_tile_keeps_its_pixels(width):
    data = encoded(Image.fromarray(noise(40, width)), subsampling=2, restart_marker_blocks=1)
    for left in range(30, width):
        assert_same_box(data, Box(17, left, 33, width))


@pytest.mark.parametrize(
    "make",
    [
        lambda image: encoded(image, progressive=True, restart_marker_blocks=1),
        lambda image: encoded(image.convert("L"), restart_marker_blocks=1),
        lambda image: encoded(image, restart_marker_blocks=1).replace(b"\xff\xd3", b"\xff\xff\xd3"),
        lambda image: encoded(image, restart_marker_blocks=1) + b"\xff\xd0 and more",
        lambda image: encoded(image, restart_marker_blocks=1, comment=encoded(image.resize((9, 9)))),
        lambda image: encoded(image, "PNG"),
    ],
    ids=["progressive", "grey", "fill bytes", "trailer", "thumbnail", "png"],
)
def test_files_of_other_writers_keep_their_pixels(make):
    assert_same_box(make(Image.fromarray(noise(90, 90))), Box(35, 40, 60, 70))


def test_joined_tiles_are_a_sound_jpeg_of_little_more_than_the_box():
    data = encoded(Image.fromarray(noise(160, 160)), subsampling=2, restart_marker_blocks=2)
    smaller = assert_same_box(data, Box(50, 70, 90, 120))
    assert simplejpeg.decode_jpeg(smaller, strict=True).shape == (43, 64, 3)


@pytest.mark.parametrize("width", [256, 341, 360])
def test_prep_writes_tiles_that_change_no_pixel(tmp_path, width):
    picture = Image.fromarray(noise(256, width))
    put(tmp_path / "src/a/1.png", picture)
    prep.resize(tmp_path / "src", tmp_path / "work")
    prep.shard(tmp_path / "work", tmp_path / "out")
    stored = tar_samples(tmp_path / "out")["a/1.png"]["jpg"]
    assert np.array_equal(
        Image.open(io.BytesIO(stored)), Image.open(io.BytesIO(encoded(picture, quality=90)))
    )
    assert len(cut_down(stored, Box(100, 100, 180, 180))[0]) < len(stored) / 4


def test_batches_are_the_same_with_tiles_without_them_and_preloaded(tmp_path):
    def batch(name, interval, **options):
        images = [Image.fromarray(noise(200 + n, 300 - n)) for n in range(20)]
        samples = [sample(n, image=image, restart_marker_blocks=interval) for n, image in enumerate(images)]
        dataset = ShardDataset(write(tmp_path / name, samples), transform=TrainTransform(160), **options)
        return next(iter(loader(dataset, 20)))[0]

    plain = batch("plain", 0)
    assert batch("tiled", 1).equal(plain)
    assert batch("preloaded", 1, preload=True).equal(plain)
