"""Seeding the generators of `random`, NumPy and torch, for code that draws from them."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

Generator = random.Random | np.random.Generator | np.random.RandomState | torch.Generator
GLOBALS = (random.getstate.__self__, np.random.get_state.__self__, torch.default_generator)  # type: ignore[attr-defined]


def seed_globals(seed: int) -> None:
    """Seed the three global ones from one 64-bit number, leaving the generators of GPUs alone."""
    # All three are Mersenne Twisters. The extra words keep them from running in step.
    random.seed(seed | 1 << 64)
    np.random.seed([seed & 0xFFFFFFFF, seed >> 32, 2])
    torch.default_generator.manual_seed(seed)


def draw_seed() -> int:
    """A seed from torch's global generator, so that `torch.manual_seed` governs direct calls."""
    return int(torch.randint(2**63 - 1, ()))


@contextmanager
def preserved(*others: Generator) -> Iterator[None]:
    """Put the state of the global generators, and of these, back afterwards."""
    states = [(generator, _state(generator)) for generator in (*GLOBALS, *others)]
    try:
        yield
    finally:
        for generator, state in states:
            _set_state(generator, state)


def reseed(generator: Generator, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    elif isinstance(generator, np.random.RandomState):
        kind = getattr(np.random, generator.get_state(legacy=False)["bit_generator"])
        generator.set_state(np.random.RandomState(kind(seed)).get_state(legacy=False))
    elif isinstance(generator, torch.Generator):
        generator.manual_seed(seed)
    else:
        generator.seed(seed)


def _state(generator: Generator) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def _set_state(generator: Generator, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(state)
