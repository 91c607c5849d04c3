"""What people write by hand: open, convert, resize with Lanczos and save, in a pool of processes."""

from pathlib import Path

from PIL import Image

from benchmarks.speed.contenders import QUALITY, SIZE, Figures, Job, in_pool


def resize(job: Job) -> Figures:
    return {"count": len(in_pool(_save, job))}


def shrunk(file: Path) -> Image.Image:
    image = Image.open(file).convert("RGB")
    scale = min(1, SIZE / min(image.size))
    return image.resize([round(side * scale) for side in image.size], Image.Resampling.LANCZOS)


def _save(job: Job, file: Path) -> None:
    shrunk(file).save(job.result(file), quality=QUALITY)
