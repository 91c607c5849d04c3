"""One transform for an image and the fields that follow it, in the form that this transform takes them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from xxhash import xxh3_64_intdigest

from loaders.fields.base import IMAGE, Follower
from loaders.order.seeding import draw_seed
from loaders.pixels.augment.geometry import Cover
from loaders.pixels.drawn import Move, Several
from loaders.pixels.finish import Finish
from loaders.pixels.pictures import Decoded, Picture, Size, size_of
from loaders.pixels.pipeline import Pipeline, Transform
from loaders.pixels.recognise import is_v2, name_of, recognise, resize_and_crop, torchvision_name
from loaders.pixels.run import pixels_of
from loaders.pixels.thin import is_thin
from loaders.pixels.views import Views

_BARE = Pipeline((), Finish(), summary="none, to uint8")


def treatment(
    transform: Transform | None, followers: Sequence[Follower], *, as_given: bool, stacks: bool
) -> "Together | EachView":
    """How to run a transform. Refuses one that would leave a follower behind."""
    if type(transform) is Views:
        if followers:
            raise ValueError(f"Views gives several images, and the {followers[0].name} can follow only one.")
        views = [
            Together(one, None if as_given else recognise(one, is_followed=False), ())
            for one in transform.transforms
        ]
        return EachView(views, any(view.runs_user_code for view in views))
    if transform is None or as_given:
        return Together(transform, _BARE if stacks and transform is None else None, followers)
    pipeline = recognise(transform, is_followed=bool(followers))
    if pipeline is None and followers and torchvision_name(transform) and not is_v2(transform):
        raise ValueError(
            f"This {name_of(transform)} from torchvision.transforms may move an image's pixels and not its "
            f"{followers[0].name}'s: use torchvision.transforms.v2, or a function of {_signature(followers)}."
        )
    return Together(transform, pipeline, followers)


class Together(NamedTuple):
    transform: Transform | None
    pipeline: Pipeline | None
    """What runs in place of the transform."""
    followers: Sequence[Follower]

    @property
    def pipelines(self) -> list[Pipeline]:
        return [self.pipeline] if self.pipeline else []

    @property
    def runs_user_code(self) -> bool:
        return self.transform is not None if self.pipeline is None else bool(self.pipeline.user_steps)

    @property
    def summary(self) -> str:
        if self.pipeline is not None:
            return self.pipeline.summary
        return "none" if self.transform is None else f"as given {name_of(self.transform)}"

    def apply(self, values: dict[str, Any], seed: int | None, shape: Size | None = None) -> None:
        """Transform a sample's values in place. The image comes as a `Picture`, and may leave `Drawn`.

        With a `shape`, it is first resized and cropped to that.
        """
        picture, first = values[IMAGE], shape and Cover(shape)
        if is_thin(picture.size) and not first:
            picture = self._trimmed(picture, values, seed)
        if self.pipeline is not None:
            boxes = None
            for field in self.followers:
                boxes = boxes or field.boxes(values[field.name])
            values[IMAGE], steps = self.pipeline.draw(picture, seed or 0, first, boxes)
            for field in self.followers:
                if steps is None:
                    raise TypeError(
                        f"A step changed the image's type, and the {field.name} cannot follow it."
                    )
                moves = [step for step in steps if isinstance(step, Move)]
                values[field.name] = field.converted(field.moved(values[field.name], moves), self.pipeline)
            return
        values[IMAGE] = Image.fromarray(
            pixels_of(_BARE.draw(picture, 0, first)[0]) if first else picture.pixels()
        )
        if self.transform is not None:
            names = [IMAGE, *(field.name for field in self.followers)]
            values.update(zip(names, self._as_given(self.transform, *map(values.get, names)), strict=True))
        else:
            values.update({field.name: field.untouched(values[field.name]) for field in self.followers})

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
                arguments.update(field.for_albumentations(value, transform))
            result = transform(**arguments)
            return [
                result["image"],
                *(field.from_albumentations(result, value, transform) for field, value in pairs),
            ]
        if not others:
            return [transform(image)]
        name, is_theirs = name_of(transform), is_v2(transform)
        given = [field.for_torchvision(one) if is_theirs else field.for_function(one) for field, one in pairs]
        adapted = transform
        for field in self.followers:
            adapted = field.adapted(adapted)
        image, *results = all_returned(adapted(image, *given), self.followers, name)
        size = size_of(image)
        pairs = list(zip(self.followers, results, strict=True))
        return [image, *(field.converted(field.from_function(one, size), transform) for field, one in pairs)]


class EachView(NamedTuple):
    """As `Together`, for `Views`."""

    views: Sequence[Together]
    runs_user_code: bool

    @property
    def pipelines(self) -> list[Pipeline]:
        return [pipeline for view in self.views for pipeline in view.pipelines]

    @property
    def summary(self) -> str:
        return f"{len(self.views)} views: " + " | ".join(dict.fromkeys(view.summary for view in self.views))

    def apply(self, values: dict[str, Any], seed: int | None, shape: Size | None = None) -> None:
        picture = values[IMAGE]
        if self.runs_user_code:  # which needs its pixels at once, so the kernel could not share the decoding
            picture = Decoded(picture.pixels())
        values[IMAGE] = Several()
        for number, view in enumerate(self.views):
            own = {IMAGE: picture}
            view.apply(own, None if seed is None else xxh3_64_intdigest(b"view %d" % number, seed), shape)
            values[IMAGE].append(own[IMAGE])


def all_returned(results: Any, followers: Sequence[Follower], transform: str) -> Sequence[Any]:
    if not isinstance(results, tuple | list) or len(results) != 1 + len(followers):
        raise TypeError(f"With {followers[0].name}s, {transform} must return {_signature(followers)}.")
    return results


def _signature(followers: Sequence[Follower]) -> str:
    return f"({', '.join([IMAGE, *(field.name for field in followers)])})"
