"""Exact, fast PyTorch loading of the datasets that `prep` writes. docs/loader.md is the reference.

A batch comes about like this:

    progress, seeds     which epoch a new pass takes, and under which seed
    order, samplers     which sample stands at each position
    schedule            which positions make this rank's next step, and their seeds
    blocks, readahead   both of those for slow storage, and its bytes ahead of need
    dataset, stream     the stored bytes, checked
    remote, cache       the same from a URL
    fusion, pipeline    decode and transform
    fetch, transport    build the batch in a worker and hand it over
    device              copy it ahead and normalise it there
    course, loader      count what was delivered
    peers               and make sure that the other ranks count the same
    stats, starvation   time it, and warn if training waits

`python -m loaders bench` (the `bench` package) finds out why it waits.

Names are imported on first use, so `batch_generator` works without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from loaders.arrays import batch_generator
from prep.format import ShardError

if TYPE_CHECKING:
    from loaders.collate import pad_collate
    from loaders.dataset import ShardDataset
    from loaders.generators import seed_worker
    from loaders.loader import ShardLoader
    from loaders.stats import LoaderStats
    from loaders.stream import ShardStream
    from loaders.transforms import EvalTransform, TrainTransform

__all__ = [
    "EvalTransform",
    "LoaderStats",
    "ShardDataset",
    "ShardError",
    "ShardLoader",
    "ShardStream",
    "TrainTransform",
    "batch_generator",
    "pad_collate",
    "seed_worker",
]

_NEED_TORCH = {
    "EvalTransform": "transforms",
    "LoaderStats": "stats",
    "ShardDataset": "dataset",
    "ShardLoader": "loader",
    "ShardStream": "stream",
    "TrainTransform": "transforms",
    "pad_collate": "collate",
    "seed_worker": "generators",
}


def __getattr__(name: str) -> object:
    if name not in _NEED_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(f"{__name__}.{_NEED_TORCH[name]}"), name)
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ModuleNotFoundError(
            f"{name} needs PyTorch: pip install 'shardprep[torch]'.", name="torch"
        ) from None


def __dir__() -> list[str]:
    return __all__
