"""Boxes, keypoints and instance masks stay on their pixels, through every kind of transform."""

import albumentations as A
import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import ks_2samp
from torch.utils.data import Subset
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from loaders import Buckets, Mix, ShardDataset, TrainTransform, pad_collate
from tests.loaders.objects import COLOURS, write_objects
from tests.loaders.support import loader

FIELDS = ("image", "objects")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_objects(tmp_path_factory.mktemp("objects"))


def check(image, objects):
    pixels = np.asarray(image).transpose(2, 0, 1) if isinstance(image, Image.Image) else np.asarray(image)
    assert {name: (type(value), value.dtype, value.shape[1:]) for name, value in objects.items()} == {
        "boxes": (torch.Tensor, torch.float32, (4,)),
        "labels": (torch.Tensor, torch.int64, ()),
        "iscrowd": (torch.Tensor, torch.int64, ()),
        "keypoints": (torch.Tensor, torch.float32, (3, 3)),
        "masks": (torch.Tensor, torch.uint8, pixels.shape[1:]),
    }
    assert {channel for channel in range(3) if (pixels[channel] > 127).sum() > 120} <= {
        *objects["labels"].tolist()
    }
    for box, label, is_crowd, points, mask in zip(*(one.numpy() for one in objects.values()), strict=True):
        assert is_crowd == (label == 1)
        assert (box[2:] - box[:2] >= 1).all()
        shown = pixels[label] > 127
        assert (shown != mask).sum() <= 2 * (box[2:] - box[:2]).sum()
        if shown.any():
            ys, xs = shown.nonzero()
            assert np.abs(box - [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]).max() <= 1.5
        assert not points[2].any()
        assert all(
            ((box[:2] - 1 <= point[:2]) & (point[:2] <= box[2:] + 1)).all() for point in points if point[2]
        )
        if points[0, 2] and points[1, 2]:
            assert points[0, 0] < points[1, 0]


def albumentations(format, **options):
    steps = [A.HorizontalFlip(), A.RandomCrop(40, 50), A.Resize(50, 45), A.ToTensorV2()]
    return A.Compose(steps, A.BboxParams(format, **options), A.KeypointParams("xy"))


