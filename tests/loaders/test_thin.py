"""A very thin image costs a resize and a crop no more than an ordinary one does."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset
from torchvision import transforms as v1
from torchvision.transforms import v2
from torchvision.transforms._presets import ImageClassification

from loaders import EvalTransform, ShardDataset
from tests.loaders.support import loader, noise, sample, write


def thin(root, height, width):
    pixels = noise(height, width)
    one = sample(0, image=Image.fromarray(pixels), mask=Image.fromarray(pixels[..., 0]), format="PNG")
    return write(root, [one], extension="png")


@pytest.mark.parametrize("shape", [(1, 2000), (3001, 7), (5, 1234)])
def test_every_route_gives_the_central_crop_of_the_whole(tmp_path, shape):
    steps = v1.Compose([v1.Resize(17), v1.CenterCrop(15), v1.ToTensor()])
    image = ShardDataset(thin(tmp_path, *shape))[0][0]
    wanted, built_in = steps(image) * 255, EvalTransform(15, torch.uint8)
    stock, own = (ShardDataset(tmp_path, transform=transform) for transform in (steps, built_in))
    floats = [stock[0][0], *(next(iter(loader(one)))[0][0] for one in (stock, ConcatDataset([stock])))]
    for got in (*(255 * one for one in floats), own[0][0], next(iter(loader(own)))[0][0], built_in(image)):
        assert (got - wanted).abs().max() <= 3


@pytest.mark.parametrize("crop", [v2.CenterCrop, v2.RandomCrop, v2.RandomResizedCrop])
@pytest.mark.parametrize("fields", [("image",), ("image", "mask")])
def test_no_step_sees_the_whole_enlarged(tmp_path, crop, fields):
    sides = []

    class Watch(torch.nn.Identity):
        def forward(self, *inputs):
            sides.append(max(v2.functional.get_size(inputs[0])))
            return inputs if len(inputs) > 1 else inputs[0]

    steps = v2.Compose([v2.Resize(16), Watch(), crop(12), v2.ToImage()])
    dataset = ShardDataset(thin(tmp_path, 1, 20_000), transform=steps, fields=fields)
    assert next(iter(loader(dataset)))[0].shape[-2:] == dataset[0][-1].shape[-2:] == (12, 12)
    assert max(sides) <= 16 * 70


def test_five_crops_keep_their_corners_and_centre(tmp_path):
    sides = []
    steps = [v1.Resize(17), lambda image: sides.append(image.width) or image, v1.FiveCrop(15), np.array]
    dataset = ShardDataset(thin(tmp_path, 3, 3001), transform=v1.Compose(steps))
    got, wanted = dataset[0][0], dataset.transform(ShardDataset(tmp_path)[0][0])
    assert np.abs(got.astype(int) - wanted).max() <= 3
    assert sides[0] <= 17 * 70 < sides[1]


def test_the_transform_of_pretrained_weights_is_recognised(tmp_path, monkeypatch):
    sides, resize = [], Image.Image.resize
    dataset = ShardDataset(
        thin(tmp_path, 20_000, 1), transform=ImageClassification(crop_size=8, resize_size=9)
    )
    monkeypatch.setattr(
        Image.Image, "resize", lambda one, size, *rest: sides.extend(size) or resize(one, size, *rest)
    )
    assert dataset[0][0].shape == (3, 8, 8)
    assert max(sides) <= 9 * 70


def test_a_random_crop_lies_anywhere_and_its_mask_with_it(tmp_path):
    ramp = Image.fromarray((np.arange(20_000)[None] // 80).astype(np.uint8))
    write(tmp_path, [sample(0, image=ramp.convert("RGB"), mask=ramp, format="PNG")], extension="png")
    steps = v1.Compose([v1.Resize(8), v1.RandomCrop(8), v1.PILToTensor()])
    ((images, masks),) = loader(
        ShardDataset(tmp_path, transform=steps, fields=("image", "mask")), 40, steps_per_epoch=1
    )
    assert (images[:, 0] - masks).abs().max() <= 1
    assert masks.min() < 50 < 200 < masks.max()
