from typing import Any

from numpy.typing import NDArray

def new_scratch() -> object:
    """The memory of one thread."""

def run(
    scratch: object,
    sources: tuple[bytes | NDArray[Any], ...],
    steps: tuple[bytes, ...],
    batch: NDArray[Any],
    scales: tuple[float, ...] = ...,
    biases: tuple[float, ...] = ...,
    /,
) -> list[int]:
    """Fill each row of the batch from a source by its packed steps. Returns the rows that it declined."""

def shrink(
    scratch: object,
    jpeg: bytes,
    reduction: int,
    edges: tuple[float, float, float, float],
    pixels: NDArray[Any],
    /,
) -> bool:
    """Fill `pixels` with what lies between the left, top, right and bottom edges. False if it declines."""
