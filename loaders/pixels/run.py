"""Handing drawn images to the kernel."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import torch

from loaders.pixels.drawn import Drawn, Several
from loaders.pixels.finish import Finish, erase
from loaders.pixels.pictures import Pixels, from_planes
from prep import kernel


class Target(NamedTuple):
    """Images of one size, and the rows that they are written into, with this finish and no patches."""

    images: Sequence[Drawn]
    finish: Finish
    out: torch.Tensor


def write(*targets: Target) -> None:
    """Several targets are views of the same pictures, each of which is then decoded once."""
    columns, later = [], []
    for images, finish, out in targets:
        planes = out
        if finish.dtype not in (torch.uint8, torch.float32):  # which are all that the kernel writes
            planes = torch.empty_like(out, dtype=torch.uint8)
            later.append((finish, planes, out))
        scaling = finish.scaling if finish.dtype == torch.float32 else None
        rows = zip(images, planes.numpy(), strict=True)
        columns.append([kernel.Job(image.picture.source, image.steps, row, scaling) for image, row in rows])

    def decode(number: int) -> Pixels:
        row, column = divmod(number, len(targets))
        return targets[column].images[row].picture.pixels()

    kernel.run(list(chain.from_iterable(zip(*columns, strict=True))), decode)
    for finish, planes, out in later:
        for row in range(len(out)):  # one at a time, so that each stays in the CPU's cache
            finish.write(planes[row], out[row])


def pixels_of(image: Drawn) -> Pixels:
    """After its steps, and before its finish."""
    if not image.steps:
        return image.picture.pixels()
    write(target := _alone(image, Finish()))
    return from_planes(target.out[0])


def finished(value: Any) -> Any:
    """A drawn image as a tensor of its own, views as a list of those, and anything else as it is."""
    views = list(value) if isinstance(value, Several) else [value]
    targets = {at: _alone(view, view.finish) for at, view in enumerate(views) if isinstance(view, Drawn)}
    if targets:
        write(*targets.values())
    for at, ((image,), _, out) in targets.items():
        views[at] = erase(out, [(0, patch) for patch in image.patches])[0]
    return views if isinstance(value, Several) else views[0]


def _alone(image: Drawn, finish: Finish) -> Target:
    return Target([image], finish, torch.empty((1, 3, *image.size), dtype=finish.dtype, device="cpu"))
