"""Fused augmentations against torchvision and timm: the same pixels, and the same distributions."""

import pickle
import random
from collections import Counter

import numpy as np
import pytest
import timm.data
import torch
from PIL import Image, ImageOps
from scipy.stats import chi2_contingency, ks_2samp
from timm.data import auto_augment
from timm.data.random_erasing import RandomErasing
from torchvision import transforms as v1
from torchvision.transforms import v2

from loaders import ShardDataset
from loaders.batch.transport import Slabs
from loaders.pixels.pictures import Decoded
from loaders.pixels.recognise import recognise
from loaders.pixels.run import finished
from prep import kernel
from prep.kernel.steps import packed
from tests.kernel.support import picture
from tests.loaders.support import loader, sample, write

PIXELS = picture(30, 38, noise=6) // 4 * 3 + 20
IMAGE = Image.fromarray(PIXELS)
BICUBIC, BILINEAR = v1.InterpolationMode.BICUBIC, v1.InterpolationMode.BILINEAR
FORMS = {
    "v1": (v1, lambda *steps: v1.Compose([*steps, v1.PILToTensor()])),
    "v1 on tensors": (v1, lambda *steps: v1.Compose([v1.PILToTensor(), *steps])),
    "v2": (v2, lambda *steps: v2.Compose([*steps, v2.ToImage()])),
    "v2 on tensors": (v2, lambda *steps: v2.Compose([v2.ToImage(), *steps])),
}
every_form = pytest.mark.parametrize(("module", "compose"), FORMS.values(), ids=FORMS)
with_timm = FORMS["v1"][1]


def drawn(transform, count):
    pipeline = pickle.loads(pickle.dumps(recognise(transform, is_followed=False)))
    assert "as given" not in pipeline.summary
    return [pipeline.draw(Decoded(PIXELS), seed)[0] for seed in range(count)]


def ours(transform, count):
    return torch.stack(list(map(finished, drawn(transform, count)))).float()


def theirs(transform, count):
    random.seed(0), np.random.seed(0), torch.manual_seed(0)
    return torch.stack([transform(IMAGE) for _ in range(count)]).float()


def assert_same_outcomes(transform, count, within=1):
    """For a transform with few: each that the library gives is ours to a level, and they come as often."""
    images = drawn(transform, 20 * count)
    keys = [packed(image.steps) for image in images]
    distinct = dict(zip(keys, images, strict=True))
    outcomes = torch.stack(list(map(finished, distinct.values()))).flatten(1).float()
    found = list(map(list(distinct).index, keys))
    levels, nearest = torch.cdist(theirs(transform, count).flatten(1), outcomes, p=1).div(PIXELS.size).min(1)
    assert levels.max() <= within
    first_alike = (torch.cdist(outcomes, outcomes, p=1) <= 2 * PIXELS.size).byte().argmax(1)
    counts = [Counter(first_alike[numbers].tolist()) for numbers in (found, nearest)]
    assert chi2_contingency([[one[outcome] for outcome in counts[0]] for one in counts]).pvalue > 0.001


def assert_same_distribution(transform, count=400):
    def traits(x):
        means = (x, x.diff(dim=2).abs(), x.diff(dim=3).abs(), (x[:, :1] - x[:, 2:]).abs(), x[..., :9, :9])
        exact = torch.stack([x.std((1, 2, 3)), *(one.mean((1, 2, 3)) for one in means)], 1).numpy()
        return exact + np.random.default_rng(0).normal(0, 0.2, exact.shape) * exact.std(0)  # hides rounding

    assert (
        ks_2samp(traits(ours(transform, 2 * count)), traits(theirs(transform, count))).pvalue.min() > 0.0005
    )


FIXED = {
    "brightness": lambda t: t.ColorJitter(brightness=(1.3, 1.3)),
    "contrast": lambda t: t.ColorJitter(contrast=(0.6, 0.6)),
    "saturation": lambda t: t.ColorJitter(saturation=(1.5, 1.5)),
    "hue": lambda t: t.ColorJitter(hue=(-0.08, -0.08)),
    "grey": lambda t: t.Grayscale(3),
    "blur": lambda t: t.GaussianBlur((3, 11), 2.5),
}
FEW_OUTCOMES = {
    "order of jitter": lambda t: t.ColorJitter(brightness=(2, 2), contrast=(0.3, 0.3)),
    "switches": lambda t: t.Compose([t.RandomGrayscale(0.3), t.RandomInvert(0.6), t.RandomPosterize(2, 0.2)]),
    "levels": lambda t: t.RandomChoice(
        [t.RandomEqualize(), t.RandomAutocontrast(), t.RandomSolarize(99)], [1, 2, 4]
    ),
    "apply": lambda t: t.RandomApply([t.RandomAdjustSharpness(4), t.Compose([t.RandomVerticalFlip()])], 0.8),
    "padding": lambda t: t.RandomCrop((31, 39), (1, 2, 3, 0), fill=200),
    "reflect": lambda t: t.RandomCrop((30, 38), (2, 1), padding_mode="reflect"),
    "if needed": lambda t: t.RandomCrop((34, 37), 1, pad_if_needed=True, padding_mode="edge"),
    "RandAugment": lambda t: t.RandAugment(1, 17, fill=77),
    "TrivialAugment": lambda t: t.TrivialAugmentWide(3),
    "AutoAugment": lambda t: t.AutoAugment(
        v1.AutoAugmentPolicy.IMAGENET if t is v2 else v1.AutoAugmentPolicy.SVHN
    ),
}


