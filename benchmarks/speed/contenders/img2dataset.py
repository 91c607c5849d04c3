"""img2dataset's `Resizer` without its downloader: `keep_ratio`, only if bigger, and the default area filter.

It gives OpenCV one thread in each process.
"""

import io
import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from pathlib import Path

from benchmarks.speed.contenders import QUALITY, SIZE, Figures, Job, in_pool

# The package is registered without being run, which would spend seconds on pandas and wandb.
sys.modules["img2dataset"] = module_from_spec(find_spec("img2dataset"))
Resizer = import_module("img2dataset.resizer").Resizer

_JPEG = Resizer(SIZE, "keep_ratio", resize_only_if_bigger=True, encode_quality=QUALITY)
_PNG = Resizer(SIZE, "keep_ratio", resize_only_if_bigger=True, encode_quality=1, encode_format="png")


def resize(job: Job) -> Figures:
    return {"count": len(in_pool(_resize, job))}


def _resize(job: Job, file: Path) -> None:
    encoded, *_, error = (_PNG if job.lossless else _JPEG)(io.BytesIO(file.read_bytes()))
    if error:
        raise ValueError(f"{file}: {error}")
    job.result(file).write_bytes(encoded)
