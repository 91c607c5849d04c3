"""`Views`: several transforms of one image, as in SimCLR and DINO."""

import copy
from typing import Any

from loaders.pixels.pipeline import Transform


class Views:
    """A transform that gives a list: what each of these makes of the image, independently of the others.

    A batch holds a list too, with a tensor for each view. `ShardLoader` decodes the image once for all.
    """

    def __init__(self, *transforms: Transform) -> None:
        if not transforms or not all(map(callable, transforms)):
            raise TypeError("Views takes a transform for each view, as in Views(augment, augment).")
        self.transforms = transforms

    def __call__(self, image: Any) -> list[Any]:
        # A copy each, since a step may draw on its input.
        return [transform(copy.copy(image)) for transform in self.transforms]

    def __repr__(self) -> str:
        return f"Views({', '.join(map(repr, self.transforms))})"
