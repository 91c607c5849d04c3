"""A second image, which gets the image's crops, resizes and flips at its own scale. A batch is a tensor.

A picture becomes a tensor as the image does, but its colours are never augmented. 16-bit and float values
are float32 (C, H, W) throughout, and follow by nearest neighbour.

    pair                                  one sample's, and how it follows fused steps
    for_torchvision, for_albumentations   how it goes through a transform that runs as given
"""

import io
import sys
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
import torch
from PIL import Image

from loaders.fields.base import Follower
from loaders.fields.columns import Column, Room
from loaders.fields.image import MainImage
from loaders.fields.paired_image import for_albumentations
from loaders.fields.paired_image.pair import Pair, Pictured, Valued, times
from loaders.pixels.drawn import Drawn, Move
from loaders.pixels.pictures import FORMATS, Encoded, Size
from loaders.pixels.pipeline import Pipeline, Transform, run_steps
from loaders.pixels.recognise import is_v2, torchvision_name
from loaders.pixels.run import finished
from loaders.pixels.thin import Trim
from loaders.read.records import Record
from loaders.read.stored import StoredRecord
from prep.format import Field
from prep.format.schema import VALUES


@dataclass(frozen=True)
class PairedImage(Follower):
    scale: float
    holds_values: bool

    @classmethod
    def of(cls, field: Field) -> Self:
        return cls(field.name, field.scale, field.form == VALUES)

    @property
    def form(self) -> Hashable:
        return type(self), self.scale, self.holds_values

    def value(self, record: Record) -> Pair:
        data, frame = cast(StoredRecord, record).read(self.name), Size(*map(record.number, Size._fields))
        if self.holds_values:
            return Valued(np.atleast_3d(np.load(io.BytesIO(data), allow_pickle=False)), frame, self.scale)
        with Image.open(io.BytesIO(data), formats=FORMATS) as header:
            return Pictured(Encoded(data, Size(header.height, header.width), record.error), frame, self.scale)

    def column(self, room: Room) -> Column:
        """As the image's, but that alone has the batch's block and is finished on the device."""
        return MainImage(self.name).column(Room(room.rows, lambda size: np.empty(size, np.uint8), False))

    def trimmed(self, value: Pair, trim: Trim) -> Pair:
        return value.trimmed(trim)

    def moved(self, value: Pair, moves: Sequence[Move]) -> Drawn | torch.Tensor:
        return value.moved(moves)

    def converted(self, value: Any, transform: Transform | Pipeline) -> Any:
        if isinstance(transform, Pipeline):
            if self.holds_values:
                return value
            value.finish = transform.finish
            later = [step for step in transform.after if torchvision_name(step) == "Normalize"]
            return run_steps(later, finished(value)) if later else value
        if not is_v2(transform):
            return value
        from loaders.fields.paired_image import for_torchvision  # late, as it imports torchvision

        for_torchvision.check_followed(transform, self.name)
        return value if self.holds_values else for_torchvision.converted(value, transform)

    def untouched(self, value: Pair) -> Image.Image | torch.Tensor:
        return value.plain()

    def for_function(self, value: Any) -> Any:
        """The function may call torchvision, which would pass over a plain tensor beside the image."""
        plain = value.plain() if isinstance(value, Pair) else value
        marks = sys.modules.get("torchvision.tv_tensors")
        return marks.Mask(plain) if marks and isinstance(plain, torch.Tensor) else plain

    def for_batch(self, value: torch.Tensor, transform: Transform) -> Any:
        """A function's own coordinates are left as they are."""
        return self.for_torchvision(value) if is_v2(transform) else self.for_function(value)

    def from_function(self, value: Any, size: Size | None) -> Any:
        if size and getattr(value, "frame", size) != size:
            raise ValueError(
                f"The transform made an image of {tuple(size)}, and left the {self.name} behind: move pixels "
                "only with torchvision.transforms.v2, and pass both through it."
            )
        return self.from_torchvision(value)

    def for_torchvision(self, value: Pair | torch.Tensor) -> Any:
        from loaders.fields.paired_image.for_torchvision import Marked  # late, as it imports torchvision

        if isinstance(value, Pair):
            return Marked.of(finished(value.moved(())), value.frame, self.scale, self.holds_values)
        frame = times(Size(*value.shape[-2:]), 1 / self.scale)
        return Marked.of(value, frame, self.scale, self.holds_values)

    def from_torchvision(self, value: Any) -> Any:
        return value.as_subclass(torch.Tensor) if isinstance(value, torch.Tensor) else value

    def for_albumentations(self, value: Pair, pipeline: Any) -> Mapping[str, Any]:
        return for_albumentations.arguments(self.name, value, pipeline)

    def from_albumentations(self, result: Mapping[str, Any], value: Pair, pipeline: Any) -> Any:
        return for_albumentations.result_of(self.name, result, value, pipeline)
