"""The kernel's JPEG decoder against libjpeg-turbo."""

import io
from itertools import product
from random import Random

import numpy as np
import pytest
import simplejpeg
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from prep import kernel
from prep.images.encode import jpeg_head
from prep.kernel.steps import Crop
from tests.kernel.support import SAMPLINGS, Declined, jpeg, needs_avx2, picture, run

pytestmark = needs_avx2


def test_the_kernel_is_built_where_it_can_run():
    assert kernel.MISSING is None


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_every_small_size_has_the_very_pixels_of_libjpeg(sampling):
    whole = picture(40, 40, noise=80)
    for height, width in product(range(1, 41), range(5, 41)):
        data = jpeg(whole[:height, :width], sampling, restart_marker_blocks=(height + width) % 3)
        assert np.array_equal(run(data, [], height, width), simplejpeg.decode_jpeg(data)), (height, width)


@given(
    st.integers(1, 200),
    st.integers(5, 200),
    st.sampled_from(SAMPLINGS),
    st.sampled_from([0, 0, 1, 2, 3, 7, 100]),
    st.sampled_from([20, 90, 100]),
    st.booleans(),
    st.randoms(use_true_random=False),
)
def test_any_box_has_the_pixels_of_a_whole_decoding(
    height, width, sampling, interval, quality, optimize, rng
):
    data = jpeg(
        picture(height, width), sampling, restart_marker_blocks=interval, quality=quality, optimize=optimize
    )
    whole = simplejpeg.decode_jpeg(data)
    for _ in range(4):
        top, left = rng.randrange(height), rng.randrange(width)
        size = rng.randint(1, height - top), rng.randint(1, width - left)
        assert np.array_equal(
            run(data, [Crop(top, left, *size)], *size), whole[top:, left:][: size[0], : size[1]]
        )


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize("optimize", [False, True])
def test_a_scan_whose_bits_repeat_misleads_no_guess(sampling, optimize):
    for pixels in (np.full((1000, 1500, 3), 90, np.uint8), np.tile(picture(16, 16), (20, 30, 1))):
        data = jpeg(pixels, sampling, optimize=optimize)
        assert np.array_equal(run(data, [], *pixels.shape[:2]), simplejpeg.decode_jpeg(data))


def test_tiles_outside_the_box_are_not_decoded():
    data = jpeg(picture(64, 64), restart_marker_blocks=1)
    whole, start = simplejpeg.decode_jpeg(data), data.index(b"\xff\xd2") + 2  # of the tile at the top right
    spoilt = data[:start] + b"\0" + data[data.index(b"\xff\xd3") :]
    assert np.array_equal(run(spoilt, [Crop(0, 0, 64, 40)], 64, 40), whole[:, :40])
    with pytest.raises(Declined):
        run(spoilt, [], 64, 64)


@pytest.mark.parametrize("sampling", [*SAMPLINGS, "grey"])
@pytest.mark.parametrize("reduction", [1, 2, 4, 8])
@pytest.mark.parametrize("interval", [0, 3])
def test_a_shrunk_picture_is_that_of_a_whole_decoding_and_lanczos(sampling, reduction, interval):
    size = (21 * reduction + 3, 30 * reduction + 5)
    pixels = np.asarray(Image.fromarray(picture(21, 30, noise=0)).resize((4 * size[1], 4 * size[0])))
    noise = np.random.default_rng(0).normal(0, 6, pixels.shape)
    data = jpeg((pixels + noise).clip(0, 255).astype(np.uint8), sampling, restart_marker_blocks=interval)
    edges = (2.5, 1, 4 * size[1] - 7, 4 * size[0])
    exact = np.atleast_3d(Image.open(io.BytesIO(data)).resize((55, 41), Image.Resampling.LANCZOS, edges))
    ours = kernel.shrink(data, 1 if sampling == "grey" else 4, reduction, edges, (55, 41))
    assert 10 * np.log10(255**2 / np.mean((ours[..., :3] - exact.astype(float)) ** 2 + 1e-9)) > 44


@pytest.mark.parametrize("saving", [{"progressive": True}, {"keep_rgb": True, "subsampling": "4:4:4"}])
def test_other_forms_are_declined(saving):
    assert kernel.shrink(jpeg(picture(40, 40), **saving), 4, 1, (0, 0, 40, 40), (9, 9)) is None


@pytest.mark.parametrize("reduction", [1, 2, 4, 8])
def test_whatever_libjpeg_objects_to_is_declined(reduction):
    """So resize keeps and rejects the same files with the kernel as without it."""
    rng, accepted = Random(reduction), 0
    sound = [
        (jpeg(picture(*size), sampling, restart_marker_blocks=interval), 1 if sampling == "grey" else 4)
        for size, sampling, interval in product([(24, 40), (100, 120)], (*SAMPLINGS, "grey"), (0, 2))
    ]
    for _ in range(1500):
        data, channels = rng.choice(sound)
        at = rng.randrange(len(data) if rng.random() < 0.5 else 640)
        data = data[:at] + rng.randbytes(rng.randrange(3)) + data[at + rng.randrange(3) :]
        shrunk = kernel.shrink(data, channels, reduction, (0, 0, 1, 1), (1, 1)) is not None
        if shrunk or kernel.transcode(data, reduction, (0, 0, 1, 1), (1, 1), jpeg_head((1, 1), 90)):
            accepted += 1
            simplejpeg.decode_jpeg(data, strict=True)
    assert 200 < accepted < 1200


@needs_avx2
@pytest.mark.parametrize("numbers", [b"\2\1", b"\1\2", b"\0\0"])
def test_a_profile_whose_parts_do_not_count_up_is_left_to_the_library(numbers):
    data = jpeg(picture(16, 16), icc_profile=b"profile")
    run(data, [], 16, 16)
    with pytest.raises(Declined):
        run(data.replace(b"ICC_PROFILE\0\1\1", b"ICC_PROFILE\0" + numbers), [], 16, 16)


@needs_avx2
def test_a_side_that_libjpeg_refuses_is_declined():
    data = jpeg(np.zeros((8, 65_500, 3), np.uint8))
    wider = data.replace((65_500).to_bytes(2), (65_504).to_bytes(2), 1)
    assert kernel.shrink(data, 4, 8, (0, 0, 9, 8), (1, 1)) is not None
    assert kernel.shrink(wider, 4, 8, (0, 0, 9, 8), (1, 1)) is None
