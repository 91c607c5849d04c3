"""The fused path against Pillow and torchvision."""

import io
from random import Random
from unittest import mock

import cv2
import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import ks_2samp
from torchvision import transforms as v1
from torchvision.transforms import v2

from loaders import EvalTransform, ShardDataset, TrainTransform
from loaders.fields.mask import MASK
from loaders.pixels.geometry import CenterCrop, Edit, RandomFlip, RandomResizedCrop, Resize, draw_edits
from loaders.pixels.jpeg import Box, cut_down
from loaders.pixels.pictures import Decoded, Size, decode
from loaders.pixels.pipeline import Pipeline
from loaders.pixels.resample import _FILTERS_FOURS, _WARPS_FAST, resampler
from loaders.pixels.run import Drawn, Finish, finished
from loaders.transforms import IMAGENET_MEAN, IMAGENET_STD
from tests.helpers import encoded
from tests.loaders.support import loader, noise, sample, write

NORMALIZE = (IMAGENET_MEAN, IMAGENET_STD)
BICUBIC, NEAREST = v1.InterpolationMode.BICUBIC, v1.InterpolationMode.NEAREST
sizes = st.builds(Size, st.integers(1, 70), st.integers(1, 70))


def levels_apart(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    per_level = 1 if ours.dtype == torch.uint8 else 1 / 255
    return (ours.double() - theirs.double()).abs().max().item() / per_level


def applied(edit, pixels):
    return Drawn(Decoded(pixels), [edit], Finish()).pixels()


def top_of(data, rows):
    return decode(cut_down(data, Box(0, 0, rows, 1000))[0])


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    shapes = [(48, 64), (65, 47), (33, 90), (20, 21)]
    samples = [sample(n, image=Image.fromarray(noise(*shape))) for n, shape in enumerate(shapes)]
    return write(tmp_path_factory.mktemp("noisy"), samples)


@settings(max_examples=150)
@given(sizes, st.integers(1, 70), st.sampled_from([0, 1, 2]), st.booleans(), st.sampled_from([0, 1, 3]))
def test_stopping_early_decodes_the_same_rows(size, rows, subsampling, progressive, restarts):
    options = {"subsampling": subsampling, "progressive": progressive, "restart_marker_blocks": restarts}
    data = encoded(Image.fromarray(noise(*size)), **options)
    whole, top = decode(data), top_of(data, rows)
    assert np.array_equal(top[:rows], whole[:rows])
    assert np.abs(whole - np.asarray(Image.open(io.BytesIO(data)), int)).max() <= 1
    if not progressive and rows + 16 < size.height:
        assert len(top) < size.height


@pytest.mark.parametrize(
    "factor", [cv2.IMWRITE_JPEG_SAMPLING_FACTOR_411, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_440]
)
def test_rare_chroma_layouts_decode_as_in_pillow(factor):
    data = cv2.imencode(".jpg", noise(60, 50), [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, factor])[1].tobytes()
    expected = np.asarray(Image.open(io.BytesIO(data)), int)
    for rows in range(1, 61):
        assert np.abs(top_of(data, rows)[:rows] - expected[:rows]).max() <= 1


def test_a_thumbnail_inside_the_header_is_not_taken_for_the_frame():
    data = encoded(Image.fromarray(noise(64, 64)), comment=encoded(Image.fromarray(noise(40, 8))))
    assert np.array_equal(top_of(data, 9)[:9], decode(data)[:9])


@pytest.mark.parametrize("format", ["PNG", "WEBP"])
def test_lossless_formats_decode_exactly(format):
    data = encoded(Image.fromarray(noise(9, 7)), format, lossless=True)
    assert np.array_equal(top_of(data, 3), noise(9, 7))


@settings(max_examples=300)
@given(sizes, sizes, st.sampled_from([None, 0, 1]), st.booleans())
def test_any_crop_and_resize_is_within_two_levels_of_pillow(window, size, flip, warps):
    pixels, edit = noise(80, 80), Edit(3, 5, window, size, flip_axis=flip)
    box = (5, 3, 5 + window.width, 3 + window.height)
    resized = Image.fromarray(pixels).crop(box).resize(size[::-1], Image.Resampling.BILINEAR)
    expected = np.asarray(resized, int) if flip is None else np.flip(np.asarray(resized, int), flip)
    with mock.patch("loaders.pixels.resample._WARPS_FAST", warps and _WARPS_FAST):
        assert np.abs(applied(edit, pixels) - expected).max() <= 2


@pytest.mark.parametrize("size", [Size(224, 224), Size(1000, 4096)])
@pytest.mark.parametrize("flip", [None, 1])
def test_enlarging_does_not_depend_on_opencvs_threads(size, flip):
    def enlarged(threads):
        cv2.setNumThreads(threads)
        return applied(Edit(0, 0, Size(171, 193), size, flip_axis=flip), noise(171, 193))

    before = cv2.getNumThreads()
    alone, shared = enlarged(1), enlarged(7)
    cv2.setNumThreads(before)
    assert np.array_equal(alone, shared)
    expected = np.asarray(Image.fromarray(noise(171, 193)).resize(size[::-1], Image.Resampling.BILINEAR), int)
    assert np.abs(alone - (np.flip(expected, 1) if flip else expected)).max() <= 2


GEOMETRY = st.one_of(
    st.builds(RandomResizedCrop, sizes),
    st.builds(Resize, sizes | st.integers(1, 70)),
    st.builds(CenterCrop, sizes),
    st.builds(RandomFlip, st.integers(0, 1)),
)


@settings(max_examples=200)
@given(st.lists(GEOMETRY, max_size=4), sizes, st.integers(0, 99))
def test_merged_edits_do_what_the_steps_do_one_by_one(steps, size, seed):
    rng, pixels = Random(seed), noise(*size)
    expected, expected_mask = pixels, pixels[..., 0]
    for step in steps:
        edit = step.draw(Size(*expected.shape[:2]), rng)
        expected = applied(edit, expected)
        expected_mask = MASK.edited(expected_mask, [edit])
    image, edits = Pipeline(tuple(steps), Finish()).draw(Decoded(pixels), seed)
    assert np.array_equal(MASK.edited(pixels[..., 0], edits), expected_mask)
    assert np.abs(finished(image).permute(1, 2, 0).numpy() - expected.astype(int)).max() <= 2


@settings(max_examples=200)
@given(sizes, sizes, st.sampled_from(["bilinear", "bicubic"]))
def test_filtering_down_the_rows_twice_gives_torchs_bytes(window, size, mode):
    assume(mode == "bicubic" or size.height < window.height or size.width < window.width)
    pixels = noise(80, 80)[3:, 5:][: window.height, : window.width]
    batch = torch.from_numpy(pixels.copy()).unsqueeze(0).permute(0, 3, 1, 2)
    expected = torch.nn.functional.interpolate(batch, size, mode=mode, antialias=True)
    assert np.array_equal(resampler(window, size, mode).apply(pixels), expected[0].permute(1, 2, 0))


@settings(max_examples=500)
@given(
    st.builds(
        Edit,
        st.integers(-3, 20),
        st.integers(-3, 20),
        sizes,
        sizes | st.builds(Size, st.integers(1, 70), st.sampled_from([4, 8, 32, 68])),
        st.sampled_from(["bilinear", "bicubic", Image.Resampling.LANCZOS]),
        st.sampled_from([None, 0, 1]),
    ),
    st.sampled_from(["", "height", "width"]),
    st.sampled_from([3, 4]),
    st.booleans(),
)
def test_writing_into_a_batch_gives_the_same_bytes_and_touches_nothing_else(edit, kept, channels, fours):
    if kept:
        edit = edit._replace(window=edit.window._replace(**{kept: getattr(edit.size, kept)}))
    assume(min(edit.box[2:]) > 0)
    pixels = np.dstack([noise(80, 80), noise(80, 80)[..., :1]])[..., :channels].copy()
    original, batch = pixels.copy(), np.full((3, 3, *edit.size), 7, np.uint8)
    with mock.patch("loaders.pixels.resample._FILTERS_FOURS", fours and _FILTERS_FOURS):
        Drawn(Decoded(pixels), [edit], Finish()).write(batch[1])
    assert np.array_equal(batch[1], applied(edit, noise(80, 80)).transpose(2, 0, 1))
    assert (batch[::2] == 7).all()
    assert np.array_equal(pixels, original)


def test_a_seed_draws_the_same_crop_in_every_release():
    steps = TrainTransform().pipeline.steps
    edits = [edit for seed in (0, 1, 2**63) for edit in draw_edits(steps, Size(256, 341), Random(seed))]
    drawn = [(*edit.box, edit.flip_axis) for edit in edits]
    assert drawn == [(1, 12, 255, 307, None), (103, 49, 224, 196, 1), (13, 72, 213, 329, 1)]


def test_shrinking_keeps_the_pixel_layout_that_later_steps_are_fast_on():
    assert applied(Edit(1, 1, Size(30, 30), Size(9, 9)), noise(40, 40)).flags.c_contiguous


@pytest.mark.parametrize("first", [[], [v2.ToImage()]], ids=["PIL", "tensor"])
def test_bicubic_matches_on_hard_edges(tmp_path, first):
    image = Image.fromarray(noise(90, 30) // 128 * 255)
    write(tmp_path, [sample(0, image=image, format="PNG")], extension="png")
    compose = v2.Compose([*first, v2.Resize((40, 50), BICUBIC), v2.ToImage()])
    fused = loader(ShardDataset(tmp_path, transform=compose))
    assert "as given" not in repr(fused)
    assert levels_apart(next(iter(fused))[0][0], compose(image)) <= 1


@pytest.mark.parametrize("size", [Size(256, 341), Size(20, 300), Size(300, 20)])
def test_random_crops_are_distributed_as_torchvisions(size):
    torch.manual_seed(0)
    crop, image = RandomResizedCrop(Size(8, 8)), Image.new("L", size[::-1])
    edits = [crop.draw(size, Random(seed)) for seed in range(1000)]
    ours = np.array([(edit.top, edit.left, *edit.window) for edit in edits])
    theirs = np.array([v1.RandomResizedCrop.get_params(image, crop.scale, crop.ratio) for _ in range(1000)])
    assert ks_2samp(ours, theirs, method="asymp").pvalue.min() > 0.001


class Brighter(v1.CenterCrop):
    def forward(self, image):
        return super().forward(image).point(lambda value: value + 40)


def whole_frame(module, **options):
    """A random crop that can only come out one way."""
    return module.RandomResizedCrop(24, scale=(2, 2), **options)


def as_float():
    return v2.ToDtype(torch.float32, scale=True)


HALVE = ([0.5], [1.0])
PIPELINES = {
    "fused Resize, CenterCrop, ToTensor, Normalize": [
        v1.Resize(32),
        v1.CenterCrop(27),
        v1.ToTensor(),
        v1.Normalize([0.1, 0.2, 0.3], [1, 2, 3]),
    ],
    "fused RandomResizedCrop, RandomHorizontalFlip, PILToTensor": [
        whole_frame(v1),
        v1.RandomHorizontalFlip(1),
        v1.PILToTensor(),
    ],
    "fused Resize, RandomVerticalFlip, ToTensor": [
        v1.Resize((20, 31), BICUBIC),
        v1.RandomVerticalFlip(1),
        v1.ToTensor(),
    ],
    "fused Resize, CenterCrop, ToTensor": [
        v1.Compose([v1.Resize(30, max_size=41), v1.CenterCrop((35, 38))]),
        v1.ToTensor(),
    ],
    "fused Resize, RandomCrop, PILToTensor, ConvertImageDtype": [
        v1.Resize((9, 9)),
        v1.RandomCrop(9),
        v1.PILToTensor(),
        v1.ConvertImageDtype(torch.float64),
    ],
    "fused ToImage, RandomResizedCrop, ToDtype, Normalize, ToPureTensor": [
        v2.ToImage(),
        whole_frame(v2),
        as_float(),
        v2.Normalize(*HALVE),
        v2.ToPureTensor(),
    ],
    "fused Resize, CenterCrop, ToImage, ToDtype": [
        v2.Resize(32),
        v2.CenterCrop(27),
        v2.ToImage(),
        as_float(),
    ],
    "fused CenterCrop; as given RandomInvert, RandomPosterize; fused RandomHorizontalFlip, ToTensor": [
        v1.CenterCrop(20),
        v1.RandomInvert(1),
        v1.RandomPosterize(4, 1),
        v1.RandomHorizontalFlip(1),
        v1.ToTensor(),
    ],
    "fused ToImage, CenterCrop; as given RandomInvert; fused ToDtype": [
        v2.ToImage(),
        v2.CenterCrop(20),
        v2.RandomInvert(1),
        as_float(),
    ],
    "as given Pad; fused CenterCrop, ToTensor": [v1.Pad(9), v1.CenterCrop(36), v1.ToTensor()],
    "fused CenterCrop; as given Grayscale; fused ToTensor, Normalize": [
        v1.CenterCrop(20),
        v1.Grayscale(),
        v1.ToTensor(),
        v1.Normalize(*HALVE),
    ],
    "fused CenterCrop, ToTensor, Normalize; as given Normalize, Lambda": [
        v1.CenterCrop(20),
        v1.ToTensor(),
        v1.Normalize(*HALVE),
        v1.Normalize(*HALVE),
        v1.Lambda(torch.neg),
    ],
    "fused ToTensor; as given Resize": [v1.ToTensor(), v1.Resize((8, 8))],
    "as given Resize; fused ToTensor": [v1.Resize((20, 20), NEAREST), v1.ToTensor()],
    "fused ToImage; as given Resize": [v2.ToImage(), v2.Resize((9, 9), antialias=False)],
    "fused CenterCrop, ToImage; as given ToDtype": [
        v2.CenterCrop(20),
        v2.ToImage(),
        v2.ToDtype(torch.float32),
    ],
    "as given Brighter; fused ToTensor": [Brighter(20), v1.ToTensor()],
    "as given Compose": [v1.CenterCrop(20), v1.Lambda(v1.functional.to_tensor)],
}


@pytest.mark.parametrize("summary", PIPELINES)
@pytest.mark.parametrize("options", [{}, {"device": "cpu"}, {"collate_fn": torch.utils.data.default_collate}])
def test_a_compose_gives_torchvisions_result_and_says_what_was_fused(noisy, summary, options):
    compose = (v2 if "ToImage" in summary else v1).Compose(PIPELINES[summary])
    fused = loader(ShardDataset(noisy, transform=compose), shuffle=False, **options)
    assert repr(fused).endswith(f"transform: {summary})")
    ((images, _),) = fused
    assert images.is_contiguous()
    assert levels_apart(images, torch.stack([compose(image) for image, _ in ShardDataset(noisy)])) <= 2.01


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.uint8])
def test_eval_transform_is_the_standard_recipe_however_it_is_called(noisy, dtype):
    transform, plain = EvalTransform(28, dtype), ShardDataset(noisy)
    dataset = ShardDataset(noisy, transform=transform)
    ((images, _),) = loader(dataset, shuffle=False)
    assert images.dtype == dtype
    assert images.equal(torch.stack([image for image, _ in dataset]))
    assert images.equal(torch.stack([transform(image) for image, _ in plain]))
    recipe = v1.Compose([v1.Resize(32), v1.CenterCrop(28), v1.PILToTensor()])
    expected = torch.stack([recipe(image) for image, _ in plain])
    if dtype != torch.uint8:
        images, expected = images.float() * 0.224, v1.Normalize(*NORMALIZE)(expected / 255) * 0.224
    assert levels_apart(images, expected) <= 2


