"""The kernel writes the very JPEGs that Pillow does."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from prep import kernel
from prep.images.decode.jpeg_markers import SCAN, segments
from prep.images.encode import encode
from tests.kernel.support import jpeg, picture

pytestmark = pytest.mark.skipif(bool(kernel.MISSING), reason=str(kernel.MISSING))

SIDES = st.integers(1, 70)


def head_of(file):
    return file[: next(end for marker, _, end in segments(file) if marker == SCAN)]


def with_spare_channel(pixels):
    return np.dstack([pixels, ~pixels[..., 0]])


def assert_same(pixels, **saving):
    expected = jpeg(pixels, **saving)
    assert kernel.encode(head_of(expected), with_spare_channel(pixels)) == expected


@given(SIDES, SIDES, st.sampled_from([0, 3, 30, 3000]), st.integers(1, 100), st.integers(0, 5))
@example(300, 300, 3000, 100, 0)
@example(1, 65_500, 3, 90, 2)
def test_any_size_noise_quality_and_interval(height, width, noise, quality, interval):
    assert_same(picture(height, width, noise=noise), quality=quality, restart_marker_blocks=interval)


@pytest.mark.parametrize("quality", [1, 50, 100])
@pytest.mark.parametrize("colour", [(255, 255, 255), (0, 0, 255), (255, 0, 0)])
@pytest.mark.parametrize("scale", [1, 2])
def test_the_largest_coefficients_and_the_longest_runs_of_zeros(quality, colour, scale):
    """Each block is one of the 64 waves, between a colour and its opposite."""
    waves = np.cos(np.pi * np.arange(8)[:, None] * (np.arange(8) + 0.5) / 8).ravel().repeat(scale)
    shares = np.outer(waves, waves)[..., None]
    for share in (shares, np.sign(shares), -np.sign(shares)):
        assert_same(np.uint8(127.5 + share * (np.array(colour) - 127.5)), quality=quality)


def test_every_quantum_divides_exactly():
    pixels = picture(48, 48, noise=300)
    for quanta in np.arange(1, 257).clip(1, 255).reshape(4, 64).tolist():
        assert_same(pixels, quality=-1, qtables=[quanta, quanta[::-1], quanta[1:] + quanta[:1]])


@pytest.mark.parametrize(
    "saving",
    [{"optimize": True}, {"progressive": True}, *({"subsampling": s} for s in ("4:4:4", "4:2:2", "grey"))],
)
def test_other_headers_are_declined(saving):
    pixels = picture(20, 30)
    assert kernel.encode(head_of(jpeg(pixels, **saving)), with_spare_channel(pixels)) is None


def test_a_header_of_another_size_is_declined():
    assert kernel.encode(head_of(jpeg(picture(20, 30))), with_spare_channel(picture(20, 29))) is None


@pytest.mark.parametrize("size", [(30, 20), (256, 341), (336, 256)])  # no restart markers, and both intervals
def test_a_stored_image_does_not_depend_on_who_encodes_it(size, monkeypatch):
    pixels = with_spare_channel(picture(*size))[::-1]
    ours = encode(pixels, "jpg", 90)
    assert kernel.encode(head_of(ours), pixels) == ours
    monkeypatch.setattr(kernel, "MISSING", "for this test")
    assert encode(pixels, "jpg", 90) == ours
