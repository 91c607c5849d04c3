"""What the quality flags take from the kernel, beside its reference."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from prep import kernel
from prep.kernel import reference

pytestmark = pytest.mark.skipif(bool(kernel.MISSING), reason=str(kernel.MISSING))

SIDES = st.integers(1, 140)


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


@given(SIDES, SIDES, st.integers(0, 3), st.integers(0, 7), st.sampled_from([1, 4]))
@example(1, 3, kernel.MOST_HALVINGS, 7, 1)
@example(1, 3, kernel.MOST_HALVINGS, 7, 4)
def test_the_small_grey_picture_is_within_two_levels(height, width, halvings, spare, channels):
    pixels = noise(*((side << halvings) + spare % (1 << halvings) for side in (height, width)), channels)
    expected = reference.reduced_to_grey(pixels, halvings)[:height, :width]
    assert np.abs(kernel.reduced_to_grey(pixels, halvings) - expected.astype(int)).max() <= 2
    assert kernel.reduced_to_grey(np.full_like(pixels, 255), halvings).min() == 255


@given(SIDES, SIDES)
@example(3, 40_000)
def test_a_survey_is_the_same(height, width):
    for grey in (noise(height, width), np.uint8(255) * (noise(width, height).T > 127)):
        ours, expected = kernel.survey(grey), reference.survey(grey)
        assert ours[:3] == expected[:3]
        np.testing.assert_allclose(ours.changes, expected.changes, 1e-4)


@pytest.mark.parametrize(("shape", "halvings"), [((4, 4, 3), 0), ((1, 9, 4), 1), ((512, 512, 4), 9)])
def test_arrays_that_do_not_fit_are_refused(shape, halvings):
    with pytest.raises(ValueError, match="wrong size"):
        kernel.reduced_to_grey(noise(*shape), halvings)
    with pytest.raises(ValueError, match="wrong size"):
        kernel.survey(noise(*shape))


@given(st.lists(st.tuples(st.integers(0, 255), st.integers(1, 70)), min_size=1))
def test_the_values_of_a_mask_are_counted(runs):
    values = np.repeat(*np.array(runs).T).astype(np.uint8)
    for occurring in (kernel.occurring, reference.occurring):
        np.testing.assert_equal(occurring(values), np.unique(values, return_counts=True))
