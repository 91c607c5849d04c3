"""pyvips, as its checklist for programmers advises: `thumbnail` straight from the file, which shrinks while
it decodes, with the operation cache off. There is one thread in each process, and no metadata is written.
"""

import os
from pathlib import Path

from benchmarks.speed.contenders import QUALITY, SIZE, Figures, Job, in_pool

os.environ["VIPS_CONCURRENCY"] = "1"


def resize(job: Job) -> Figures:
    return {"count": len(in_pool(_thumbnail, job))}


def _thumbnail(job: Job, file: Path) -> None:
    import pyvips  # in the worker: libvips does not survive a fork

    pyvips.cache_set_max(0)
    header = pyvips.Image.jpegload(str(file))
    longer = round(SIZE * max(header.width, header.height) / min(header.width, header.height))
    image = pyvips.Image.thumbnail(str(file), longer, height=longer, size="down")
    if job.lossless:
        image.pngsave(str(job.result(file)))
    else:
        image.jpegsave(str(job.result(file)), Q=QUALITY, subsample_mode="on", keep="none")
