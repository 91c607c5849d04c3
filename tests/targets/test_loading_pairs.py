"""Whatever moves an image's pixels moves its pairs', each at its own scale."""

from functools import partial

import numpy as np
import pytest
import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

from loaders import Buckets, EvalTransform, Mix, ShardDataset, ShardLoader, TrainTransform, pad_collate
from tests.helpers import put
from tests.targets.support import heights, ramps, run, saved

SCALES = {"same": 1, "fine": 4, "coarse": 0.5, "depth": 1, "rough": 0.5, "exact": 2}
VALUED = ("depth", "rough", "exact")
FIELDS = {name: name for name in ("image", *SCALES)}
TO_BYTES = v2.PILToTensor()


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Every picture is the same two ramps, in four shapes."""
    folder = tmp_path_factory.mktemp("pairs")
    for number, size in enumerate([(64, 48), (48, 64), (72, 52), (60, 60)]):
        put(folder / f"src/{number}.png", ramps(*size))
        for name, scale in SCALES.items():
            own = [round(side * scale) for side in size]
            file, content = ("npy", saved(heights(*own))) if name in VALUED else ("png", ramps(*own))
            put(folder / f"{name}/{number}.{file}", content)
    pairs = [f"{name}={folder / name}" for name in SCALES]
    run(folder, pair=pairs, size=0, encode="png", drop="none", ratios="train=1")
    return folder / "out"


def batches(root, transform, size=4, fields=FIELDS, **options):
    dataset = ShardDataset(root, "train", transform, fields=fields)
    loader = ShardLoader(dataset, size, **{"num_workers": 0, "seed": 0, **options})
    return [batch for _ in range(2) for batch in loader]


def check(batch, most=4):
    """Each pair shows the place that the image shows there."""
    images = batch["image"].float()
    for name in batch.keys() - {"image"}:
        pair = batch[name]
        assert type(pair) is torch.Tensor
        assert pair.dtype == (torch.float32 if name in VALUED else torch.uint8)
        assert pair.shape[-2:] == tuple(round(side * SCALES[name]) for side in images.shape[-2:]), name
        expected = torch.nn.functional.interpolate(images, pair.shape[-2:], mode="bilinear")
        places = (pair[:, :2].float() - 1000 * (name in VALUED)).clamp(min=0)
        assert (places - expected[:, :2]).abs().median() < most / min(1, SCALES[name]), name
        if name in VALUED:
            assert not pair.frac().any()
            assert not ((pair > 0) & (pair < 1000)).any()


def fused(*steps):
    return v2.Compose([*steps, TO_BYTES])


@pytest.mark.parametrize(
    "transform",
    [
        TrainTransform(32, torch.uint8),
        EvalTransform(30, torch.uint8),
        fused(v2.RandomCrop(33), v2.RandomVerticalFlip(), v2.RandomHorizontalFlip()),
        fused(v2.RandomHorizontalFlip(), v2.Resize(40), v2.CenterCrop(44)),
        v1.Compose([v1.RandomResizedCrop(24), v1.PILToTensor()]),
    ],
)
def test_fused(root, transform):
    for batch in batches(root, transform):
        check(batch)


STEPS = [
    v2.RandomResizedCrop(32),
    v2.Compose([v2.RandomHorizontalFlip(), v2.RandomVerticalFlip(), v2.RandomCrop(40, padding=(2, 4))]),
    v2.Compose([v2.Resize(40, max_size=50), v2.CenterCrop((44, 30))]),
    v2.RandomRotation(60, expand=True),
    v2.RandomRotation(60, center=(10, 30)),
    v2.RandomAffine(20, (0.2, 0.2), (0.8, 1.3), 10),
    v2.RandomPerspective(p=1),
    v2.ElasticTransform(200),
    v2.RandomZoomOut(side_range=(1, 2), p=1),
]


@pytest.mark.parametrize("step", STEPS, ids=range(len(STEPS)))
def test_through_torchvision(root, step):
    for batch in batches(root, v2.Compose([v2.ToImage(), v2.Pad(0), step]), 1):
        check(batch)


@pytest.mark.parametrize("step", [STEPS[0], STEPS[1], STEPS[5]], ids=range(3))
def test_on_the_device(root, step):
    for batch in batches(root, fused(v2.CenterCrop(48)), device="cpu", device_transform=step):
        check(batch)


def test_a_function_on_the_device_that_calls_torchvision(root):
    options = {"device": "cpu", "device_transform": lambda *all: v2.RandomHorizontalFlip(1)(*all)}
    check(batches(root, fused(v2.CenterCrop(48)), **options)[0])


def test_in_buckets_in_workers(root):
    for batch in batches(
        root, fused(v2.RandomHorizontalFlip()), 1, buckets=Buckets(40, step=8), num_workers=1
    ):
        check(batch)


def test_padded_to_one_size(root):
    batch = batches(root, None, collate_fn=partial(pad_collate, multiple=32))[0]
    assert batch["image"].shape[-2:] == (64, 96)
    check(batch)


def test_through_albumentations(root):
    A = pytest.importorskip("albumentations")
    for batch in batches(root, A.Compose([A.RandomCrop(32, 32), A.D4(), A.ToTensorV2()])):
        check(batch)
    warp = A.Compose([A.RandomResizedCrop((32, 32), (0.5, 1)), A.Rotate(30, p=1), A.ToTensorV2()])
    check(batches(root, warp, fields={name: name for name in FIELDS if SCALES.get(name, 1) <= 1})[0], 7)
    with pytest.raises(ValueError, match="fine is finer than its image"):
        batches(root, warp)


def converting(name):
    spoil, scale = (
        v2.RandomInvert(1),
        [v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5] * 3, [0.25] * 3)],
    )
    if name == "albumentations":
        A = pytest.importorskip("albumentations")
        spoil = [A.InvertImg(p=1), A.CoarseDropout(p=1)]
        return A.Compose([A.CenterCrop(48, 48), *spoil, A.Normalize(0.5, 0.25), A.ToTensorV2()]), {}
    start = [v2.ToImage(), v2.CenterCrop(48)]
    return {
        "fused": (v2.Compose([*start, spoil, *scale, v2.RandomErasing(1)]), {"device": "cpu"}),
        "partly fused": (v2.Compose([*start, scale[0], spoil, scale[1]]), {}),
        "as given": (v2.Compose([*start, v2.Pad(0), spoil, *scale, v2.ToPureTensor()]), {}),
        "device": (v2.Compose(start), {"device": "cpu", "device_transform": v2.Compose([spoil, *scale])}),
    }[name]


@pytest.mark.parametrize("name", ["fused", "partly fused", "as given", "device", "albumentations"])
def test_a_picture_is_normalised_as_the_image_is_but_keeps_its_colours(root, name):
    transform, options = converting(name)
    batch, plain = batches(root, transform, **options)[0], batches(root, fused(v2.CenterCrop(48)))[0]
    assert (batch["image"] - batch["same"]).abs().mean() > 0.3
    for field in SCALES:
        expected = plain[field] if field in VALUED else (plain[field] / 255 - 0.5) / 0.25
        torch.testing.assert_close(batch[field], expected, atol=0.04 * (field == "coarse") + 1e-4, rtol=0)


def test_without_a_transform_it_is_as_stored(root):
    dataset = ShardDataset(root, fields=("image", "fine", "rough"))
    image, fine, rough = dataset[0]
    assert np.array_equal(fine, ramps(4 * image.width, 4 * image.height))
    assert np.array_equal(rough.permute(1, 2, 0), heights(image.width // 2, image.height // 2))
    assert len(Mix([dataset, dataset])[5]) == 3


@pytest.mark.parametrize(
    "transform", [v2.Compose([v2.RandAugment(), TO_BYTES]), v1.Compose([v1.RandomRotation(9), v1.ToTensor()])]
)
def test_a_transform_that_would_leave_it_behind_is_refused(root, transform):
    with pytest.raises(ValueError, match="move an image's pixels and not its same's"):
        batches(root, transform, 1)


def test_a_very_thin_image_is_trimmed_with_its_pairs(tmp_path):
    put(tmp_path / "src/0.png", ramps(900, 4))
    put(tmp_path / "fine/0.png", ramps(3600, 16))
    put(tmp_path / "rough/0.npy", saved(heights(450, 2)))
    run(tmp_path, pair=[f"{name}={tmp_path / name}" for name in ("fine", "rough")], size=0, encode="png")
    fields = {name: name for name in ("image", "fine", "rough")}
    for batch in batches(tmp_path / "out", fused(v2.Resize(8), v2.RandomCrop(8)), 1, fields):
        check(batch, 35)  # two rows cannot show four
        assert (batch["fine"][:, 0].float().mean() - batch["image"][:, 0].float().mean()).abs() < 1
        assert (batch["rough"][:, 0].mean() - 1000 - batch["image"][:, 0].float().mean()).abs() < 1
