"""NVIDIA DALI on the CPU, with a thread for each worker, reading the folder of resized files.

`decoders.image_random_crop` decodes only the crop, the resize has the default antialiased linear filter, and
batches stay channels-last, so nothing is transposed.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from benchmarks.speed.contenders import BATCH, CROP, Job
from benchmarks.speed.contenders.epochs import loader


@dataclass(frozen=True)
class _Pairs:
    batches: Iterable

    def __iter__(self) -> Iterator:
        for (batch,) in self.batches:
            yield batch["images"].permute(0, 3, 1, 2), batch["labels"]


@loader("uint8")
def load(job: Job) -> Iterable:
    from nvidia.dali import fn, pipeline_def
    from nvidia.dali.plugin.pytorch import DALIGenericIterator

    @pipeline_def(batch_size=BATCH, num_threads=job.workers, device_id=None)
    def training() -> tuple:
        jpegs, labels = fn.readers.file(file_root=str(job.source), shuffle_after_epoch=True, name="files")
        crops = fn.decoders.image_random_crop(
            jpegs, random_area=[0.08, 1.0], random_aspect_ratio=[3 / 4, 4 / 3]
        )
        images = fn.resize(crops, size=[CROP, CROP])
        return fn.flip(images, horizontal=fn.random.coin_flip()), labels

    return _Pairs(DALIGenericIterator(training(), ["images", "labels"], reader_name="files", auto_reset=True))
