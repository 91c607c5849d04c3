"""Getting a batch from a worker to the training process without copying its images.

Each worker keeps a few slabs of shared memory, because writing to fresh pages costs many times more
than writing to used ones. A slab's first byte says whether it is lent out:

    worker: takes a free slab, sets the byte, fills it, sends it
    caller: gets tensors that are views of the slab
    caller's process: clears the byte when the last of those views is gone

So a batch that is kept is never overwritten. Once a caller keeps more batches than a worker has
slabs for, the further ones are copied out on arrival, which bounds the slabs and open files.
A slab's descriptor goes only with its first batch, and the caller's process keeps it mapped. It goes over
a socket that both sides have from the start: `multiprocessing` would open a connection on a thread of its
own, and wait for ever if no descriptor were left for that. Nothing goes through /dev/shm.
"""

import errno
import io
import mmap
import os
import pickle
import secrets
import socket
import weakref
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch

from loaders.read.memory import Bytes, SharedBytes

_ALIGNMENT = 64
_TAG = 16
_HEADER = mmap.PAGESIZE
_SMALL = 64 * 1024  # buffers below this travel in the message, so that kept labels hold no slab

_Kind = Literal["images", "rest"]
"""Each has slabs of its own, or a few small tensors would hold one that is large enough for images."""

_Place = tuple[int, _Kind, int]
"""A worker's process id, a kind, and a slab's number among those."""


@dataclass
class _Inbox:
    """The caller's side."""

    socket: socket.socket
    maps: dict[_Place, mmap.mmap] = field(default_factory=dict)
    early: dict[bytes, mmap.mmap] = field(default_factory=dict)
    """By their tags, the slabs that came before their batches."""

    def slab(self, place: _Place, tag: bytes | None) -> mmap.mmap:
        if tag is not None:
            while tag not in self.early:
                self._receive()
            self.maps[place] = self.early.pop(tag)
        return self.maps[place]

    def _receive(self) -> None:
        tag, descriptors, _, _ = socket.recv_fds(self.socket, _TAG, 1)
        if not descriptors:
            raise OSError(errno.EMFILE, "Too many open files to take a batch: raise `ulimit -n`")
        try:
            self.early[tag] = mmap.mmap(descriptors[0], 0)
        finally:
            os.close(descriptors[0])


_inboxes: dict[str, _Inbox] = {}
"""In the caller's process, by the name of their `Slabs`."""


@dataclass(frozen=True)
class _Loan:
    owner: str
    place: _Place
    tag: bytes | None
    """What the slab was sent under; None if the caller has it already."""
    copy_out: bool
    ranges: list[tuple[int, int, int]]
    """Each buffer's number in the pickle, start and size."""


