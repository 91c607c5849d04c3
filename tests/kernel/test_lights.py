"""Colour profiles by the kernel's tables, beside LittleCMS."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms

from prep import kernel
from prep.images.colour import _build
from prep.images.lights import by_lights
from tests.images.support import BLUE, GREEN, RED, SWAPPED, difference, pixels, profile, saved

pytestmark = pytest.mark.skipif(bool(kernel.MISSING), reason=str(kernel.MISSING))

ADOBE = (0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446)
NOISE = np.random.default_rng(0).integers(0, 256, (61, 67, 3), np.uint8)


@settings(max_examples=10)
@given(st.sampled_from([ADOBE, (GREEN, RED, BLUE)]), st.floats(1, 2.6))
def test_the_kernel_converts_a_matrix_profile_as_littlecms_does(primaries, gamma):
    icc, image = profile(primaries, gamma), Image.fromarray(NOISE)
    expected = ImageCms.profileToProfile(image, io.BytesIO(icc), ImageCms.createProfile("sRGB"))
    assert _build(icc, "RGB")[0].quick
    assert difference(pixels(saved(image, icc_profile=icc), size=0), np.asarray(expected)).max() <= 1


def test_tables_that_miss_the_expected_colours_are_not_used():
    assert by_lights(SWAPPED, NOISE, NOISE) is None


@pytest.mark.parametrize(("light", "value"), [(np.nan, 0), (-np.inf, 0), (np.inf, 255), (1e30, 255)])
def test_no_light_leads_out_of_the_table(light, value):
    coding = np.linspace(0, 255, kernel.LIGHT_STEPS).astype(np.uint8)
    mixed = kernel.mix_lights(np.full((3, 256, 4), light, np.float32), coding, np.zeros((1, 2, 4), np.uint8))
    assert mixed.tolist() == [[[value, value, value, 255]] * 2]


def test_a_table_of_the_wrong_size_is_refused():
    with pytest.raises(ValueError, match="wrong size"):
        kernel.mix_lights(np.zeros(9, np.float32), np.zeros(9, np.uint8), np.zeros((1, 1, 4), np.uint8))
