"""Exact, fast PyTorch loading of the datasets that `prep` writes. docs/loader.md is the reference.

    position -order-> index -read-> bytes -fields, pixels-> sample -batch-> device

The layers, each of which imports only from those above it in this list:

    order       which sample stands at a position, which rank takes it, and the saved state
    pixels      a transform as a list of steps: recognised, drawn, then run
    read        rows of the index, storage near and far, the cache, reading ahead and preloading
    fields      a file for each kind of field
    batch       the batch builder, workers, shared memory and the device
    monitor     statistics, and the warning that training waits
    *.py        the public names, and a dataset as a loader's `source`: `indexed` or a `stream`
    bench       `python -m loaders bench`, which finds out why it waits
    show        `python -m loaders show`, which draws a batch

Names are imported on first use, so `batch_generator` works without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from loaders.arrays import batch_generator
from prep.format import ShardError

if TYPE_CHECKING:
    from loaders.batch.generators import seed_worker
    from loaders.collate import pad_collate
    from loaders.dataset import ShardDataset
    from loaders.loader import ShardLoader
    from loaders.mix import Mix
    from loaders.monitor.stats import LoaderStats
    from loaders.order.buckets import Buckets
    from loaders.pixels.views import Views
    from loaders.stream import ShardStream
    from loaders.transforms import EvalTransform, TrainTransform

__all__ = [
    "Buckets",
    "EvalTransform",
    "LoaderStats",
    "Mix",
    "ShardDataset",
    "ShardError",
    "ShardLoader",
    "ShardStream",
    "TrainTransform",
    "Views",
    "batch_generator",
    "pad_collate",
    "seed_worker",
]

_NEED_TORCH = {
    "Buckets": "order.buckets",
    "EvalTransform": "transforms",
    "LoaderStats": "monitor.stats",
    "Mix": "mix",
    "ShardDataset": "dataset",
    "ShardLoader": "loader",
    "ShardStream": "stream",
    "TrainTransform": "transforms",
    "Views": "pixels.views",
    "pad_collate": "collate",
    "seed_worker": "batch.generators",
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