FLIP, CROP = v2.RandomHorizontalFlip(), v2.RandomCrop((40, 50))
TRANSFORMS = {
    "fused: built in": TrainTransform(40, torch.uint8),
    "fused: v1": v1.Compose(
        [v1.RandomCrop(40), v1.RandomHorizontalFlip(), v1.CenterCrop(56), v1.PILToTensor()]
    ),
    "fused: jitter": v2.Compose(
        [v2.ScaleJitter((99, 80), (0.8, 1.2)), CROP, v2.SanitizeBoundingBoxes(), v2.ToImage()]
    ),
    "fused: shortest": v2.Compose([v2.ToImage(), v2.RandomShortestSize([50, 70], 99), FLIP, CROP]),
    "as given: zoom": v2.Compose(
        [
            v2.RandomZoomOut(side_range=(1, 1.5)),
            v2.Identity(),
            CROP,
            FLIP,
            v2.SanitizeBoundingBoxes(),
            v2.Resize((48, 48)),
            v2.ToImage(),
        ]
    ),
    "as given: crop and pad": v2.Compose([CROP, FLIP, v2.Pad(30), v2.Identity(), v2.ToImage()]),
    "fused: zoom": v2.Compose(
        [v2.ToImage(), v2.RandomZoomOut({tv_tensors.Image: 9, "others": 0}, (1, 2)), FLIP, CROP]
    ),
    "as given: function": lambda *both: v2.Compose([FLIP, CROP, v2.ToImage()])(*both),
    "as given: pascal_voc": albumentations("pascal_voc", label_fields=["classes"]),
    **{f"as given: {format}": albumentations(format) for format in ("coco", "yolo", "albumentations")},
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_objects_stay_on_their_pixels(root, name):
    dataset = ShardDataset(root, transform=TRANSFORMS[name], fields=FIELDS, object_masks=True)
    batches = loader(dataset, 12, steps_per_epoch=4, device="cpu")
    assert ("as given" in repr(batches)) == name.startswith("as given")
    samples = [one for batch in batches for one in zip(*batch, strict=True)]
    for one in (*samples, dataset[0], dataset[1]):
        check(*one)
    # The visibilities show a swap, since the left keypoint was stored with 2 and the right with 1.
    pairs = {tuple(points[:2, 2].tolist()) for _, objects in samples for points in objects["keypoints"]}
    assert {(2, 1), (1, 2)} <= pairs or "jitter" in name


def test_without_a_transform_they_are_as_stored_and_follow_buckets_and_padding(root):
    dataset = ShardDataset(root, fields=FIELDS, object_masks=True)
    assert dataset.object_classes == list(COLOURS)
    batches = [
        *loader(dataset, buckets=Buckets(48, 16), num_workers=1),
        *loader(dataset, collate_fn=pad_collate),
    ]
    for one in (*dataset, *(one for batch in batches for one in zip(*batch, strict=True))):
        check(*one)
    assert list(ShardDataset(root, fields={"y": "objects"})[1]["y"]) == [
        "boxes",
        "labels",
        "iscrowd",
        "keypoints",
    ]


@pytest.mark.parametrize("angle", [10, 30, 45])
def test_a_rotation_may_expand_the_image(root, angle):
    dataset = ShardDataset(root, "train", v2.RandomRotation((angle, angle), expand=True), fields=FIELDS)
    (_, background), (image, objects) = dataset[0], dataset[1]
    assert (len(background["boxes"]), len(objects["boxes"])) == (0, 3)
    for channel, box in enumerate(objects["boxes"].numpy()):
        assert np.abs(box - image.getchannel(channel).getbbox()).max() <= 2


def test_a_mix_unites_object_classes_by_name(root, tmp_path):
    other = write_objects(tmp_path, ("blue", "pink", "red"), count=2)
    mix = Mix([ShardDataset(one, fields=("objects",)) for one in (root, other)])
    assert [mix.object_classes[label] for label in mix[-1][0]["labels"]] == ["blue", "pink", "red"]


@pytest.mark.parametrize(
    ("transform", "options", "words"),
    [
        (v1.Compose([v1.RandomRotation(9), v1.ToTensor()]), {}, "use torchvision.transforms.v2"),
        (v2.Compose([v2.RandomRotation(9), v1.Resize(9), v2.ToImage()]), {}, "v2|argument"),
        (lambda image, objects: (image.resize((9, 9)), objects), {}, "left the objects behind"),
        (lambda image, objects: image, {}, "must return"),
        (A.Compose([A.HorizontalFlip()]), {}, "bbox_params"),
        (A.Compose([A.HorizontalFlip()], A.BboxParams("coco")), {}, "keypoint_params"),
        (v2.Compose([v2.ConvertBoundingBoxFormat("CXCYWH"), v2.ToImage()]), {}, "target_transform"),
        (v2.Compose([CROP, v2.RandomApply([v2.SanitizeBoundingBoxes(30)], 1)]), {}, "dropped some boxes"),
        (None, {"device_transform": FLIP}, "batch_transform"),
    ],
)
def test_a_transform_that_would_leave_them_behind_is_refused(root, transform, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        list(loader(ShardDataset(root, transform=transform, fields=FIELDS), **options))


def test_keypoints_whose_sides_are_not_known_are_not_mirrored(tmp_path):
    dataset = ShardDataset(
        write_objects(tmp_path, mirrored=()), transform=v2.RandomHorizontalFlip(1), fields=FIELDS
    )
    with pytest.raises(ValueError, match="change sides"):
        dataset[1]


def test_ssds_recipe_has_torchvisions_distribution(root):
    steps = [v2.RandomPhotometricDistort(), v2.RandomZoomOut(side_range=(1, 2)), v2.RandomIoUCrop(trials=4)]
    recipe = v2.Compose([*steps, v2.SanitizeBoundingBoxes(), v2.Resize((16, 16)), v2.ToImage()])

    def traits(transform, is_fused):
        batches = loader(
            Subset(ShardDataset(root, transform=transform, fields=FIELDS), [1]), 300, steps_per_epoch=1
        )
        assert ("as given" not in repr(batches)) == is_fused
        ((images, objects),) = batches
        boxes = [(len(one["boxes"]), *one["boxes"].mean(0).tolist()) for one in objects]
        return np.column_stack([boxes, images[..., :8].float().mean((2, 3))]).round(3)

    assert (
        ks_2samp(traits(recipe, True), traits(v2.Compose([v2.Identity(), recipe]), False)).pvalue.min()
        > 0.001
    )