@every_form
@pytest.mark.parametrize("name", FIXED)
def test_fixed_settings_give_torchvisions_pixels(module, compose, name):
    transform = compose(FIXED[name](module))
    errors = (ours(transform, 1) - theirs(transform, 1)).abs()
    assert errors.mean() <= 0.75
    assert errors.max() <= 4


@every_form
@pytest.mark.parametrize("name", FEW_OUTCOMES)
def test_random_choices_are_torchvisions(module, compose, name):
    transform = compose(FEW_OUTCOMES[name](module))
    # Where a shear falls on the line between two pixels, torch's rounding may take the other one.
    is_on_tensors = type(transform.transforms[0]).__name__ in ("PILToTensor", "ToImage")
    assert_same_outcomes(transform, 100, 1.5 if is_on_tensors else 1)


@pytest.mark.parametrize("mode", [BILINEAR, BICUBIC])
def test_a_policy_interpolates_as_it_is_told(mode):
    assert_same_outcomes(with_timm(v1.RandAugment(1, interpolation=mode, fill=[9, 99, 199])), 100)


@pytest.mark.parametrize("name", sorted(set(auto_augment.NAME_TO_OP) - {"GaussianBlurRand"}))
def test_each_of_timms_operations_gives_its_pixels(name):
    op = auto_augment.AugmentOp(name, 0.8, 6, {"translate_const": 9, "img_mean": (124, 116, 104)})
    assert_same_outcomes(with_timm(auto_augment.RandAugment([op], 1)), 30)


def test_timms_weights_choose_without_repeating():
    ops = auto_augment.rand_augment_ops(5, 1, transforms=["Invert", "Color", "Solarize"])
    assert_same_outcomes(with_timm(auto_augment.RandAugment(ops, 2, [0.7, 0.2, 0.1])), 200)


def timms(**options):
    return timm.data.create_transform(24, is_training=True, **options)


