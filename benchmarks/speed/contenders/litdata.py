"""litdata, with the JPEGs stored unchanged and an equal share of chunks for each worker.

It decodes them to tensors with torchvision, and the v2 transforms work on those, which is faster than PIL.
`StreamingDataLoader` shuffles, and has persistent workers.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from benchmarks.speed.contenders import BATCH, Figures, Job, label
from benchmarks.speed.contenders.epochs import loader
from benchmarks.speed.contenders.transforms import from_jpeg


def write(job: Job) -> Figures:
    # Its working folders are otherwise fixed, and shared with every other user of the machine.
    os.environ["DATA_OPTIMIZER_CACHE_FOLDER"] = str(job.target / "chunks")
    os.environ["DATA_OPTIMIZER_DATA_CACHE_FOLDER"] = str(job.target / "data")
    from litdata import optimize

    files = job.files()
    chunk_size = min(16 * BATCH, len(files) // job.workers)
    optimize(_sample, files, str(job.target), chunk_size=chunk_size, num_workers=1, reorder_files=False)
    return {"count": len(files)}


def _sample(file: Path) -> tuple[bytes, int]:
    return Path(file).read_bytes(), label(Path(file))


@loader("uint8")
def load(job: Job) -> Iterable:
    from litdata import StreamingDataLoader, StreamingDataset

    pixels = from_jpeg()
    dataset = StreamingDataset(
        str(job.source), shuffle=True, transform=lambda pair: (pixels(pair[0]), pair[1])
    )
    return StreamingDataLoader(dataset, batch_size=BATCH, num_workers=job.workers, persistent_workers=True)