def test_train_transform_called_directly_follows_torchs_seed():
    image = Image.fromarray(noise(40, 40)).convert("L")
    torch.manual_seed(1)
    first, second = TrainTransform(8)(image), TrainTransform(8)(image)
    torch.manual_seed(1)
    assert first.equal(TrainTransform(8)(image))
    assert not first.equal(second)


def test_a_subclass_of_a_built_in_transform_is_not_bypassed(noisy):
    class Blank(EvalTransform):
        def __call__(self, image):
            return super().__call__(image) * 0

    assert not next(iter(loader(ShardDataset(noisy, transform=Blank(8)))))[0].any()


@pytest.mark.parametrize("arguments", [(0,), ((8, 8),), (8, torch.int32), (8, "float32")])
def test_wrong_transform_arguments_are_refused(arguments):
    with pytest.raises(ValueError, match="must be"):
        TrainTransform(*arguments)


@pytest.mark.parametrize("device", [None, "cpu"])
def test_a_step_that_changes_the_kind_of_some_images_runs_once_for_each(noisy, device):
    calls = []

    def third_to_floats(image):
        calls.append(image)
        return image / 255 if len(calls) == 3 else image

    def batch(*own):
        steps = [v2.ToImage(), v2.CenterCrop(9), *own, v2.ToDtype(torch.float32, scale=True)]
        transform = v2.Compose([*steps, v2.Normalize(*NORMALIZE), v2.ToPureTensor()])
        return next(iter(loader(ShardDataset(noisy, transform=transform), device=device)))[0]

    assert torch.allclose(batch(third_to_floats), batch(), atol=1e-5)
    assert len(calls) == 4