RECIPES = {
    "SimCLR": v1.Compose(
        [
            v1.RandomResizedCrop(24),
            v1.RandomApply([v1.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8),
            v1.GaussianBlur(9),
            v1.ToTensor(),
        ]
    ),
    "v1 erasing": v1.Compose([v1.ToTensor(), v1.RandomErasing(0.9, ratio=(2, 4), value=(3, 0, -3))]),
    "v2 erasing": v2.Compose(
        [
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.RandomErasing(value="random"),
            v2.ToPureTensor(),
        ]
    ),
    "timm erasing": v1.Compose([v1.ToTensor(), RandomErasing(0.9, mode="rand", max_count=3, device="cpu")]),
    "timm": timms(interpolation="random", grayscale_prob=0.1, use_prefetcher=True),
    "DeiT": timms(auto_augment="rand-m7-mstd2-inc1", interpolation="bicubic", re_prob=0.25, re_mode="pixel"),
    "any level": timms(auto_augment="rand-m15-mmax15-mstd101-n3", interpolation="random"),
    "AutoAugment": timms(auto_augment="original-mstd0.5"),
    "3-Augment": timms(auto_augment="3a"),
}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_has_the_librarys_distribution(name, monkeypatch):
    # Before 1.0.32, timm asks Pillow for 0 bits, which Pillow 13 refuses.
    posterize = ImageOps.posterize
    monkeypatch.setattr(
        ImageOps, "posterize", lambda one, bits: posterize(one, bits) if bits else one.point(bytes(768))
    )
    assert_same_distribution(RECIPES[name])


@pytest.mark.parametrize("options", [{"interpolation": "bicubic", "crop_pct": 0.9}, {"crop_mode": "squash"}])
def test_timms_evaluation_gives_its_pixels(options):
    transform = timm.data.create_transform(24, mean=(0, 0, 0), std=(1 / 255,) * 3, **options)
    assert (ours(transform, 1) - theirs(transform, 1)).abs().max() <= 2.01


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    samples = [sample(n, image=Image.fromarray(picture(40 + n, 60, n))) for n in range(40)]
    return write(tmp_path_factory.mktemp("stored"), samples)


def test_a_recipe_gives_the_same_images_by_every_route(stored, monkeypatch):
    def images(batch_size=40, **options):
        batches = loader(ShardDataset(stored, transform=RECIPES["DeiT"]), batch_size, seed=3, **options)
        return torch.cat([batch[0] for batch in batches]), repr(batches)

    before = random.getstate(), torch.get_rng_state()
    plain, description = images()
    assert random.getstate() == before[0]
    assert torch.get_rng_state().equal(before[1])
    assert ("reference" in description) == bool(kernel.MISSING)
    assert images(7, num_workers=1, device="cpu")[0].equal(plain)
    assert images(collate_fn=torch.utils.data.default_collate)[0].equal(plain)
    assert images(device="cpu", dtype=torch.float16)[0].equal(plain.half())
    monkeypatch.setattr(kernel, "MISSING", "this is a test")
    by_reference, description = images()
    assert "Python reference of the pixel kernel, as this is a test" in description
    assert (by_reference - plain).abs().mean((1, 2, 3)).max() < 1 / 58  # a level


def test_colour_steps_leave_the_crops_and_flips_of_a_seed_as_they_were():
    def moves(*between):
        steps = [v1.RandomResizedCrop(9), *between, v1.RandomHorizontalFlip(), v1.ToTensor()]
        pipeline = recognise(v1.Compose(steps), is_followed=False)
        drawn = [pipeline.draw(Decoded(PIXELS), seed)[1] for seed in range(20)]
        return [[step for step in steps if len(step) > 1 or step == (True,)] for steps in drawn]

    assert moves() == moves(v1.RandomApply([v1.ColorJitter(0.4)]), v1.RandomGrayscale())


def test_a_setting_that_is_changed_between_epochs_takes_effect(stored):
    invert = v1.RandomInvert(0)
    dataset = ShardDataset(stored, transform=with_timm(v1.CenterCrop(9), invert))
    batches = loader(dataset, shuffle=False, persistent_workers=True)
    first = torch.cat([images for images, _ in batches])
    invert.p = 1
    assert torch.cat([images for images, _ in batches]).equal(255 - first)


class Stronger(v1.ColorJitter):
    pass


def patched(step, **attributes):
    vars(step).update(attributes)
    return step


@pytest.mark.parametrize(
    "step",
    [
        Stronger(0.4),
        patched(v2.RandAugment(), _AUGMENTATION_SPACE={"Identity": (lambda *_: None, False)}),
        patched(v1.TrivialAugmentWide(), _augmentation_space=lambda _: {}),
        patched(v1.ColorJitter(0.4), get_params=print),
        patched(v1.GaussianBlur(3), kernel_size=None),
        auto_augment.rand_augment_transform("rand", {"img_mean": (128,)}),
        v1.RandomApply([v1.ColorJitter(0.4), Stronger(0.4)]),
        v1.RandomCrop(9, padding=-1),
        v2.RandomCrop(9, padding=2, fill={"others": 3}),
        v1.RandAugment(magnitude=99),
        auto_augment.augment_and_mix_transform("augmix-m5"),
        auto_augment.RandAugment([lambda image: image]),
    ],
)
def test_a_subclass_or_an_unusual_setting_runs_as_given(step):
    summary = recognise(with_timm(v1.CenterCrop(20), step), is_followed=False).summary
    assert summary == f"fused CenterCrop; as given {type(step).__name__}; fused PILToTensor"


@pytest.mark.parametrize("step", [v2.RandAugment(), v2.RandomCrop(9, 2), timms(auto_augment="rand")])
def test_what_a_mask_cannot_follow_is_not_fused(step):
    assert recognise(v2.Compose([v2.RandomApply([step]), v2.ToImage()]), is_followed=True) is None
    assert recognise(v2.Compose([step, v2.ToImage()]), is_followed=True) is None


def test_an_operation_taken_out_of_the_class_stays_out(monkeypatch):
    monkeypatch.delitem(v2.RandAugment._AUGMENTATION_SPACE, "Solarize")
    assert "as given" in recognise(with_timm(v2.RandAugment()), is_followed=False).summary


def test_a_numpy_number_is_a_number():
    assert ours(with_timm(v1.RandomCrop(40, padding=np.int64(5))), 1).shape == (1, 3, 40, 40)


def test_a_mask_follows_past_a_step_that_gives_another_type_of_tensor(tmp_path):
    write(tmp_path, [sample(0, image=IMAGE, mask=IMAGE.getchannel(0), format="PNG")], extension="png")
    plain_tensor = v2.RandomApply([v1.RandomAdjustSharpness(1, 1), v2.RandomErasing(0)], 1)
    transform = v2.Compose([v2.ToImage(), plain_tensor, v2.RandomHorizontalFlip(1)])
    ((images, masks),) = loader(ShardDataset(tmp_path, transform=transform, fields=("image", "mask")))
    assert (images[:, 0] - masks).abs().max() <= 1


def test_erased_patches_take_no_slab_that_is_meant_for_images():
    slabs = Slabs(2)
    for _ in range(3):
        held = [slabs.send([torch.from_numpy(slabs.reserve(1 << 20)), torch.ones(20_000)]) for _ in range(2)]
        assert not any(loan.copy_out for parcel in held for loan in parcel.loans)
        pickle.loads(pickle.dumps(held))
