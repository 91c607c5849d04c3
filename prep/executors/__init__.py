"""Map a function over the parts of a stage."""

from collections.abc import Callable, Generator, Iterable
from typing import Literal, TypeVar

from prep.executors.local import map_locally, usable_cpus

__all__ = ["BYTES_WORTH_WORKERS", "map_parts", "usable_cpus"]

BYTES_WORTH_WORKERS = 500_000_000
"""Fewer bytes than this are copied or checked on a local disk without starting processes."""

_Part = TypeVar("_Part")
_Result = TypeVar("_Result")


def map_parts(
    work: Callable[[_Part], _Result],
    parts: Iterable[_Part],
    workers: int | None,
    executor: Literal["local", "ray"] = "local",
    *,
    risky: bool = False,
) -> Generator[tuple[int, _Result], None, None]:
    """Yield each part's number and result as it finishes, in no particular order.

    `work` and the parts must pickle, and `work` must be safe to repeat: a part whose worker dies is tried
    again. Parts are drawn only as workers need them, so a lazy iterable keeps memory bounded. If a part
    fails or the generator is closed early, the workers are stopped before control returns.

    One worker, or a single part, runs in this process, unless the work is `risky`: liable to crash.
    """
    if executor == "ray":
        from prep.executors.ray import map_on_ray

        return map_on_ray(work, parts, workers)
    return map_locally(work, parts, workers, risky=risky)
