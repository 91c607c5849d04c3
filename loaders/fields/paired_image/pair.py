"""One sample's second image. It covers its `frame`, the image, from edge to edge, whatever size it has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from loaders.order.hashing import Integers
from loaders.pixels.drawn import Drawn, Move
from loaders.pixels.finish import Finish
from loaders.pixels.pictures import Decoded, Picture, Size
from loaders.pixels.thin import Trim
from prep.kernel.steps import Crop, Flip, Resize

IS_PAIR = "is_pair"
"""A key of a PIL image's `info`, by which it is told from a mask in colours."""


class Pair(ABC):
    frame: Size
    scale: float
    """That of the field, at which it is delivered."""

    @abstractmethod
    def array(self) -> NDArray[Any]:
        """Rows by columns by channels, as stored."""

    @abstractmethod
    def plain(self) -> Image.Image | torch.Tensor:
        """What is delivered when there is no transform."""

    @abstractmethod
    def moved(self, moves: Sequence[Move]) -> Drawn | torch.Tensor: ...

    @abstractmethod
    def _of(self, array: NDArray[Any], frame: Size) -> "Pair": ...

    def trimmed(self, trim: Trim) -> "Pair":
        array, count = self.array(), len(trim.lines)
        ratio = array.shape[trim.axis] / self.frame[trim.axis]
        places = centres(count, max(1, round(count * ratio)))
        lines = ((trim.lines[places.astype(np.int64)] + places % 1) * ratio).astype(np.int64)
        frame = self.frame._replace(**{Size._fields[trim.axis]: count})
        return self._of(array.take(lines, trim.axis), frame)


@dataclass(frozen=True)
class Pictured(Pair):
    picture: Picture
    frame: Size
    scale: float

    def array(self) -> NDArray[Any]:
        return self.picture.pixels()

    def plain(self) -> Image.Image:
        image = Image.fromarray(self.array())
        image.info[IS_PAIR] = True
        return image

    def moved(self, moves: Sequence[Move]) -> Drawn:
        """The kernel runs the steps, so it too decodes only what a crop shows."""
        drawn, frame = Drawn(self.picture, Finish(), 0), self.frame
        for move in moves:
            match move:
                case Crop():
                    drawn.crop(scaled_crop(move, frame, drawn.size))
                case Resize():
                    drawn.resize(times(Size(move.height, move.width), self.scale), move.filter)
                case Flip():
                    drawn.steps.append(move)
            frame = _after(move, frame)
        drawn.resize(times(frame, self.scale), Image.Resampling.BICUBIC)
        return drawn

    def _of(self, array: NDArray[Any], frame: Size) -> Pair:
        return Pictured(Decoded(array), frame, self.scale)


@dataclass(frozen=True)
class Valued(Pair):
    values: NDArray[Any]
    frame: Size
    scale: float

    def array(self) -> NDArray[Any]:
        return self.values

    def plain(self) -> torch.Tensor:
        return planes_of(self.values)

    def moved(self, moves: Sequence[Move]) -> torch.Tensor:
        """Each new pixel's centre is traced back through all moves, so that it is rounded only once."""
        frames = [self.frame]
        for move in moves:
            frames.append(_after(move, frames[-1]))
        rows, columns = (self._sources(axis, moves, frames) for axis in (0, 1))
        values = self.values.take(rows, 0).take(columns, 1)
        values[rows < 0] = values[:, columns < 0] = 0
        return planes_of(values)

    def _sources(self, axis: int, moves: Sequence[Move], frames: Sequence[Size]) -> Integers:
        """The stored line under each new one, or -1 where a crop overhangs."""
        places = centres(frames[-1][axis], times(frames[-1], self.scale)[axis])
        inside = np.ones(len(places), np.bool_)
        for move, before in zip(reversed(moves), reversed(frames[:-1]), strict=True):
            match move:
                case Crop():
                    places = places + move[axis]
                    inside &= (places >= 0) & (places < before[axis])
                case Resize():
                    places = places * before[axis] / move[axis]
                case Flip(is_horizontal) if is_horizontal == axis:
                    places = before[axis] - places
        return np.where(inside, places * self.values.shape[axis] // self.frame[axis], -1).astype(np.int64)

    def _of(self, array: NDArray[Any], frame: Size) -> Pair:
        return Valued(array, frame, self.scale)


def times(size: Size, scale: float) -> Size:
    return Size(max(1, round(size.height * scale)), max(1, round(size.width * scale)))


def centres(length: float, count: int) -> NDArray[np.float64]:
    """Of so many pixels that share this length."""
    return (np.arange(count) + 0.5) * length / count


def scaled_crop(crop: Crop, frame: Size, size: Size) -> Crop:
    """The crop of a frame, for a pair of this size. Rounding never makes it overhang."""
    starts, lengths = [], []
    for start, length, whole, own in zip(crop[:2], crop[2:4], frame, size, strict=True):
        lengths.append(max(1, round(length * own / whole)))
        starts.append(round((start + length / 2) * own / whole - lengths[-1] / 2))
        if start >= 0 and start + length <= whole:
            starts[-1] = max(0, min(starts[-1], own - lengths[-1]))
    return crop._replace(top=starts[0], left=starts[1], height=lengths[0], width=lengths[1])


def planes_of(values: NDArray[Any]) -> torch.Tensor:
    return torch.from_numpy(np.array(np.atleast_3d(values).transpose(2, 0, 1), np.float32, order="C"))


def _after(move: Move, frame: Size) -> Size:
    return frame if isinstance(move, Flip) else Size(move.height, move.width)
