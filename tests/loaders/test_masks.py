"""Masks follow their images, and mixed sizes can be padded."""

from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset
from torchvision import transforms as v1
from torchvision.transforms import v2

from loaders import EvalTransform, ShardDataset, TrainTransform, pad_collate
from tests.loaders.support import loader, sample, write

PAIR = ("image", "mask")
FLIP = v2.RandomHorizontalFlip(1)


def blocks(number):
    """Class ids from 0 to 3 in large blocks. Later samples are wider."""
    cells = np.random.default_rng(number).integers(0, 4, (4, 4 + number), np.uint8)
    return cells.repeat(16, 0).repeat(16, 1)


def painted(root, as_mask=Image.fromarray):
    """Images whose brightness is 60 times their mask's id."""
    samples = [
        sample(n, image=Image.fromarray(blocks(n) * 60).convert("RGB"), mask=as_mask(blocks(n)), format="PNG")
        for n in range(3)
    ]
    return write(root, samples, extension="png")


def rotate_both(image, mask):
    angle = 90 * np.random.randint(4)
    image, mask = (one.crop((0, 0, 64, 64)).rotate(angle) for one in (image, mask))
    return v1.functional.pil_to_tensor(image), torch.tensor(np.asarray(mask), dtype=torch.int64)


@pytest.mark.parametrize(
    "transform",
    [
        TrainTransform(64, torch.uint8),
        v1.Compose(
            [
                v1.Resize(80),
                v1.RandomCrop(64),
                v1.ColorJitter(0.01),
                v1.RandomVerticalFlip(),
                v1.PILToTensor(),
            ]
        ),
        v2.Compose([v2.RandomRotation(40), v2.RandomResizedCrop(64), v2.ToImage()]),
        rotate_both,
    ],
    ids=["built-in", "v1", "v2", "function"],
)
def test_a_mask_gets_its_images_geometry(tmp_path, transform):
    dataset = ShardDataset(painted(tmp_path), transform=transform, fields=PAIR)
    batches = loader(dataset, steps_per_epoch=4)
    for images, masks in [*batches, torch.utils.data.default_collate(list(dataset))]:
        assert (masks.dtype, masks.shape[1:]) == (torch.int64, (64, 64))
        agreement = ((images[:, 0] - 60 * masks).abs() < 30).float().mean((1, 2))
        assert agreement.min() > 0.85


@pytest.mark.parametrize(
    ("as_mask", "values"),
    [
        (lambda ids: Image.fromarray(ids).convert("P"), {0, 1, 2, 3}),
        (lambda ids: Image.fromarray(ids.astype(np.uint16) * 20_000), {0, 20_000, 40_000, 60_000}),
        (lambda ids: Image.fromarray(ids * 70).convert("RGB"), {0, 70, 140, 210}),
    ],
    ids=["palette", "16-bit", "colour"],
)
def test_resizing_invents_no_mask_value(tmp_path, as_mask, values):
    dataset = ShardDataset(painted(tmp_path, as_mask), transform=TrainTransform(37), fields=PAIR)
    ((_, masks),) = loader(dataset, steps_per_epoch=1)
    assert masks.shape[-2:] == (37, 37)
    assert set(masks.unique().tolist()) == values


@pytest.mark.parametrize("step", [v1.RandomRotation(30), v1.Grayscale()])
def test_a_transform_that_could_leave_the_mask_behind_is_refused(tmp_path, step):
    transform = v1.Compose([step, v1.CenterCrop(9), v1.ToTensor()])
    with pytest.raises(ValueError, match=r"transforms\.v2"):
        loader(ShardDataset(painted(tmp_path), transform=transform, fields=PAIR))


def test_the_device_transform_gets_images_and_masks(tmp_path):
    dataset = ShardDataset(painted(tmp_path), transform=TrainTransform(8), fields=("mask", "label", "image"))
    ((masks, _, images),) = loader(dataset)
    (changed,) = loader(dataset, device_transform=lambda images, masks: (-images, masks + 1))
    assert changed[0].equal(masks + 1)
    assert changed[2].equal(-images)


@pytest.mark.parametrize(
    "wrap", [lambda one: one, lambda one: ConcatDataset([one]), list], ids=["own", "joined", "foreign"]
)
@pytest.mark.parametrize("flip", [FLIP, lambda *pair: FLIP(*pair)], ids=["v2", "function"])
def test_masks_follow_a_v2_device_transform(tmp_path, wrap, flip):
    dataset = wrap(ShardDataset(painted(tmp_path), transform=EvalTransform(32), fields=PAIR))
    (plain,), (flipped,) = loader(dataset), loader(dataset, device_transform=flip)
    assert type(flipped[1]) is torch.Tensor
    assert all(after.equal(before.flip(-1)) for before, after in zip(plain, flipped, strict=True))


def test_target_transform_takes_the_mask_where_there_is_no_label(tmp_path):
    dataset = ShardDataset(painted(tmp_path), "train", EvalTransform(32), lambda mask: mask + 10, fields=PAIR)
    assert next(iter(loader(dataset)))[1].min() == 10 <= dataset[0][1].min()
    with pytest.raises(ValueError, match="target_transform has nothing"):
        loader(ShardDataset(tmp_path, target_transform=int, fields=("image", "path")))


@pytest.mark.parametrize("transform", [None, v1.PILToTensor()])
def test_padding_keeps_every_pixel_and_marks_the_rest(tmp_path, transform):
    dataset = ShardDataset(painted(tmp_path), transform=transform, fields=(*PAIR, "label", "meta"))
    padding = partial(pad_collate, fill=7, multiple=20, with_sizes=True)
    ((images, masks, labels, meta, sizes),) = loader(dataset, shuffle=False, collate_fn=padding)
    assert (images.shape, masks.shape, len(labels), len(meta)) == ((3, 3, 80, 100), (3, 80, 100), 3, 3)
    for number, (height, width) in enumerate(sizes):
        assert np.array_equal(masks[number, :height, :width], blocks(number))
    assert images[:, 0].equal(torch.where(masks == -100, 7, masks * 60).byte())
    assert (masks != -100).sum() == sizes.prod(1).sum()


@pytest.mark.parametrize("transform", [None, v1.functional.to_tensor])
def test_mixed_sizes_without_padding_name_the_remedy(tmp_path, transform):
    with pytest.raises(ValueError, match="pad_collate"):
        list(loader(ShardDataset(painted(tmp_path), transform=transform)))


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.float32])
def test_every_mask_of_a_users_dataset_follows_the_device_transform(dtype):
    images = torch.rand(4, 1, 6, 6, generator=torch.Generator().manual_seed(0))
    parts = [images, (images > 0.5).to(dtype), images / 2, (images[:, 0] * 9).long()]
    (batch,) = loader(torch.utils.data.TensorDataset(*parts), device_transform=v2.RandomHorizontalFlip(1))
    assert [got.equal(part.flip(-1)) for got, part in zip(batch, parts, strict=True)] == [
        True,
        True,
        False,
        True,
    ]
