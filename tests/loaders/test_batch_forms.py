"""Dict batches, views, transforms of whole batches, and transforms that change between epochs."""

import os
from itertools import islice

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, default_collate
from torchvision.transforms import v2

from loaders import EvalTransform, ShardDataset, TrainTransform, Views, pad_collate
from loaders.batch.generators import snapshot
from tests.kernel.support import picture
from tests.loaders.support import loader, sample, write

KEYS = {"labels": "label", "pixel_values": "image", "ids": "mask"}
FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    images = [Image.fromarray(picture(40 + n, 50, n)) for n in range(12)]
    samples = [sample(n, image=one, labels=(n % 3,), mask=one.getchannel(0)) for n, one in enumerate(images)]
    return write(tmp_path_factory.mktemp("forms"), samples)


@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": 1},
        {"dtype": torch.float16, "channels_last": True, "device_transform": v2.RandomHorizontalFlip(1)},
        {"collate_fn": default_collate, "dtype": torch.float64},
        {"collate_fn": pad_collate},
        {"rank": 12, "world_size": 13, "empty_batches": True, "device": "cpu"},
    ],
)
def test_a_dict_batch_holds_what_the_tuple_would(root, options):
    as_dict, as_tuple = (
        next(iter(loader(ShardDataset(root, transform=TrainTransform(8), fields=fields), **options)))
        for fields in (KEYS, tuple(KEYS.values()))
    )
    assert list(as_dict) == list(KEYS)
    for ours, expected in zip(as_dict.values(), as_tuple, strict=True):
        torch.testing.assert_close(ours, expected, rtol=0, atol=0, check_stride=True)


def test_dicts_come_from_a_dataset_a_stock_loader_and_numpy(root):
    dataset = ShardDataset(root, transform=EvalTransform(8), fields=KEYS, target_transform=float)
    assert list(dataset[1]) == list(next(iter(DataLoader(dataset, 2)))) == list(KEYS)
    assert type(dataset[1]["labels"]) is float
    assert next(loader(dataset).numpy())["pixel_values"].shape == (8, 8, 8, 3)


def test_views_are_independent_and_the_same_by_every_route(root):
    erased = v2.Compose([v2.RandomResizedCrop(9), *FLOATS, v2.RandomErasing(1, value="random")])
    own = v2.Compose([v2.RandomResizedCrop(7), lambda image: image.rotate(9), *FLOATS])
    for transforms in (
        [TrainTransform(16), TrainTransform(16), erased],
        [own, own, lambda image: torch.rand(2)],
    ):
        dataset = ShardDataset(root, transform=Views(*transforms))

        def views(batch_size=12, dataset=dataset, **options):
            batches = [batch[0] for batch in loader(dataset, batch_size, **options)]
            return [torch.cat(view) for view in zip(*batches, strict=True)]

        plain = views()
        assert [view.shape[1:] for view in plain] == [view.shape for view in dataset[0][0]]
        assert (plain[0] != plain[1]).flatten(1).any(1).all()
        for others in (views(5, num_workers=1, device="cpu"), views(collate_fn=default_collate)):
            assert all(map(torch.equal, plain, others))


def test_a_view_is_what_its_transform_gives_alone(root):
    small, large = (
        EvalTransform(8, torch.uint8),
        v2.Compose([v2.CenterCrop(30), v2.RandomInvert(1), v2.ToImage()]),
    )
    options = {"shuffle": False, "channels_last": True, "device_transform": lambda images: images // 2}
    views = next(iter(loader(ShardDataset(root, transform=Views(large, small)), **options)))[0]
    for view, transform in zip(views, (large, small), strict=True):
        alone = next(iter(loader(ShardDataset(root, transform=transform), **options)))[0]
        torch.testing.assert_close(view, alone, rtol=0, atol=0, check_stride=True)


def test_albumentations_in_views_is_seeded_for_each_sample_and_works_by_every_route(root):
    import albumentations as A

    augment = A.Compose([A.RandomCrop(9, 9), A.ToTensorV2()])
    dataset = ShardDataset(root, transform=Views(augment, augment), fields=("image",))
    (here,), (there,) = (next(iter(loader(dataset, 12, num_workers=count))) for count in (0, 1))
    assert all(map(torch.equal, here, there))
    assert not here[0].equal(here[1])
    assert [view.shape for view in dataset[0][0]] == [(3, 9, 9)] * 2


def test_views_refuse_to_leave_a_mask_behind(root):
    with pytest.raises(ValueError, match="mask can follow only one"):
        loader(ShardDataset(root, transform=Views(TrainTransform(8)), fields=("image", "mask")))


@pytest.mark.parametrize("fields", [("image", "label"), {"pixel_values": "image", "labels": "label"}])
def test_mixup_and_cutmix_resume_exactly_and_leave_the_callers_generators_alone(root, fields):
    dataset = ShardDataset(root, transform=TrainTransform(8), fields=fields)
    mix = v2.RandomChoice([v2.MixUp(num_classes=3), v2.CutMix(num_classes=3)])
    whole, stopped, resumed = (loader(dataset, 3, batch_transform=mix) for _ in range(3))
    before = torch.get_rng_state()
    batches = list(whole)
    assert torch.get_rng_state().equal(before)
    list(islice(stopped, 2))
    resumed.load_state_dict(stopped.state_dict())
    torch.testing.assert_close(list(resumed), batches[2:], rtol=0, atol=0)
    labels = torch.cat([batch["labels" if isinstance(batch, dict) else 1] for batch in batches])
    assert labels.shape == (12, 3)
    assert labels.frac().any()


def test_persistent_workers_start_again_exactly_when_a_transform_has_changed(root):
    crop, factor = v2.CenterCrop(8), np.ones(1)
    dataset = ShardDataset(root, transform=v2.Compose([crop, v2.ToImage()]))
    dataset.target_transform = lambda label: torch.tensor([os.getpid(), factor[0]])
    batches = loader(dataset, 12, num_workers=1, persistent_workers=True)

    def epoch():
        ((images, labels),) = batches
        return images.shape[-1], *labels[0].tolist()

    assert epoch() == epoch()
    crop.size = (6, 6)
    assert epoch()[0] == 6
    factor[0] = 3
    assert epoch()[2] == 3
    dataset.transform = TrainTransform(5)
    assert (last := epoch()) == epoch()
    assert last[0] == 5
    dataset.transform = TrainTransform(7)
    assert epoch()[0] == 7


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (TrainTransform(8), TrainTransform(8, torch.uint8)),
        (Views(TrainTransform(8)), Views(TrainTransform(9))),
        (Views(v2.CenterCrop(8)), Views(v2.CenterCrop(9))),
        (v2.ToDtype(torch.float16), v2.ToDtype(torch.float32)),
        (int, float),
        ({1}.__contains__, {2}.__contains__),
    ],
)
def test_a_snapshot_tells_transforms_apart(old, new):
    assert snapshot(old) == snapshot(old) != snapshot(new)


def test_a_batch_transform_can_be_turned_off_between_epochs(root):
    dataset = ShardDataset(root, transform=EvalTransform(8))
    options = {"shuffle": False, "num_workers": 1, "persistent_workers": True}
    batches = loader(dataset, 12, batch_transform=lambda images, labels: (images * 0, labels), **options)
    assert not any(images.any() for images, _ in batches)
    batches.batch_transform = None
    assert [images[0].equal(dataset[0][0]) for images, _ in batches] == [True]
