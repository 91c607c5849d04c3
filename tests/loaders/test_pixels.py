"""The fused path against Pillow and torchvision."""

import io

import cv2
import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from scipy.stats import ks_2samp
from torchvision import transforms as v1
from torchvision.transforms import v2

from loaders import EvalTransform, ShardDataset, TrainTransform
from loaders.fields.mask import MASK
from loaders.pixels.augment.geometry import CenterCrop, RandomFlip, RandomResizedCrop, Resize
from loaders.pixels.finish import Finish
from loaders.pixels.pictures import Decoded, Encoded, Size
from loaders.pixels.pipeline import Pipeline
from loaders.pixels.run import finished
from loaders.transforms import IMAGENET_MEAN, IMAGENET_STD
from prep.kernel.steps import Flip
from tests.helpers import encoded
from tests.loaders.support import loader, noise, sample, write

NORMALIZE = (IMAGENET_MEAN, IMAGENET_STD)
BICUBIC, NEAREST = v1.InterpolationMode.BICUBIC, v1.InterpolationMode.NEAREST
sizes = st.builds(Size, st.integers(1, 70), st.integers(1, 70))


def levels_apart(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    per_level = 1 if ours.dtype == torch.uint8 else 1 / 255
    return (ours.double() - theirs.double()).abs().max().item() / per_level


def drawn(steps, size, seed):
    return Pipeline(tuple(steps), Finish()).draw(Decoded(np.zeros((*size, 3), np.uint8)), seed)[1]


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    shapes = [(48, 64), (65, 47), (33, 90), (20, 21)]
    samples = [sample(n, image=Image.fromarray(noise(*shape))) for n, shape in enumerate(shapes)]
    return write(tmp_path_factory.mktemp("noisy"), samples)


def _rare_chroma(factor):
    return cv2.imencode(".jpg", noise(60, 50), [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, factor])[1].tobytes()


FILES = {
    "4:1:1": _rare_chroma(cv2.IMWRITE_JPEG_SAMPLING_FACTOR_411),
    "4:4:0": _rare_chroma(cv2.IMWRITE_JPEG_SAMPLING_FACTOR_440),
    "progressive": encoded(Image.fromarray(noise(60, 50)), progressive=True),
    "thumbnail": encoded(Image.fromarray(noise(60, 50)), comment=encoded(Image.fromarray(noise(40, 8)))),
    **{name: encoded(Image.fromarray(noise(60, 50)), name, lossless=True) for name in ("PNG", "WEBP")},
}


@pytest.mark.parametrize("name", FILES)
def test_any_stored_file_is_cropped_as_in_pillow(name):
    picture = Encoded(FILES[name], Size(60, 50), ValueError)
    image = finished(Pipeline((CenterCrop(Size(20, 30)),), Finish()).draw(picture, 0)[0])
    expected = np.asarray(Image.open(io.BytesIO(FILES[name])), int)[20:40, 10:40]
    assert np.abs(image.permute(1, 2, 0).numpy() - expected).max() <= 1


GEOMETRY = st.one_of(
    st.builds(RandomResizedCrop, sizes),
    st.builds(Resize, sizes | st.integers(1, 70)),
    st.builds(CenterCrop, sizes),
    st.builds(RandomFlip, st.builds(Flip, st.booleans())),
)


@settings(max_examples=200)
@given(st.lists(GEOMETRY, max_size=4), sizes, st.integers(0, 99))
def test_a_mask_moves_as_its_image_does_by_nearest_neighbour(steps, size, seed):
    moves, mask = drawn(steps, size, seed), torch.from_numpy(noise(*size)[None, ..., 0].copy())
    ours = MASK.moved(mask[0].numpy(), moves)
    for move in moves:
        if isinstance(move, Flip):
            mask = mask.flip(2 if move.is_horizontal else 1)
        elif len(move) == 3:
            # Where a centre falls on the line between two pixels, rounding decides in torch.
            sides = zip(mask.shape[1:], move[:2], strict=True)
            assume(all(((2 * np.arange(new) + 1) * old % (2 * new)).all() for old, new in sides))
            mask = v2.functional.resize(mask, move[:2], v1.InterpolationMode.NEAREST_EXACT)
        else:
            mask = v2.functional.crop(mask, *move[:4])
    assert ours.equal(mask[0].long())


def test_a_seed_draws_the_same_crop_in_every_release():
    found = [drawn(TrainTransform().pipeline.steps, Size(256, 341), seed) for seed in (0, 1, 2**63)]
    assert [(*steps[0][:4], Flip(True) in steps) for steps in found] == [
        (1, 12, 254, 295, False),
        (103, 49, 121, 147, True),
        (13, 72, 200, 257, True),
    ]


@pytest.mark.parametrize("first", [[], [v2.ToImage()]], ids=["PIL", "tensor"])
def test_bicubic_matches_on_hard_edges(tmp_path, first):
    image = Image.fromarray(noise(30, 90) // 128 * 255)  # a shape that any Pillow resizes across first
    write(tmp_path, [sample(0, image=image, format="PNG")], extension="png")
    compose = v2.Compose([*first, v2.Resize((40, 50), BICUBIC), v2.ToImage()])
    fused = loader(ShardDataset(tmp_path, transform=compose))
    assert "as given" not in repr(fused)
    assert levels_apart(next(iter(fused))[0][0], compose(image)) <= 2


@pytest.mark.parametrize("size", [Size(256, 341), Size(20, 300), Size(300, 20)])
def test_random_crops_are_distributed_as_torchvisions(size):
    torch.manual_seed(0)
    crop, image = RandomResizedCrop(Size(8, 8)), Image.new("L", size[::-1])
    whole = [(0, 0, *size)]
    ours = np.array([[*drawn([crop], size, seed)[:-1], *whole][0][:4] for seed in range(1000)])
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
    "fused CenterCrop; as given invert, mirror; fused RandomHorizontalFlip, ToTensor": [
        v1.CenterCrop(20),
        ImageOps.invert,
        ImageOps.mirror,
        v1.RandomHorizontalFlip(1),
        v1.ToTensor(),
    ],
    "fused ToImage, CenterCrop; as given invert; fused ToDtype": [
        v2.ToImage(),
        v2.CenterCrop(20),
        v2.functional.invert,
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
