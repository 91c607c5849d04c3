"""Work that cannot be avoided, with nothing added to it."""

import time
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import harmonic_mean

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
    by_clock, by_cpu = zip(*rates, strict=True)
    return {"count": len(files), "rate": sum(by_clock), "yield": harmonic_mean(by_cpu)}


def _decode_eighth(job: Job, file: Path) -> None:
    from PIL import Image

    with Image.open(file) as image:
        image.draft("RGB", (1, 1))
        image.load()


def _decoding_rate(seconds: float, files: list[Path]) -> tuple[float, float]:
    from simplejpeg import decode_jpeg

    jpegs = [file.read_bytes() for file in files]
    done, start, cpu = 0, time.perf_counter(), time.process_time()
    while not done or time.perf_counter() - start < seconds:
        for jpeg in jpegs:
            decode_jpeg(jpeg)
        done += len(jpegs)
    return done / (time.perf_counter() - start), done / (time.process_time() - cpu)
