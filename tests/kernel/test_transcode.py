"""A JPEG that is shrunk as luma and chroma, beside one that has been RGB in between."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from prep import kernel
from prep.images import PixelSettings, prepare
from prep.images.encode import jpeg_head
from prep.images.measures import MEASURES
from tests.kernel.support import SAMPLINGS, jpeg, picture

pytestmark = pytest.mark.skipif(bool(kernel.MISSING), reason=str(kernel.MISSING))


def opened(file):
    return Image.open(io.BytesIO(file))


def error(image, exact):
    return np.sqrt(np.mean((np.asarray(image, float) - np.asarray(exact)) ** 2))


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize(("reduction", "shrinkage"), [(1, 1.1), (1, 3.3), (2, 4), (4, 9), (8, 17)])
@pytest.mark.parametrize("size", [(48, 32), (47, 33)])
def test_it_is_as_close_to_a_whole_decoding_and_lanczos(sampling, reduction, shrinkage, size):
    width, height = (round(side * shrinkage) for side in size)
    large = Image.fromarray(picture(*size[::-1], noise=8)).resize((width + 5, height + 3))
    data, edges = jpeg(np.asarray(large), sampling), (5, 2, width + 5, height + 2)
    exact = opened(data).resize(size, Image.Resampling.LANCZOS, edges)
    file, grey = kernel.transcode(data, reduction, edges, size, jpeg_head(size, 90))
    assert error(opened(file), exact) < 1.1 * error(opened(jpeg(np.asarray(exact))), exact)
    assert error(grey[..., 0], exact.convert("L")) < 1.5


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from(SAMPLINGS), st.binary(min_size=3, max_size=3))
def test_one_colour_stays_that_up_to_every_edge(height, width, sampling, colour):
    data = jpeg(np.full((43, 41, 3), list(colour), np.uint8), sampling, quality=100)
    file, _ = kernel.transcode(data, 1, (0, 0, 41, 43), (width, height), jpeg_head((width, height), 100))
    assert opened(file).getcolors() == [(height * width, opened(data).getpixel((0, 0)))]


@pytest.mark.parametrize("fit", ["shorter", "longer", "area", "crop", "pad"])
@pytest.mark.parametrize("faintness", [1, 20])
def test_resize_stores_and_measures_the_same_picture_either_way(fit, faintness, monkeypatch):
    data, settings = jpeg(100 + picture(333, 401) // 2 // faintness, "4:4:4"), PixelSettings(227, fit)
    direct = prepare(data, settings)
    monkeypatch.setattr(kernel, "transcode", lambda *_: None)
    by_rgb = prepare(data, settings)
    assert (direct.image == by_rgb.image) == (fit == "pad")
    assert error(opened(direct.image), opened(by_rgb.image)) < 4
    ours, expected = (np.frombuffer(one.measures, MEASURES)[0] for one in (direct, by_rgb))
    assert ours.tolist()[1:] == pytest.approx(expected.tolist()[1:], abs=2)
    assert ours["sharpness"] == pytest.approx(expected["sharpness"], abs=0.1)


@pytest.mark.parametrize("quality", [10, 50, 90])
def test_whether_a_picture_is_blank_does_not_depend_on_the_quality(quality):
    data = jpeg(120 + picture(333, 401) // 30, "4:4:4", quality=100)
    ours, exact = (prepare(data, PixelSettings(quality=quality, encode=form)) for form in ("jpg", "png"))
    assert (
        np.frombuffer(ours.measures, MEASURES)["contrast"]
        == np.frombuffer(exact.measures, MEASURES)["contrast"]
    )


@pytest.mark.parametrize("size", [224, 225])
@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2)])
def test_no_colour_comes_in_from_beyond_a_crop(size, axes):
    pixels = np.full((448, 608, 3), (200, 60, 60), np.uint8)
    pixels[:, 528:] = 0, 0, 255
    stored = prepare(jpeg(pixels.transpose(axes), "4:4:4"), PixelSettings(size, "crop")).image
    assert np.abs(np.asarray(opened(stored)) - np.array([200, 60, 60])).max() < 10
