"""From a stored record to the tuple that the user asked for."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from random import Random
from typing import Any, Literal, Protocol

import numpy as np
from PIL import Image

from loaders.decode import Padded, Pixels
from loaders.fusion import fuse, is_v2, name_of, resize_and_crop, torchvision_name
from loaders.geometry import Edited, Size, draw_edits
from loaders.jpeg import Box
from loaders.pipeline import Pipeline, Transform, mask_tensor
from loaders.seeding import draw_seed
from loaders.thin import LONGEST, Trimmed

FIELDS = ("image", "label", "index", "path", "text", "mask", "meta")
_TARGETS = ("label", "mask", "text")  # `target_transform` takes the first of these that is asked for
_READ_TOGETHER = 16  # few enough that their stored bytes stay in the CPU's cache

Unlabelled = Literal["skip", "keep"] | None

FOR_A_BATCH = ContextVar("FOR_A_BATCH", default=False)
"""Whether a `ShardLoader` is asking for samples, perhaps through a dataset of the user's."""


class Record(Protocol):
    """One stored sample, wherever it lies. Nothing is read until it is asked for."""

    @property
    def size(self) -> Size: ...

    def pixels(self, rows: int | None = None) -> Pixels:
        """The image, or at least its top `rows`. The caller must not write to it."""

    def decoder(self, box: Box, padded: bool) -> Callable[[], Padded]:
        """Read the image now, and return a function that decodes the box, `padded` if that is free."""

    def field(self, name: str) -> Any:
        """Any field but the image."""


def checked_fields(fields: Sequence[str], allowed: Sequence[str] = FIELDS) -> tuple[str, ...]:
    if isinstance(fields, str) or not fields or not set(fields) <= set(allowed):
        raise ValueError(f"fields must be a tuple of names from {', '.join(allowed)}, not {fields!r}.")
    if len(set(fields)) < len(fields):
        raise ValueError(f"fields must name each field once, not {fields!r}.")
    return tuple(fields)


def checked_unlabelled(choice: Unlabelled) -> Unlabelled:
    if choice not in (None, "skip", "keep"):
        raise ValueError(f"unlabelled must be 'skip' or 'keep', not {choice!r}.")
    return choice


def unlabelled_error(samples: str) -> ValueError:
    return ValueError(
        f"{samples} have no label, and would reach the loss as -1: open the dataset with unlabelled='skip' "
        "to leave them out, or with unlabelled='keep' if your code handles -1."
    )


@dataclass(frozen=True)
class Assembler:
    fields: tuple[str, ...]
    transform: Transform | None
    target_transform: Transform | None
    pipeline: Pipeline | None
    """What runs in place of the transform, if it could be fused."""

    def __post_init__(self) -> None:
        if self.target_transform is not None and not set(_TARGETS) & set(self.fields):
            raise ValueError(
                f"target_transform has nothing to work on in the fields {self.fields}: add a label, mask or "
                "text, or leave it out."
            )

    @classmethod
    def fused(
        cls, fields: tuple[str, ...], transform: Transform | None, target_transform: Transform | None
    ) -> "Assembler":
        pipeline = fuse(transform, with_mask="mask" in fields)
        if pipeline is None and "mask" in fields and torchvision_name(transform) and not is_v2(transform):
            raise ValueError(
                f"This {name_of(transform)} from torchvision.transforms may move an image's pixels and "
                "not its mask's: use torchvision.transforms.v2, or a function of (image, mask)."
            )
        return cls(fields, transform, target_transform, pipeline)

    @property
    def runs_user_code(self) -> bool:
        if self.target_transform is not None:
            return True
        return self.transform is not None if self.pipeline is None else self.pipeline.runs_user_code

    def unfinished(self, record: Record, seed: int | None) -> list[Any]:
        """The fields in order. The image may be `Unfinished`. Only a pipeline needs the seed."""
        has_pixels = "image" in self.fields or "mask" in self.fields
        if has_pixels:
            record, _ = self._trimmed(record, seed)
        values = {name: record.field(name) for name in self.fields if name != "image"}
        if has_pixels:
            values["image"], values["mask"] = self._transformed(record, values.get("mask"), seed or 0)
        if self.target_transform is not None:
            target = next(name for name in _TARGETS if name in self.fields)
            values[target] = self.target_transform(values[target])
        return [values[name] for name in self.fields]

    def edited(self, records: Sequence[Record], seeds: Sequence[int]) -> Iterator[Edited]:
        """The records' images, given a pipeline with no code of the user's.

        Decoding an image flushes the interpreter out of the CPU's caches, which slows the Python around it.
        So that is done for several samples at a time, before their pixels.
        """
        assert self.pipeline is not None
        steps = self.pipeline.geometry
        for first in range(0, len(records), _READ_TOGETHER):
            few = slice(first, first + _READ_TOGETHER)
            some = []
            for whole, seed in zip(records[few], seeds[few], strict=True):
                record, size = self._trimmed(whole, seed)
                some.append(Edited(draw_edits(steps, size, Random(seed)), record.decoder))
            yield from some

    def sample(self, record: Record, seed: int | None) -> tuple[Any, ...]:
        values = self.unfinished(record, seed)
        return tuple(values if self.pipeline is None else map(self.pipeline.finished, values))

    def _trimmed(self, record: Record, seed: int | None) -> tuple[Record, Size]:
        height, width = size = record.size
        if width <= LONGEST * height and height <= LONGEST * width:
            return record, size
        plan = resize_and_crop(self.transform)
        if plan and (trim := plan.trim(size, draw_seed if seed is None else lambda: seed)):
            record = Trimmed(record, trim)
        return record, record.size

    def _transformed(self, record: Record, mask: Image.Image | None, seed: int) -> tuple[Any, Any]:
        if self.pipeline is not None:
            return self.pipeline.decode_and_run(record.size, record.decoder, mask, seed)
        image = Image.fromarray(record.pixels())
        if self.transform is None:
            return image, mask
        if str(getattr(type(self.transform).__call__, "__module__", "")).startswith("albumentations."):
            return _albumented(self.transform, image, mask)
        if mask is None:
            return self.transform(image), None
        if is_v2(self.transform):
            from torchvision import tv_tensors  # loaded already, by the transform

            pair = self.transform(image, tv_tensors.Mask(mask_tensor(mask)))
        else:
            pair = self.transform(image, mask)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"With masks, {name_of(self.transform)} must return (image, mask).")
        return pair[0], pair[1]


def _albumented(transform: Transform, image: Image.Image, mask: Image.Image | None) -> tuple[Any, Any]:
    """Albumentations takes arrays, by name."""
    if mask is None:
        return transform(image=np.array(image))["image"], None
    result = transform(image=np.array(image), mask=np.array(mask))
    labels = np.asarray(result["mask"])
    is_transposed = labels.ndim == 3 and labels.shape[2] != 3  # by ToTensorV2(transpose_mask=True)
    return result["image"], mask_tensor(labels.transpose(1, 2, 0) if is_transposed else labels)
