"""From a record to the tuple that the user asked for."""

from collections.abc import Sequence
from typing import Any

from loaders.fields.base import IMAGE, Follower, Kind
from loaders.fields.image import MainImage
from loaders.fields.together import Together, fuse
from loaders.pixels.finish import Finish
from loaders.pixels.pipeline import Pipeline, Transform
from loaders.pixels.recognise import name_of
from loaders.pixels.run import finished
from loaders.read.records import Record


class Assembler:
    """Makes samples of these fields.

    Args:
        as_given: Run the transform as it is, even if it could be fused.
        stacks: The samples will be stacked, which PIL images cannot be.
    """

    def __init__(
        self,
        fields: Sequence[Kind],
        transform: Transform | None,
        target_transform: Transform | None,
        *,
        as_given: bool = False,
        stacks: bool = False,
    ) -> None:
        self.fields, self.transform, self.target_transform = fields, transform, target_transform
        self._names = [field.name for field in fields]
        self.followers = followers = [field for field in fields if isinstance(field, Follower)]
        self.pipeline = None if as_given else fuse(transform, followers)
        if stacks and transform is None:
            self.pipeline = Pipeline((), Finish(), summary="none, to uint8")
        self._together = Together(transform, self.pipeline, followers)
        self._read = [*fields, MainImage(IMAGE)] if followers and IMAGE not in self._names else fields
        self._target = "" if target_transform is None else _target(fields)

    @property
    def runs_user_code(self) -> bool:
        own = self.transform is not None if self.pipeline is None else bool(self.pipeline.user_steps)
        return own or self.target_transform is not None

    @property
    def summary(self) -> str:
        if self.pipeline is not None:
            return self.pipeline.summary
        return "none" if self.transform is None else f"as given {name_of(self.transform)}"

    def values(self, record: Record, seed: int | None) -> tuple[Any, ...]:
        """The fields in order, of which the image may still be `Drawn`. Only a pipeline needs the seed."""
        values = {}
        for field in self._read:
            try:
                values[field.name] = field.value(record)
            except ValueError as error:
                raise record.error(f"has an unreadable {field.name} ({error})") from error
        if IMAGE in values:
            self._together.apply(values, seed)
        if self.target_transform is not None:
            values[self._target] = self.target_transform(values[self._target])
        return tuple(map(values.get, self._names))

    def sample(self, record: Record, seed: int | None) -> tuple[Any, ...]:
        return tuple(map(finished, self.values(record, seed)))


def _target(fields: Sequence[Kind]) -> str:
    if targets := [(field.target_rank, field.name) for field in fields if field.target_rank is not None]:
        return min(targets)[1]
    raise ValueError(
        f"target_transform has nothing to work on in the fields {tuple(field.name for field in fields)}: "
        "add a label, mask or text, or leave it out."
    )