class Slabs:
    """One worker's slabs. The caller may hold `limit` of each kind.

    It is made in the caller's process, and each worker gets a copy. The caller's mappings last as long
    as the original.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._slabs: dict[_Kind, list[SharedBytes]] = {"images": [], "rest": []}
        self._sent: set[tuple[_Kind, int]] = set()
        self._reserved: SharedBytes | None = None
        self._name = secrets.token_hex(8)
        self._socket, callers = socket.socketpair()
        _inboxes[self._name] = _Inbox(callers)
        weakref.finalize(self, _close, self._name, self._socket).atexit = False

    def reserve(self, size: int) -> Bytes:
        """Memory for the images of the batch in hand, which `send` then need not copy."""
        self._release_reserved()
        self._reserved = self._take("images", size)
        return self._reserved.array()[_HEADER : _HEADER + size]

    def send(self, batch: object) -> "Parcel":
        buffers: list[Bytes] = []

        def in_band(buffer: pickle.PickleBuffer) -> bool:
            data = np.frombuffer(buffer.raw(), np.uint8)
            if len(data) >= _SMALL:
                buffers.append(data)
            return len(data) < _SMALL

        message = io.BytesIO()
        _TensorPickler(message, protocol=5, buffer_callback=in_band).dump(batch)
        loose, loans = dict(enumerate(buffers)), []
        if self._reserved is not None:
            block = self._reserved.array()
            ranges = [
                (number, data.ctypes.data - block.ctypes.data, len(loose.pop(number)))
                for number, data in enumerate(buffers)
                if np.may_share_memory(data, block)
            ]
            if ranges:
                loans.append(self._lend("images", self._reserved, ranges))
                self._reserved = None
            self._release_reserved()
        if loose:
            loans.append(self._copy_in(loose))
        return Parcel(message.getvalue(), loans)

    def _copy_in(self, buffers: dict[int, Bytes]) -> _Loan:
        ranges, start = [], _HEADER
        for number, data in buffers.items():
            ranges.append((number, start, len(data)))
            start += len(data) + -len(data) % _ALIGNMENT
        slab = self._take("rest", start - _HEADER)
        block = slab.array()
        for number, start, size in ranges:
            block[start : start + size] = buffers[number]
        return self._lend("rest", slab, ranges)

    def _take(self, kind: _Kind, size: int) -> SharedBytes:
        slabs = self._slabs[kind]
        free = [slab for slab in slabs if not slab.map[0]]
        slab = next((slab for slab in free if len(slab.map) >= _HEADER + size), None)
        if slab is None:
            slab = SharedBytes.allocate(_HEADER + size)
            if free:  # replacing one that is too small keeps batches of growing size from adding up
                number = slabs.index(free[0])
                slabs[number] = slab
                self._sent.discard((kind, number))
            else:
                slabs.append(slab)
        slab.map[0] = 1
        return slab

    def _lend(self, kind: _Kind, slab: SharedBytes, ranges: list[tuple[int, int, int]]) -> _Loan:
        number = self._slabs[kind].index(slab)
        tag = None if (kind, number) in self._sent else secrets.token_bytes(_TAG)
        if tag is not None:
            socket.send_fds(self._socket, [tag], [slab.descriptor])
            self._sent.add((kind, number))
        return _Loan(self._name, (os.getpid(), kind, number), tag, number >= self._limit, ranges)

    def _release_reserved(self) -> None:
        if self._reserved is not None:
            self._reserved.map[0] = 0
            self._reserved = None


@dataclass(frozen=True)
class Parcel:
    """A batch on its way. It unpickles as the batch itself, so one dropped unseen frees its slabs."""

    message: bytes
    loans: list[_Loan]

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (self.message, self.loans)


def _receive(message: bytes, loans: list[_Loan]) -> Any:
    buffers = {}
    for loan in loans:
        if (inbox := _inboxes.get(loan.owner)) is None:
            return None  # its loader is gone, and the pinning thread is about to follow
        slab = inbox.slab(loan.place, loan.tag)
        block = np.frombuffer(slab, np.uint8)
        # Every view keeps this array alive, so its end is the end of the last view.
        weakref.finalize(block, _clear_flag, slab, os.getpid()).atexit = False
        for number, start, size in loan.ranges:
            data = block[start : start + size]
            buffers[number] = data.copy() if loan.copy_out else data
    return pickle.loads(message, buffers=[buffers[number].data for number in sorted(buffers)])


def _close(name: str, workers: socket.socket) -> None:
    _inboxes.pop(name).socket.close()
    workers.close()


def _clear_flag(slab: mmap.mmap, caller: int) -> None:
    if os.getpid() == caller:  # a forked child that drops its copy of a batch has no say
        slab[0] = 0


class _TensorPickler(pickle.Pickler):
    """Pickles tensors as NumPy arrays, whose memory can travel apart from the message."""

    def reducer_override(self, obj: Any) -> Any:
        if (
            type(obj) is not torch.Tensor
            or not obj.is_cpu
            or obj.layout != torch.strided
            or obj.requires_grad
            or obj.is_quantized
            or obj.is_nested
            or not obj.numel()
        ):
            return NotImplemented
        flat = obj.resolve_conj().contiguous().as_strided((obj.numel(),), (1,))
        return _tensor, (flat.view(torch.uint8).numpy(), obj.dtype, obj.shape)


def _tensor(data: Bytes, dtype: torch.dtype, shape: torch.Size) -> torch.Tensor:
    return torch.from_numpy(data).view(dtype).view(shape)
