"""Generators that the user's code keeps for itself are seeded like the global ones."""

import random
from argparse import Namespace
from functools import cache, partial

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader
from torchvision import transforms

from loaders import ShardDataset, seed_worker
from tests.loaders.support import INDEXED, loader, sample, seen, write

SHARED = np.random.default_rng()


def from_a_global(_):
    return torch.tensor(SHARED.random())


def in_a_closure():
    rng = random.Random()
    return lambda _: torch.tensor(rng.random())


class InAClass:
    rng = np.random.RandomState()

    def __call__(self, _):
        return torch.tensor(self.rng.rand())


def in_a_partial():
    return partial(lambda _, **options: torch.rand((), **options), generator=torch.Generator())


def behind_the_standard_library():
    get = cache(lambda: Namespace(draw=random.Random().random))
    get()

    class Transform:
        draw = property(lambda _: get().draw)

        def __call__(self, _):
            return torch.tensor(self.draw())

    return Transform()


def imported_late(_):
    from tests.loaders.test_generators import SHARED as rng

    return torch.tensor(rng.random())


def bare_albumentations():
    import albumentations as A

    return A.Compose([A.RandomCrop(24, 24), A.GaussNoise(p=1), A.ToTensorV2()])


def albumentations():
    import albumentations as A

    steps = A.Compose([A.RandomCrop(24, 24), A.OneOf([A.RandomBrightnessContrast(), A.GaussNoise()], p=1)])
    step = transforms.Lambda(lambda image: steps(image=np.asarray(image))["image"])
    return transforms.Compose([transforms.Resize(40), step, transforms.ToTensor()])


@pytest.mark.parametrize(
    "make",
    [
        lambda: from_a_global,
        lambda: imported_late,
        in_a_closure,
        InAClass,
        in_a_partial,
        behind_the_standard_library,
        albumentations,
        bare_albumentations,
    ],
)
def test_their_draws_depend_on_the_position_alone(root, monkeypatch, make):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")  # or importing it asks the network

    def two_epochs(wrap=lambda dataset: dataset, **options):
        batches = loader(wrap(ShardDataset(root, "val", make(), fields=INDEXED)), 3, **options)
        return seen(batches) + seen(batches)

    alone = two_epochs()
    assert two_epochs(num_workers=2) == alone
    assert len({pixels for _, pixels in alone}) == 22
    assert len({pixels for _, pixels in two_epochs(lambda one: ConcatDataset([one]), num_workers=1)}) == 22


def test_bare_albumentations_moves_the_mask_too(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    import albumentations as A

    mask = Image.fromarray(np.arange(64, dtype=np.uint8).reshape(8, 8))
    write(tmp_path, [sample(0, image=mask.convert("RGB"), mask=mask, format="PNG")], extension="png")
    steps = A.Compose([A.RandomCrop(4, 4), A.HorizontalFlip(p=1), A.ToTensorV2()])
    ((images, masks),) = loader(ShardDataset(tmp_path, transform=steps, fields=("image", "mask")))
    assert (masks.dtype, masks.shape) == (torch.int64, (1, 4, 4))
    assert masks.equal(images[:, 0].long())


def test_they_are_put_back_and_serve_a_device_transform_too(root):
    dataset, before = ShardDataset(root, "val", from_a_global, fields=INDEXED), SHARED.bit_generator.state
    first, second = (seen(loader(dataset, device_transform=lambda x: x + SHARED.random())) for _ in range(2))
    assert (first, before) == (second, SHARED.bit_generator.state)


def test_seed_worker_seeds_them_for_a_stock_loader(root):
    dataset = ShardDataset(root, "val", from_a_global, fields=INDEXED)
    batches = DataLoader(dataset, 4, num_workers=1, worker_init_fn=seed_worker)
    assert len({pixels for _, pixels in seen(batches) + seen(batches)}) == 22
