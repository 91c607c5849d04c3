"""Each step of the kernel against the plain reference, and `run`, which chooses between the two."""

import threading

import numpy as np
import pytest
import simplejpeg
from hypothesis import example, given
from hypothesis import strategies as st
from PIL.Image import Resampling

from prep import kernel
from prep.kernel import reference
from prep.kernel import steps as s
from tests.kernel.support import SAMPLINGS, Declined, jpeg, needs_avx2, picture, run

sides, byte, factors = st.integers(1, 90), st.integers(0, 255), st.floats(0, 3) | st.floats(-100, 100)
SMOOTH = [Resampling.BILINEAR, Resampling.BICUBIC, Resampling.LANCZOS, Resampling.HAMMING]
SIZED = {"height": sides, "width": sides}
FILL = {"red": byte, "green": byte, "blue": byte}

exact_steps = st.one_of(
    st.builds(
        s.Crop,
        st.integers(-99, 99),
        st.integers(-99, 99),
        **SIZED,
        padding=st.sampled_from(s.Padding),
        **FILL,
    ),
    st.builds(s.Flip, st.booleans()),
    st.just(s.Saturation(0)),
    st.builds(s.Posterise, st.integers(0, 8)),
    st.builds(s.Solarise, st.floats(0, 256)),
    st.builds(s.BrightenBelow, byte, byte),
    st.just(s.Autocontrast()),
    st.just(s.Equalise()),
    st.permutations(range(3)).map(s.Permute._make),
)


def errors(pixels, steps):
    expected = reference.apply(pixels, steps)
    return np.abs(run(pixels, steps, *expected.shape[:2]) - expected.astype(int))


@needs_avx2
@example(9, 9, [s.Posterise(0)])
@given(sides, sides, st.lists(exact_steps, max_size=4))
def test_crops_flips_and_tables_of_levels_are_exact(height, width, steps):
    assert not errors(picture(height, width), steps).any()


@needs_avx2
@given(sides, sides, st.sampled_from([s.Brightness, s.Contrast, s.Saturation, s.Sharpness]), factors)
def test_an_enhancement_is_pillows_but_for_rounding(height, width, kind, factor):
    found = errors(picture(height, width), [kind(factor)])
    assert found.max() <= 1


@needs_avx2
@given(sides, sides, st.builds(s.Resize, sides, sides, st.sampled_from(SMOOTH)), st.booleans(), st.data())
def test_a_resize_with_a_crop_and_a_flip_is_pillows_but_for_rounding(height, width, resize, is_jpeg, data):
    top, left = (data.draw(st.integers(-1, side - 1)) for side in resize[:2])
    crop = s.Crop(
        top, left, *(data.draw(st.integers(1, room)) for room in np.subtract(resize[:2], (top, left)))
    )
    steps = [resize, *data.draw(st.lists(st.sampled_from([crop, s.Flip(True), s.Flip(False)]), unique=True))]
    source = pixels = picture(height, width + 4, noise=90)
    if is_jpeg:
        source = jpeg(pixels, restart_marker_blocks=1)
        pixels = simplejpeg.decode_jpeg(source)
    expected = reference.apply(pixels, steps)
    assert np.abs(run(source, steps, *expected.shape[:2]) - expected.astype(int)).max() <= 2


@needs_avx2
@pytest.mark.parametrize("filter", [Resampling.NEAREST, Resampling.BOX])
@pytest.mark.parametrize("size", [(19, 200), (131, 23)])
def test_filters_with_hard_edges_pick_pillows_pixels(filter, size):
    assert errors(picture(60, 70), [s.Resize(*size, filter)]).mean() < 0.5


@needs_avx2
@given(byte, st.integers(1, 3000), st.sampled_from(SMOOTH), sides)
def test_a_flat_colour_stays_at_any_scale(level, width, filter, new_width):
    pixels = np.full((2, width, 3), level, np.uint8)
    assert (run(pixels, [s.Resize(3, new_width, filter)], 3, new_width) == level).all()


@needs_avx2
@given(sides, sides, st.floats(0.1, 3), st.data())
def test_a_blur_is_the_references_but_for_rounding(height, width, sigma, data):
    down, across = (data.draw(st.integers(0, min(side - 1, 12))) for side in (height, width))
    assert errors(picture(height, width), [s.Blur(down, across, sigma)]).max() <= 1


@needs_avx2
@given(sides, sides, st.floats(0, 5))
def test_a_box_blur_is_pillows_but_for_rounding(height, width, sigma):
    assert errors(picture(height, width), [s.BoxBlur(sigma)]).max() <= 2


