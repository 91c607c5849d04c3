"""One transform for an image and the fields that follow it, in the form that this transform takes them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from loaders.fields.base import IMAGE, Follower
from loaders.order.seeding import draw_seed
from loaders.pixels.drawn import Move
from loaders.pixels.pictures import Decoded, Picture
from loaders.pixels.pipeline import Pipeline, Transform
from loaders.pixels.recognise import is_v2, name_of, recognise, resize_and_crop, torchvision_name
from loaders.pixels.thin import is_thin


def fuse(transform: Transform | None, followers: Sequence[Follower]) -> Pipeline | None:
    """The pipeline to run in place of the transform, if any. Refuses what would leave a follower behind."""
    pipeline = recognise(transform, is_followed=bool(followers))
    if pipeline is None and followers and torchvision_name(transform) and not is_v2(transform):
        raise ValueError(
            f"This {name_of(transform)} from torchvision.transforms may move an image's pixels and not its "
            f"{followers[0].name}'s: use torchvision.transforms.v2, or a function of {_signature(followers)}."
        )
    return pipeline


class Together(NamedTuple):
    transform: Transform | None
    pipeline: Pipeline | None
    """What runs in place of the transform."""
    followers: Sequence[Follower]

    def apply(self, values: dict[str, Any], seed: int | None) -> None:
        """Transform a sample's values in place. The image comes as a `Picture`, and may leave `Drawn`."""
        picture = values[IMAGE]
        if is_thin(picture.size):
            picture = self._trimmed(picture, values, seed)
        if self.pipeline is not None:
            values[IMAGE], steps = self.pipeline.draw(picture, seed or 0)
            for field in self.followers:
                if steps is None:
                    raise TypeError(
                        f"A step changed the image's type, and the {field.name} cannot follow it."
                    )
                moves = [step for step in steps if isinstance(step, Move)]
                values[field.name] = field.moved(values[field.name], moves)
            return
        values[IMAGE] = Image.fromarray(picture.pixels())
        if self.transform is not None:
            names = [IMAGE, *(field.name for field in self.followers)]
            values.update(zip(names, self._as_given(self.transform, *map(values.get, names)), strict=True))

    def _trimmed(self, picture: Picture, values: dict[str, Any], seed: int | None) -> Picture:
        plan = (self.pipeline and self.pipeline.resize_and_crop) or resize_and_crop(self.transform)
        if not plan or not (trim := plan.trim(picture.size, draw_seed if seed is None else lambda: seed)):
            return picture
        for field in self.followers:
            values[field.name] = field.trimmed(values[field.name], trim)
        return Decoded(picture.pixels().take(*trim))

    def _as_given(self, transform: Transform, image: Any, *others: Any) -> Sequence[Any]:
        pairs = list(zip(self.followers, others, strict=True))
        if str(getattr(type(transform).__call__, "__module__", "")).startswith("albumentations."):
            arguments = {"image": np.array(image)}
            for field, value in pairs:
                arguments.update(field.for_albumentations(value))
            result = transform(**arguments)
            return [result["image"], *(field.from_albumentations(result) for field in self.followers)]
        if not others:
            return [transform(image)]
        if is_v2(transform):
            others = tuple(field.for_torchvision(value) for field, value in pairs)
        return all_returned(transform(image, *others), self.followers, name_of(transform))


def all_returned(results: Any, followers: Sequence[Follower], transform: str) -> Sequence[Any]:
    if not isinstance(results, tuple | list) or len(results) != 1 + len(followers):
        raise TypeError(f"With {followers[0].name}s, {transform} must return {_signature(followers)}.")
    return results


def _signature(followers: Sequence[Follower]) -> str:
    return f"({', '.join([IMAGE, *(field.name for field in followers)])})"
