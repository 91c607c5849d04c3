"""What a kind of field has to say. An instance is one field of one dataset."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from loaders.fields.columns import Column, Room, stack_samples
from loaders.order.hashing import Integers
from loaders.pixels.drawn import Boxes, Move
from loaders.pixels.pictures import Size
from loaders.pixels.pipeline import Pipeline, Transform
from loaders.pixels.thin import Trim
from loaders.read.records import Record
from loaders.read.stored import StoredSplit
from prep.format import Field
from prep.format.schema import in_index

IMAGE, LABEL = "image", "label"
"""The names of the two fields that every dataset has."""

Place = int | str
"""Where a field stands in a sample or a batch: in a tuple or a list, or in a dict."""

Unlabelled = Literal["skip", "keep"] | None


@dataclass(frozen=True)
class Kind(ABC):
    name: str
    target_rank: ClassVar[int | None] = None
    """`target_transform` takes the field with the lowest, among those that have one."""

    @classmethod
    def of(cls, field: Field) -> Self:
        return cls(field.name)

    def told(self, options: Mapping[str, Any]) -> Self:
        """The field as these options of the dataset make it."""
        return self

    @property
    def form(self) -> Hashable:
        """Equal for fields whose values can share a batch."""
        return type(self)

    def renumbered(self, classes: Sequence[str]) -> Self:
        """The field with its ids counted in this list, which holds all of its own classes."""
        raise ValueError(f"The datasets of a Mix have other classes for {self.name}: prepare them together.")

    @property
    def members(self) -> tuple[str, ...]:
        """What it needs from the shards, so that this can be read ahead."""
        return (self.name,)

    @abstractmethod
    def value(self, record: Record) -> Any:
        """A sample's value, before any transform."""

    def column(self, room: Room) -> Column:
        """What makes a batch of the values."""
        return Column(lambda values: stack_samples(tuple(values)))  # strings stay the tuple that they are


@dataclass(frozen=True)
class Label(Kind):
    """A kind that `label` and other targets may have. It lies in the index, so whole splits can be asked."""

    classes: tuple[str, ...]
    ids: tuple[int, ...] | None = None
    """For each stored id, its place in `classes`, and last a -1 for none. None if that is the stored id."""
    target_rank, members = 0, ()

    @classmethod
    def of(cls, field: Field) -> Self:
        return cls(field.name, field.classes)

    def renumbered(self, classes: Sequence[str]) -> Self:
        places = {name: number for number, name in enumerate(classes)}
        return replace(self, classes=tuple(classes), ids=(*map(places.__getitem__, self.classes), -1))

    @cached_property
    def in_index(self) -> str:
        return in_index(self.name)

    @property
    def is_given(self) -> bool:
        """Whether the dataset has such labels at all."""
        return bool(self.classes)

    def delivered(self, stored_ids: NDArray[Any]) -> Integers:
        return stored_ids.astype(np.int64) if self.ids is None else self._ids[stored_ids]

    @cached_property
    def _ids(self) -> Integers:
        return np.array(self.ids)

    @abstractmethod
    def of_class(self, number: int) -> Any:
        """The value of a sample that has this class alone."""

    @abstractmethod
    def missing(self, stored: StoredSplit, indices: Integers | slice = slice(None)) -> NDArray[np.bool_]:
        """Which of these samples have no label."""

    @abstractmethod
    def memberships(self, stored: StoredSplit) -> tuple[Integers, Integers]:
        """Every (sample, class) pair, as two arrays, by sample."""

    @abstractmethod
    def targets(self, stored: StoredSplit) -> Any:
        """Every sample's value."""


class Follower(Kind):
    """A kind that lies on the image, and so goes through the transform with it."""

    follows_batches: ClassVar[bool] = True
    """Whether it can go through a `device_transform`."""

    @property
    def members(self) -> tuple[str, ...]:
        return IMAGE, self.name

    @abstractmethod
    def trimmed(self, value: Any, trim: Trim) -> Any:
        """The value for a very thin image that is cut short before the transform."""

    @abstractmethod
    def moved(self, value: Any, moves: Sequence[Move]) -> Any:
        """The value after the crops, resizes and flips that a pipeline has drawn."""

    def converted(self, value: Any, transform: Transform | Pipeline) -> Any:
        """A value that has followed the transform, in the type and the range that this gives pictures."""
        return value

    def boxes(self, value: Any) -> Boxes | None:
        """For the crops that go by boxes, if the field has any."""
        return None

    def untouched(self, value: Any) -> Any:
        """The value that is delivered when there is no transform."""
        return value

    def adapted(self, transform: Transform) -> Transform:
        """What is run in place of a transform that is not fused."""
        return transform

    def for_function(self, value: Any) -> Any:
        """A sample's value, as a function of the user's gets it."""
        return value

    def for_batch(self, value: Any, transform: Transform) -> Any:
        """As a `device_transform` gets it. That may be a function which calls one of torchvision's."""
        return self.for_torchvision(value)

    def from_function(self, value: Any, size: Size | None) -> Any:
        """What is delivered of a function's or a v2 transform's result, whose image has this size."""
        return value

    @abstractmethod
    def for_torchvision(self, value: Any) -> Any:
        """A sample's or a batch's value, in the form that a v2 transform moves."""

    @abstractmethod
    def from_torchvision(self, value: Any) -> Any:
        """A batch's value without that form."""

    @abstractmethod
    def for_albumentations(self, value: Any, pipeline: Any) -> Mapping[str, Any]:
        """The keyword arguments that stand for the value."""

    @abstractmethod
    def from_albumentations(self, result: Mapping[str, Any], value: Any, pipeline: Any) -> Any:
        """`value` is the one that went in."""


def checked_unlabelled(choice: Unlabelled) -> Unlabelled:
    if choice not in (None, "skip", "keep"):
        raise ValueError(f"unlabelled must be 'skip' or 'keep', not {choice!r}.")
    return choice


def unlabelled_error(samples: str) -> ValueError:
    return ValueError(
        f"{samples} have no label, and would reach the loss as -1 or NaN: open the dataset with "
        "unlabelled='skip' to leave them out, or with unlabelled='keep' if your code handles that."
    )
