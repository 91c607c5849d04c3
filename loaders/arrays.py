"""Shuffled batches of arrays that are already in memory. NumPy is the only dependency."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def batch_generator(
    X: ArrayLike,
    y: ArrayLike,
    batch_size: int,
    seed: int = 42,
    drop_last: bool = False,
) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Generate one epoch of `(X, y)` batches in the order of `default_rng(seed).permutation`.

    Batches are copies, so changing one leaves the inputs as they were. Wrong arguments raise at the
    call, not at the first batch.
    """
    inputs, targets = np.asarray(X), np.asarray(y)
    if inputs.ndim == 0 or targets.ndim == 0 or len(inputs) != len(targets):
        raise ValueError(
            f"X and y need one row per sample, but their shapes are {inputs.shape} and {targets.shape}."
        )
    if batch_size < 1:
        raise ValueError(f"batch_size must be at least 1, not {batch_size}.")
    order = np.random.default_rng(seed).permutation(len(inputs))
    stop = len(order) - len(order) % batch_size if drop_last else len(order)
    batches = (order[start : start + batch_size] for start in range(0, stop, batch_size))
    return ((inputs[rows], targets[rows]) for rows in batches)
