"""Work that cannot be avoided, with nothing added to it."""

import time
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from benchmarks.speed.contenders import Figures, Job, in_pool


def eighth(job: Job) -> Figures:
    """Read each JPEG and decode it at 1/8 scale with Pillow, which is nearly all entropy decoding."""
    return {"count": len(in_pool(_decode_eighth, job))}


def decode(job: Job) -> Figures:
    """Decode whole JPEGs that are already in memory, with simplejpeg. No batch is made."""
    files = job.files()
    shares = [files[worker :: job.workers] for worker in range(job.workers)]
    with get_context("fork").Pool(job.workers) as pool:
        rates = pool.map(partial(_decoding_rate, job.seconds), shares, chunksize=1)
    return {"count": len(files), "rate": sum(rates)}


def _decode_eighth(job: Job, file: Path) -> None:
    from PIL import Image

    with Image.open(file) as image:
        image.draft("RGB", (1, 1))
        image.load()


def _decoding_rate(seconds: float, files: list[Path]) -> float:
    from simplejpeg import decode_jpeg

    jpegs = [file.read_bytes() for file in files]
    done, start = 0, time.perf_counter()
    while not done or time.perf_counter() - start < seconds:
        for jpeg in jpegs:
            decode_jpeg(jpeg)
        done += len(jpegs)
    return done / (time.perf_counter() - start)
