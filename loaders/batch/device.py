"""Moving batches to the device ahead of need, and finishing their images there.

On CUDA the copy and the normalisation of the next batch run on a side stream while the model works on
this one. Any other device, the CPU included, runs the same code without the stream.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, cast

import torch

from loaders.batch.builder import Batch
from loaders.batch.generators import Generators
from loaders.batch.nested import map_tensors, tensors_in, with_parts
from loaders.fields.base import Follower, Kind, Place
from loaders.fields.mask import MASK, resembles_masks
from loaders.fields.together import all_returned
from loaders.order.hashing import Purpose, root_key
from loaders.pixels.finish import Unfinished


class _Lane:
    """Where work for the next batch is queued: here, simply in line."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def ahead(self, data: Any) -> AbstractContextManager[None]:
        """Queue work on this data."""
        return nullcontext()

    def hand_over(self, data: Any) -> None:
        """Make what was queued safe for the caller to use."""

    def seeded(self, seed: int) -> AbstractContextManager[None]:
        """Seed the device's own generator for a while."""
        return nullcontext()


class _CudaLane(_Lane):
    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]

    @contextmanager
    def ahead(self, data: Any) -> Iterator[None]:
        # Only for what is on this GPU already: a wait would otherwise hold the copy up behind the model.
        if present := self._own(data):
            self._stream.wait_stream(torch.cuda.current_stream(self.device))
            _keep_for(self._stream, present)
        # The device comes first, or leaving the stream would select GPU 0, and claim memory there.
        with torch.cuda.device(self.device), torch.cuda.stream(self._stream):
            yield

    def hand_over(self, data: Any) -> None:
        consumer = torch.cuda.current_stream(self.device)
        consumer.wait_stream(self._stream)
        _keep_for(consumer, self._own(data))

    def _own(self, data: Any) -> list[torch.Tensor]:
        return [tensor for tensor in tensors_in(data) if tensor.device == self.device]

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        generator = torch.cuda.default_generators[self.device.index]
        state = generator.get_state()
        generator.manual_seed(seed)
        try:
            yield
        finally:
            generator.set_state(state)


def _keep_for(stream: Any, tensors: list[torch.Tensor]) -> None:
    """Without this, a freed tensor could be given out again while that stream still reads it."""
    for tensor in tensors:
        if tensor.layout == torch.strided and not tensor.is_nested:  # torch records no other kind
            tensor.record_stream(stream)


@cache
def _cuda_lane(index: int) -> _CudaLane:
    """One for each GPU: torch keeps freed memory by stream, so a stream an epoch would pile it up."""
    return _CudaLane(torch.device("cuda", index))


