"""SPDL with a thread for each worker, reading the folder of resized files.

FFmpeg decodes each one, and crops, scales and flips it in one filter graph. Batches stay channels-last.
"""

import math
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.speed.contenders import BATCH, CROP, Job, label
from benchmarks.speed.contenders.epochs import loader


def _window(width: int, height: int) -> str:
    for _ in range(10):
        area, ratio = width * height * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
        across, down = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if across <= width and down <= height:
            return f"{across}:{down}:{random.randint(0, width - across)}:{random.randint(0, height - down)}"
    return f"{min(width, height)}:{min(width, height)}"


def _batch(files: list[Path]) -> tuple:
    import spdl.io

    frames = []
    for file in files:
        packets = spdl.io.demux_image(file.read_bytes())
        crop, flip = _window(packets.width, packets.height), random.choice(["", "hflip,"])
        graph = f"crop={crop},{flip}scale={CROP}:{CROP}:flags=bilinear,format=pix_fmts=rgb24"
        frames.append(spdl.io.decode_packets(packets, filter_desc=graph))
    return spdl.io.to_torch(spdl.io.convert_frames(frames)).permute(0, 3, 1, 2), list(map(label, files))


@dataclass(frozen=True)
class _Epochs:
    files: list[Path]
    threads: int

    def __iter__(self) -> Iterator:
        from spdl.pipeline import PipelineBuilder

        builder = PipelineBuilder().add_source(random.sample(self.files, len(self.files))).aggregate(BATCH)
        pipeline = builder.pipe(_batch, concurrency=self.threads).add_sink(3).build(num_threads=self.threads)
        with pipeline.auto_stop():
            yield from pipeline


@loader("uint8")
def load(job: Job) -> Iterable:
    return _Epochs(job.files(), job.workers)
