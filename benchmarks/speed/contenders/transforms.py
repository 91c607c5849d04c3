"""Random resized crop and flip in torchvision, for the loaders that leave the pixels to the user."""

from collections.abc import Callable

from benchmarks.speed.contenders import CROP


def compose(dtype: str) -> Callable:
    """The transform of nearly every ImageNet script, on PIL images."""
    from torchvision import transforms

    steps = [transforms.RandomResizedCrop(CROP), transforms.RandomHorizontalFlip()]
    if dtype == "uint8":
        return transforms.Compose([*steps, transforms.PILToTensor()])
    normalize = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    return transforms.Compose([*steps, transforms.ToTensor(), normalize])


def from_jpeg() -> Callable:
    """torchvision's fastest way: its own decoder, then the v2 transforms on uint8 tensors."""
    import torch
    from torchvision.io import ImageReadMode, decode_jpeg
    from torchvision.transforms import v2

    augment = v2.Compose([v2.RandomResizedCrop(CROP), v2.RandomHorizontalFlip()])
    return lambda jpeg: augment(decode_jpeg(torch.frombuffer(jpeg, dtype=torch.uint8), ImageReadMode.RGB))
