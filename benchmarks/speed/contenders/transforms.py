"""The recipes, in torchvision and timm, for the loaders that leave the pixels to the user."""

from collections.abc import Callable

from benchmarks.speed.contenders import CROP

_TIMMS = {
    "timm": {"is_training": True},
    "deit": {
        "is_training": True,
        "auto_augment": "rand-m9-mstd0.5-inc1",
        "re_prob": 0.25,
        "re_mode": "pixel",
    },
    "evaluation": {},
}


def compose(dtype: str, recipe: str = "plain") -> Callable:
    """On PIL images. The plain one is the transform of nearly every ImageNet script."""
    from torchvision import transforms

    if recipe in _TIMMS:
        import timm.data

        return timm.data.create_transform(CROP, interpolation="bicubic", **_TIMMS[recipe])
    steps = [transforms.RandomResizedCrop(CROP), transforms.RandomHorizontalFlip()]
    if dtype == "uint8":
        return transforms.Compose([*steps, transforms.PILToTensor()])
    if recipe == "uncropped":
        del steps[0]
    before, after = {
        "uncropped": ([], []),
        "plain": ([], []),
        "jitter": ([transforms.ColorJitter(0.4, 0.4, 0.4, 0.1), transforms.RandomGrayscale(0.2)], []),
        "trivial": ([transforms.TrivialAugmentWide()], [transforms.RandomErasing(0.1)]),
    }[recipe]
    normalize = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    return transforms.Compose([*steps, *before, transforms.ToTensor(), normalize, *after])


def from_jpeg() -> Callable:
    """torchvision's fastest way: its own decoder, then the v2 transforms on uint8 tensors."""
    import torch
    from torchvision.io import ImageReadMode, decode_jpeg
    from torchvision.transforms import v2

    augment = v2.Compose([v2.RandomResizedCrop(CROP), v2.RandomHorizontalFlip()])
    return lambda jpeg: augment(decode_jpeg(torch.frombuffer(jpeg, dtype=torch.uint8), ImageReadMode.RGB))