@needs_avx2
@pytest.mark.parametrize("filter", [Resampling.NEAREST, Resampling.BILINEAR, Resampling.BICUBIC])
@pytest.mark.parametrize(
    "matrix",
    [(1, 0.3, 0, 0, 1, 0), (1, 0, -17, 0, 1, 4), (1, 0, 0, 0, 1, 9.37), (0.87, 0.5, -9.1, -0.5, 0.87, 21.3)],
)
def test_shears_shifts_and_turns_are_pillows(filter, matrix):
    found = errors(picture(61, 75), [s.Affine(*matrix, filter, 124, 116, 104)])
    assert found.mean() < 0.1
    assert (found > 1).mean() < 0.002  # where a place falls on the picture's very edge


@needs_avx2
@pytest.mark.parametrize("turn", [0, 0.004, 0.1, 0.5, -0.1])
@pytest.mark.parametrize("in_bytes", [True, False])
def test_hues_turn_as_in_the_reference(turn, in_bytes):
    colours = np.stack(np.meshgrid(*[np.arange(0, 256, 5, dtype=np.uint8)] * 3), -1).reshape(52, -1, 3)
    found = errors(colours, [s.Hue(turn, in_bytes)])
    assert found.mean() < 0.1
    assert found.max() <= 6  # one step of Pillow's hue


@needs_avx2
@pytest.mark.parametrize(
    "step",
    [s.Blur(9, 0, 1), s.Brightness(np.nan), s.Contrast(101), s.Resize(9, 9, 6), s.Crop(0, 0, 8, 9)],
)
def test_a_step_out_of_range_or_a_result_of_another_size_is_declined(step):
    with pytest.raises(Declined):
        run(picture(9, 9), [step], 9, 9)


@needs_avx2
@pytest.mark.parametrize(
    ("source", "batch"),
    [
        (picture(4, 4)[:, ::2], np.empty((1, 3, 4, 2), np.uint8)),
        (picture(4, 4).astype(np.int16), np.empty((1, 3, 4, 4), np.uint8)),
        (picture(4, 4), np.empty((1, 2, 4, 4), np.uint8)),
        (picture(4, 4), np.empty((1, 3, 4, 4), np.float32)),
        (picture(4, 4), np.empty((1, 4, 4, 3), np.uint8).transpose(0, 3, 1, 2)),
    ],
)
def test_arrays_of_another_form_are_refused(source, batch):
    with pytest.raises(ValueError, match=r"must|contiguous"):
        kernel.run([kernel.Job(source, [], batch[0])], None)


@pytest.mark.parametrize("scaling", [None, kernel.Scaling((0.5, 1, 2), (-1, 0, 1))])
def test_a_batch_is_the_same_with_and_without_the_kernel_whatever_its_sources(scaling, monkeypatch):
    pixels = picture(50, 60)
    sources = [jpeg(pixels), jpeg(pixels, progressive=True), pixels[::-1, 3:], jpeg(pixels, "grey")]
    steps = [[s.Crop(3, 2, 40, 30), s.Brightness(1.25)]] * len(sources)
    batches = np.empty((2, len(sources), 3, 40, 30), np.float32 if scaling else np.uint8)
    for batch in batches:
        jobs = [kernel.Job(*job, scaling) for job in zip(sources, steps, batch, strict=True)]
        kernel.run(jobs, lambda row: simplejpeg.decode_jpeg(sources[row]))
        monkeypatch.setattr(kernel, "MISSING", "this is a test")
    assert np.array_equal(*batches)


@given(
    st.lists(st.lists(exact_steps, max_size=3), min_size=2, max_size=4),
    st.sampled_from(SAMPLINGS),
    st.booleans(),
)
def test_jobs_that_share_a_source_get_what_each_would_alone(programs, sampling, progressive):
    source = jpeg(picture(150, 170), sampling, restart_marker_blocks=1, progressive=progressive)
    pixels, decoded = simplejpeg.decode_jpeg(source), []
    programs = [
        [s.Crop(9 + 30 * number, 70 - 20 * number, 41, 60), *steps] for number, steps in enumerate(programs)
    ]
    expected = [reference.apply(pixels, steps).transpose(2, 0, 1) for steps in programs]
    jobs = [
        kernel.Job(source, steps, np.empty(one.shape, np.uint8))
        for steps, one in zip(programs, expected, strict=True)
    ]
    kernel.run(jobs, lambda number: decoded.append(number) or pixels)
    assert all(np.array_equal(job.out, one) for job, one in zip(jobs, expected, strict=True))
    assert len(decoded) == bool(progressive or kernel.MISSING)


def test_threads_do_not_share_memory():
    sources = [jpeg(picture(120, 150, seed), restart_marker_blocks=2) for seed in range(4)]
    batches = np.empty((len(sources), 40, 3, 120, 150), np.uint8)
    threads = [
        threading.Thread(
            target=kernel.run,
            args=(
                [kernel.Job(data, [], row) for row in batch],
                lambda _, data=data: simplejpeg.decode_jpeg(data),
            ),
        )
        for batch, data in zip(batches, sources, strict=True)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for batch, data in zip(batches, sources, strict=True):
        assert (batch.transpose(0, 2, 3, 1) == simplejpeg.decode_jpeg(data)).all()