@dataclass(frozen=True)
class DeviceStage:
    device: torch.device
    dtype: torch.dtype | None
    channels_last: bool
    transform: Callable[..., Any] | None
    batch_transform: Callable[..., Any] | None
    image_at: Place | None
    fields: Mapping[Place, Kind] | None
    """None if the dataset does not tell."""

    def __post_init__(self) -> None:
        if self.device.type == "cuda" and not torch.cuda.is_available():
            raise ValueError(f"device is {str(self.device)!r} but torch sees no GPU: pass device='cpu'.")
        for field in (self.fields or {}).values() if self.transform is not None else ():
            if isinstance(field, Follower) and not field.follows_batches:
                raise ValueError(
                    f"device_transform would leave the {field.name} behind: use batch_transform, which gets "
                    "them too, and move no pixel there unless you move them with it."
                )
        if self.dtype is not None and not self.dtype.is_floating_point:
            raise ValueError(f"dtype must be a float type, not {self.dtype}: ask the transform for uint8.")

    def pinning(self) -> AbstractContextManager[Any]:
        """Start workers inside this, or the pinning thread of every rank would claim memory on GPU 0."""
        return torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext()

    def deliver(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        lane = self._lane()
        generators, waiting = Generators(self.transform, self.batch_transform), None
        for batch in batches:
            # The hand-over comes first, so that it waits for the earlier batch's work alone.
            if waiting is not None:
                lane.hand_over(waiting.data)
            with lane.ahead(batch.data):
                sent = self._send(batch, lane.device)
            if waiting is not None:
                yield self._augmented(waiting, lane, generators)
            waiting = sent
        if waiting is not None:
            lane.hand_over(waiting.data)
            yield self._augmented(waiting, lane, generators)

    def _lane(self) -> _Lane:
        if self.device.type != "cuda":
            return _Lane(self.device)
        index = torch.cuda.current_device() if self.device.index is None else self.device.index
        return _cuda_lane(index)

    def _send(self, batch: Batch, device: torch.device) -> Batch:
        data = map_tensors(partial(_moved, device), batch.data, "to")
        if not (self.dtype or self.channels_last or batch.is_unfinished):
            return replace(batch, data=data)
        return replace(
            batch, data=_replaced(data, {self.image_at: _each(self._finished, self._images(data))})
        )

    def _finished(self, images: Any) -> torch.Tensor:
        if isinstance(images, Unfinished):
            return images.finished(self.dtype, self._layout)
        if self.dtype and images.dtype == torch.uint8:
            raise ValueError(
                f"dtype is {self.dtype}, but the transform leaves the images as uint8 and says nothing of "
                "their scale: use one that ends in floats, which still crosses to the device as uint8."
            )
        return cast(torch.Tensor, images.to(self.dtype or images.dtype, memory_format=self._layout))

    def _augmented(self, batch: Batch, lane: _Lane, generators: Generators) -> Batch:
        if self.transform is None and self.batch_transform is None:
            return batch
        seed, data = root_key(batch.seed, Purpose.BATCH).item(), batch.data  # not the one that collate_fn had
        with generators.preserved(), lane.seeded(seed):
            generators.seed(seed)
            if self.transform is not None:
                data = self._transformed(self.transform, data)
            if (whole := self.batch_transform) is not None:
                data = whole(*data) if isinstance(data, list | tuple) else whole(data)
                if data is None:
                    raise TypeError("batch_transform must return the batch.")
        return replace(batch, data=data)

    def _transformed(self, transform: Callable[..., Any], data: Any) -> Any:
        images = self._images(data)
        changed: dict[Place | None, Any] = {}
        if followers := self._followers(data, images):
            result = transform(images, *(one.for_batch(data[at], transform) for at, one in followers.items()))
            images, *others = all_returned(result, [*followers.values()], "device_transform")
            for (at, field), value in zip(followers.items(), others, strict=True):
                changed[at] = field.converted(field.from_torchvision(value), transform)
        else:
            images = _each(transform, images)
        if self.channels_last:
            images = _each(lambda one: one.contiguous(memory_format=self._layout), images)
        return _replaced(data, {self.image_at: images, **changed})

    def _followers(self, data: Any, images: Any) -> dict[Place, Follower]:
        """By their places in the batch."""
        if self.fields is not None:
            return {at: field for at, field in self.fields.items() if isinstance(field, Follower)}
        items = enumerate(data if isinstance(data, list | tuple) and not isinstance(images, list) else ())
        return {at: MASK for at, item in items if item is not images and resembles_masks(item, images)}

    @property
    def _layout(self) -> torch.memory_format:
        return torch.channels_last if self.channels_last else torch.contiguous_format

    def _images(self, data: Any) -> Any:
        """A tensor or `Unfinished`, or with views a list of them."""
        has_places = isinstance(data, list | tuple if isinstance(self.image_at, int) else Mapping)
        images = data[self.image_at] if has_places and self.image_at is not None else data
        if not all(
            isinstance(one, torch.Tensor | Unfinished)
            for one in (images if type(images) is list else [images])
        ):
            raise TypeError(
                "dtype, channels_last and device_transform need a batch that holds a tensor of "
                f"images in its place, not a {type(images).__name__}."
            )
        return images


def _each(function: Callable[[Any], Any], images: Any) -> Any:
    return list(map(function, images)) if type(images) is list else function(images)


def _moved(device: torch.device, thing: Any) -> Any:
    if isinstance(thing, torch.Tensor):
        # Only CUDA's pinned memory is held until an asynchronous copy is done with it.
        return thing.to(device, non_blocking=device.type == "cuda")
    moved = thing.to(device)  # it knows what has to stay behind, as a PackedSequence does
    return thing if moved is None else moved


def _replaced(data: Any, changes: dict[Place | None, Any]) -> Any:
    return next(iter(changes.values())) if isinstance(data, torch.Tensor) else with_parts(data, changes)
