"""Seeding the generators that the user's code keeps for itself, as Albumentations does.

Each worker starts every epoch with a copy of them, so left alone they give the same draws over and over.
They are found by following what the code can reach: attributes, closures, and the globals that it names.
"""

import gc
import math
import random
import sys
from argparse import Namespace
from collections import UserDict, UserList, deque
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from enum import Enum
from functools import cache, cached_property, partial
from pathlib import PurePath
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from loaders.batch.nested import attributes
from loaders.order.hashing import Purpose, root_key
from loaders.order.ranks import find_ranks
from loaders.order.seeding import GLOBALS, Generator, preserved, reseed, seed_globals
from loaders.pixels.pipeline import BuiltIn
from loaders.pixels.views import Views

_PLAIN = frozenset({*sys.stdlib_module_names, "loaders", "prep"}) - {"__main__"}
# The objects of these hold the user's, but their code names no generator of its own.
_LIBRARIES = _PLAIN | {"PIL", "albumentations", "cv2", "kornia", "numpy", "torch", "torchvision"}
# Of our objects and the standard library's, only these hold a user's. The rest lead all over the process.
_HOLDERS = (BuiltIn, Dataset, Namespace, SimpleNamespace, UserDict, UserList, Views, cached_property)
_METHODS = (BuiltinMethodType, MethodType, classmethod, staticmethod)
_HOLDERS_IN_C = (*_METHODS, deque, partial, property, type(cache(len)))
_VALUES = (str, int, float, bool, bytes, type(None))
_TOLD_BY_REPR = (
    BuiltinMethodType,
    Enum,
    PurePath,
    frozenset,
    np.generic,
    range,
    set,
    slice,
    torch.dtype,
    type,
)
# Anything beyond these is data. Containers inside one another share the room, but a small one always fits.
_DEEPEST, _ROOM, _SMALL = 16, 2000, 64


class Generators:
    """The global generators, and those that the given objects can reach."""

    def __init__(self, *roots: object) -> None:
        for found in list(_reachable(roots, {})):
            if _is_albumentations(found):  # one pair for all of its steps is much quicker to seed
                found.set_random_state(found.random_generator, found.py_random)
        self._own = [
            found
            for found in _reachable(roots, {id(one): one for one in GLOBALS})
            if issubclass(type(found), Generator) and not isinstance(found, random.SystemRandom)
        ]

    def seed(self, seed: int) -> None:
        seed_globals(seed)
        for number, generator in enumerate(self._own):
            reseed(generator, root_key(seed, Purpose.GENERATOR, number).item())

    def preserved(self) -> AbstractContextManager[None]:
        return preserved(*self._own)


def snapshot(*roots: object) -> list[object]:
    """Equal for as long as these objects, and the settings that they can reach, stay as they are."""
    found = list(_reachable(roots, {}))
    arrays = [one for one in found if isinstance(one, np.ndarray | torch.Tensor)]
    return [
        [repr(one) if type(one) in _VALUES or isinstance(one, _TOLD_BY_REPR) else type(one) for one in found],
        [one.__code__ for one in found if type(one) is FunctionType],
        [array.tolist() if math.prod(array.shape) <= _ROOM else id(array) for array in arrays],
    ]


def seed_worker(worker_id: int) -> None:
    """A `worker_init_fn` that seeds every generator differently on every worker and rank.

    torch's own worker seeds ignore the rank, and the generators that a transform keeps for itself.
    `ShardLoader` needs none of this; pass it to a stock `DataLoader`.
    """
    key = root_key(torch.initial_seed(), Purpose.WORKER, find_ranks().rank, worker_id)
    Generators(getattr(torch.utils.data.get_worker_info(), "dataset", None)).seed(key.item())


def _is_albumentations(thing: object) -> bool:
    kinds = type(thing).__mro__
    return any(_package(kind) == "albumentations" and "set_random_state" in vars(kind) for kind in kinds)


def _package(thing: object) -> str:
    return str(getattr(thing, "__module__", "")).partition(".")[0]


def _reachable(thing: Any, seen: dict[int, Any], depth: int = _DEEPEST, room: int = _ROOM) -> Iterator[Any]:
    """In an order that is the same in every process."""
    if type(thing) in _VALUES:
        yield thing
    if id(thing) in seen or type(thing) in _VALUES:
        return
    seen[id(thing)] = thing  # kept, or its id could go to another
    yield thing
    if issubclass(type(thing), list | tuple | dict):  # not `isinstance`, which would wake a lazy proxy
        values = dict.values(thing) if issubclass(type(thing), dict) else thing
        parts = list(values) if len(values) <= max(room, _SMALL) else []
        room //= max(len(parts), 1)
    else:
        parts = _parts(thing)
    for part in parts if depth else ():
        yield from _reachable(part, seen, depth - 1, room)


def _parts(thing: Any) -> list[Any]:
    kind = type(thing)
    if kind in _HOLDERS_IN_C:
        return [gc.get_referents(thing)]
    if kind is FunctionType:
        return _parts_of_function(thing)
    if issubclass(kind, type):
        own = [base for base in thing.__mro__ if _package(base) not in _LIBRARIES]
        return [value for base in own for value in vars(base).values()]
    if _package(kind) in _PLAIN and not issubclass(kind, _HOLDERS):
        return []
    return [*attributes(thing).values(), kind]


def _parts_of_function(function: FunctionType) -> list[Any]:
    parts: list[Any] = [function.__defaults__, function.__kwdefaults__, vars(function)]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            parts.append(cell.cell_contents)
    if _package(function) in _LIBRARIES:
        return parts
    names = list(_names(function.__code__))
    scopes: list[Mapping[str, Any]] = [function.__globals__, sys.modules]  # it may import for itself
    modules = set()
    for scope in scopes:
        for value in (scope[name] for name in names if name in scope):
            if type(value) is not ModuleType:
                parts.append(value)
            elif value not in modules and value.__name__.partition(".")[0] not in _LIBRARIES:
                modules.add(value)
                scopes.append(vars(value))
    return parts


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
