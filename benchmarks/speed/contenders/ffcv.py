"""FFCV as its tuning guide advises for data that fits in memory: `os_cache=True` and random order.

It has a thread for each worker and hands over channels-last batches without a copy. Its JPEG mode encodes the
resized images again, at the same quality; its raw mode stores their pixels. It resizes with OpenCV's area
filter, which is cheaper than an antialiased triangle and does not match torchvision's.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.speed.contenders import BATCH, CROP, QUALITY, Figures, Job, label
from benchmarks.speed.contenders.epochs import loader

_FILE = "train.beton"


@dataclass(frozen=True)
class _Samples:
    files: list[Path]

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple:
        from PIL import Image

        return Image.open(self.files[index]).convert("RGB"), label(self.files[index])


def write_jpeg(job: Job) -> Figures:
    return _write(job, "jpg")


def write_raw(job: Job) -> Figures:
    return _write(job, "raw")


def _write(job: Job, mode: str) -> Figures:
    from ffcv.fields import IntField, RGBImageField
    from ffcv.writer import DatasetWriter

    job.target.mkdir(parents=True)
    fields = {"image": RGBImageField(write_mode=mode, jpeg_quality=QUALITY), "label": IntField()}
    samples = _Samples(job.files())
    DatasetWriter(str(job.target / _FILE), fields, num_workers=job.workers).from_indexed_dataset(samples)
    return {"count": len(samples)}


@loader("uint8")
def load(job: Job) -> Iterable:
    from ffcv.fields.decoders import IntDecoder, RandomResizedCropRGBImageDecoder
    from ffcv.loader import Loader, OrderOption
    from ffcv.transforms import RandomHorizontalFlip, ToTensor, ToTorchImage

    crop = RandomResizedCropRGBImageDecoder((CROP, CROP))
    pipelines = {
        "image": [crop, RandomHorizontalFlip(), ToTensor(), ToTorchImage(convert_back_int16=False)],
        "label": [IntDecoder(), ToTensor()],
    }
    return Loader(
        str(job.source / _FILE),
        BATCH,
        num_workers=job.workers,
        os_cache=True,
        order=OrderOption.RANDOM,
        pipelines=pipelines,
    )
