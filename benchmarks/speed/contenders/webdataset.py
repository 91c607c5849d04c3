"""webdataset, writing and reading.

`ShardWriter` is given finished bytes, with its encoder off and `mtime=0`, which spares it a PAX header for
each member. It does not sync. The loader has an equal shard for each worker, shuffles, and makes batches in
persistent workers. It is measured twice: with its own PIL decoder, as its examples have it, and with
torchvision's decoder in its place.
"""

import json
import sys
from collections.abc import Callable, Iterable
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from benchmarks.speed.contenders import BATCH, Figures, Job, label
from benchmarks.speed.contenders.epochs import loader
from benchmarks.speed.contenders.transforms import compose, from_jpeg


def shard(job: Job) -> Figures:
    return {"count": _write_files(job, "train", job.files())}


def shard_in_pool(job: Job) -> Figures:
    files = job.files()
    shares = [(f"train{worker}", files[worker :: job.workers]) for worker in range(job.workers)]
    with get_context("fork").Pool(job.workers) as pool:
        return {"count": sum(pool.starmap(partial(_write_files, job), shares))}


def write_shards(folder: Path, name: str, samples: Iterable[tuple[Path, bytes, str]]) -> int:
    """Write (original, JPEG, group) triples as the members that `prep shard` writes."""
    sys.modules.setdefault("torch", None)  # webdataset would spend seconds importing it, for nothing
    from webdataset import ShardWriter

    folder.mkdir(parents=True, exist_ok=True)
    pattern = f"{str(folder / name).replace('%', '%%')}-%06d.tar"
    with ShardWriter(pattern, verbose=0, encoder=False, mtime=0) as writer:
        for file, jpeg, group in samples:
            meta = {"path": f"{file.parent.name}/{file.name}", "label": file.parent.name, "group": group}
            members = {"jpg": jpeg, "cls": b"%d" % label(file), "json": json.dumps(meta).encode()}
            writer.write({"__key__": file.stem, **members})
        return writer.total


def _write_files(job: Job, name: str, files: list[Path]) -> int:
    return write_shards(job.target, name, ((file, file.read_bytes(), file.stem) for file in files))


@loader("uint8")
def load(job: Job) -> Iterable:
    return _loader(job, compose("uint8"), pil=True)


@loader("uint8")
def load_tensors(job: Job) -> Iterable:
    return _loader(job, from_jpeg(), pil=False)


def _loader(job: Job, transform: Callable, *, pil: bool) -> Iterable:
    from webdataset import WebDataset, WebLoader

    shards = sorted(map(str, job.source.glob("*.tar")))
    samples = WebDataset(shards, shardshuffle=len(shards)).shuffle(1000)
    if pil:
        samples = samples.decode("pil")
    batches = samples.to_tuple("jpg", "cls").map_tuple(transform, int).batched(BATCH)
    return WebLoader(batches, batch_size=None, num_workers=job.workers, persistent_workers=True)
