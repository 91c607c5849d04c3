"""From a record to the tuple or dict that the user asked for."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from loaders.fields.base import IMAGE, LABEL, Follower, Kind, Label, Place
from loaders.fields.image import MainImage
from loaders.fields.together import treatment
from loaders.pixels.drawn import Drawn, Several
from loaders.pixels.pictures import Size, size_of
from loaders.pixels.pipeline import Transform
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
        places: Mapping[Place, Kind],
        transform: Transform | None,
        target_transform: Transform | None,
        *,
        as_given: bool = False,
        stacks: bool = False,
    ) -> None:
        fields = list(places.values())
        self.keys = None if 0 in places else list(places)
        self.fields, self.transform, self.target_transform = fields, transform, target_transform
        self._names = [field.name for field in fields]
        self.followers = followers = [field for field in fields if isinstance(field, Follower)]
        self.treatment = treatment(transform, followers, as_given=as_given, stacks=stacks)
        self._read = [*fields, MainImage(IMAGE)] if followers and IMAGE not in self._names else fields
        self._target = "" if target_transform is None else _target(fields)

    @property
    def runs_user_code(self) -> bool:
        return self.treatment.runs_user_code or self.target_transform is not None

    def check_takes_shapes(self) -> None:
        """Raise `ValueError` unless samples can be brought to a bucket's shape."""
        if self.followers and not self.treatment.pipelines:
            raise ValueError(f"With buckets, the {self.followers[0].name} needs a transform that is fused.")

    def values(self, record: Record, seed: int | None, shape: Size | None = None) -> tuple[Any, ...]:
        """The fields in order, of which the image may still be `Drawn`. Only a pipeline needs the seed."""
        values = {}
        for field in self._read:
            try:
                values[field.name] = field.value(record)
            except ValueError as error:
                raise record.error(f"has an unreadable {field.name} ({error})") from error
        if IMAGE in values:
            self.treatment.apply(values, seed, shape)
            if shape:
                _check_kept(shape, values[IMAGE])
        if self.target_transform is not None:
            values[self._target] = self.target_transform(values[self._target])
        return tuple(map(values.get, self._names))

    def sample(self, record: Record, seed: int | None, shape: Size | None = None) -> Any:
        return self.arranged(map(finished, self.values(record, seed, shape)), tuple)

    def arranged(self, values: Iterable[Any], sequence: type[tuple[Any, ...] | list[Any]]) -> Any:
        """A value for each field, in a dict if that was asked for."""
        return sequence(values) if self.keys is None else dict(zip(self.keys, values, strict=True))


def _check_kept(shape: Size, image: Any) -> None:
    for view in image if isinstance(image, Several) else [image]:
        if (view.size if isinstance(view, Drawn) else size_of(view)) not in (shape, None):
            raise ValueError(
                "buckets resizes and crops the images, and the transform does so again: use one without a "
                "crop or a resize."
            )


def _target(fields: Sequence[Kind]) -> str:
    if targets := [field for field in fields if field.target_rank is not None]:
        # The targets of `--field` come last, although they are of the label's kinds.
        return min(
            targets, key=lambda one: (isinstance(one, Label) and one.name != LABEL, one.target_rank, one.name)
        ).name
    raise ValueError(
        f"target_transform has nothing to work on in the fields {tuple(field.name for field in fields)}: "
        "add a label, mask or text, or leave it out."
    )
