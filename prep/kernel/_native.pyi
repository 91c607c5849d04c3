from typing import Any

from numpy.typing import NDArray

def new_scratch() -> object:
    """The memory of one thread."""

def run(scratch: object, jobs: tuple[tuple[Any, ...], ...], /) -> list[int]:
    """Run jobs, and return the numbers of those that it declined.

    A job is a source, its packed steps and three planes to fill, and for floats their scales and biases.
    """

def shrink(
    scratch: object,
    jpeg: bytes,
    reduction: int,
    edges: tuple[float, float, float, float],
    pixels: NDArray[Any],
    /,
) -> bool:
    """Fill `pixels` with what lies between the left, top, right and bottom edges. False if it declines."""

def encode(scratch: object, head: bytes, pixels: NDArray[Any], /) -> bytes | None:
    """As `prep.kernel.encode` says, of pixels without gaps."""

def transcode(
    scratch: object,
    jpeg: bytes,
    reduction: int,
    edges: tuple[float, float, float, float],
    head: bytes,
    luma: NDArray[Any],
    /,
) -> bytes | None:
    """The file that `prep.kernel.transcode` describes. It also fills the rows of `luma`."""

def mix_lights(
    lights: NDArray[Any], coding: NDArray[Any], pixels: NDArray[Any], out: NDArray[Any], /
) -> None:
    """Fill `out` as `prep.kernel.mix_lights` says. All four arrays are without gaps."""

def reduce_to_grey(
    pixels: NDArray[Any], width: int, channels: int, halvings: int, out: NDArray[Any], /
) -> None:
    """Fill `out` as `prep.kernel.reduced_to_grey` says. Both arrays are without gaps."""

def survey(grey: NDArray[Any], /) -> tuple[int, int, int, list[tuple[float, float]]]:
    """The fields of a `Survey`, of rows without gaps."""

def histogram(values: NDArray[Any], /) -> bytes:
    """How often each of 256 values occurs in bytes without gaps, as 64-bit numbers."""
