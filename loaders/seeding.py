"""Seeding the global generators of `random`, NumPy and torch for code that draws from them."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seed_globals(seed: int) -> None:
    """Seed all three from one 64-bit number, leaving the generators of GPUs alone."""
    # All three are Mersenne Twisters. The extra words keep them from running in step.
    random.seed(seed | 1 << 64)
    np.random.seed([seed & 0xFFFFFFFF, seed >> 32, 2])
    torch.default_generator.manual_seed(seed)


@contextmanager
def preserved_globals() -> Iterator[None]:
    """Put the caller's random state back afterwards."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])


def draw_seed() -> int:
    """A seed from torch's global generator, so that `torch.manual_seed` governs direct calls."""
    return int(torch.randint(2**63 - 1, ()))
