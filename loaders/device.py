"""Moving batches to the device ahead of need, and finishing their images there.

On CUDA the copy and the normalisation of the next batch run on a side stream while the model works on
this one. Any other device, the CPU included, runs the same code without the stream.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch

from loaders.collate import map_tensors, rebuilt
from loaders.fetch import Batch
from loaders.hashing import Purpose, root_key
from loaders.seeding import preserved_globals, seed_globals


class _Lane:
    """Where work for the next batch is queued: here, simply in line."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def ahead(self) -> AbstractContextManager[Any]:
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

    def ahead(self) -> AbstractContextManager[Any]:
        return torch.cuda.stream(self._stream)

    def hand_over(self, data: Any) -> None:
        consumer = torch.cuda.current_stream(self.device)
        consumer.wait_stream(self._stream)
        # Without this, a freed tensor could go to the next copy while the model still reads it.
        map_tensors(lambda tensor: tensor.record_stream(consumer), data)

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        generator = torch.cuda.default_generators[self.device.index]
        state = generator.get_state()
        generator.manual_seed(seed)
        try:
            yield
        finally:
            generator.set_state(state)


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
    image_at: int | None
    mask_at: int | None

    def __post_init__(self) -> None:
        if self.device.type == "cuda" and not torch.cuda.is_available():
            raise ValueError(f"device is {str(self.device)!r} but torch sees no GPU: pass device='cpu'.")
        if self.dtype is not None and not self.dtype.is_floating_point:
            raise ValueError(f"dtype must be a float type, not {self.dtype}: ask the transform for uint8.")

    def pinning(self) -> AbstractContextManager[Any]:
        """Start workers inside this, or the pinning thread of every rank would claim memory on GPU 0."""
        return torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext()

    def deliver(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        lane = self._lane()
        waiting = None
        for batch in batches:
            # The hand-over comes first, so that it waits for the earlier batch's work alone.
            if waiting is not None:
                lane.hand_over(waiting.data)
            with lane.ahead():
                sent = self._send(batch, lane.device)
            if waiting is not None:
                yield self._augmented(waiting, lane)
            waiting = sent
        if waiting is not None:
            lane.hand_over(waiting.data)
            yield self._augmented(waiting, lane)

    def _lane(self) -> _Lane:
        if self.device.type != "cuda":
            return _Lane(self.device)
        index = torch.cuda.current_device() if self.device.index is None else self.device.index
        return _cuda_lane(index)

    def _send(self, batch: Batch, device: torch.device) -> Batch:
        # Only CUDA's pinned memory is held until an asynchronous copy is done with it.
        data = map_tensors(lambda tensor: tensor.to(device, non_blocking=device.type == "cuda"), batch.data)
        if batch.pending is None and self.dtype is None and not self.channels_last:
            return replace(batch, data=data)
        images = self._images(data)
        if batch.pending is not None and batch.pending.dtype != torch.uint8:
            finish = replace(batch.pending, dtype=self.dtype or batch.pending.dtype)
            images = finish.apply(images, self._layout)
        elif self.dtype and images.dtype == torch.uint8:
            raise ValueError(
                f"dtype is {self.dtype}, but the transform leaves the images as uint8 and says nothing of "
                "their scale: use one that ends in floats, which still crosses to the device as uint8."
            )
        else:
            images = images.to(self.dtype or images.dtype, memory_format=self._layout)
        return replace(batch, data=_replaced(data, {self.image_at: images}), pending=None)

    def _augmented(self, batch: Batch, lane: _Lane) -> Batch:
        if self.transform is None:
            return batch
        seed = root_key(batch.seed, Purpose.BATCH).item()  # not the one that collate_fn had
        with preserved_globals(), lane.seeded(seed):
            seed_globals(seed)
            if self.mask_at is None:
                changed = {self.image_at: self.transform(self._images(batch.data))}
            else:
                images, masks = self.transform(self._images(batch.data), batch.data[self.mask_at])
                changed = {self.image_at: images, self.mask_at: masks}
        if self.channels_last:
            changed[self.image_at] = changed[self.image_at].contiguous(memory_format=self._layout)
        return replace(batch, data=_replaced(batch.data, changed))

    @property
    def _layout(self) -> torch.memory_format:
        return torch.channels_last if self.channels_last else torch.contiguous_format

    def _images(self, data: Any) -> torch.Tensor:
        images = data[self.image_at] if isinstance(data, list | tuple) and self.image_at is not None else data
        if not isinstance(images, torch.Tensor):
            raise TypeError(
                "dtype, channels_last and device_transform need a batch that is a tuple with a tensor of "
                f"images in it, not a {type(images).__name__}."
            )
        return images


def _replaced(data: Any, changes: dict[int | None, Any]) -> Any:
    if isinstance(data, torch.Tensor):
        return next(iter(changes.values()))
    return rebuilt(data, [changes.get(at, item) for at, item in enumerate(data)])
