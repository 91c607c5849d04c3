"""Time `prep resize` on each container, beside a plain loop over its library with the same output (Linux).

    python benchmarks/containers.py PHOTOS [KIND ...] [--scale 1] [--repeats 2] [--keep FOLDER]

The sources are made from the JPEGs in PHOTOS. Each time is the best of the repeats, and is that of a whole
process. The loop and one worker are held to one CPU. A figure is the loop's time over ours: more is better.
"""

import argparse
import io
import itertools
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

SIZE, QUALITY, WINDOW = 256, 90, (0, 4095)
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(16 << 20), "MALLOC_TRIM_THRESHOLD_": str(32 << 20)}
MOST_DIFFERENCE = 3
"""In levels, on average, between our images and the loop's."""


def greys(photos: list[Path]) -> Iterator[np.ndarray]:
    """Endless 12-bit slices of 512×512."""
    slices = [np.asarray(Image.open(photo).convert("L").resize((512, 512))) for photo in photos[:100]]
    for turn in itertools.count():
        yield from (np.roll(one, turn, axis=1).astype(np.uint16) * 16 for one in slices)


def make_parquet(folder: Path, photos: list[Path], scale: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": ["a", "b"]}}
    endless, count = itertools.cycle(photos), 4 * scale
    for shard in range(count):
        cells = [{"bytes": next(endless).read_bytes(), "path": None} for _ in range(500)]
        table = pa.table({"image": cells, "label": [0, 1] * 250})
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
        pq.write_table(table, folder / f"train-{shard:05}-of-{count:05}.parquet", row_group_size=100)


def loop_parquet(file: Path) -> Iterator[Image.Image]:
    import pyarrow.parquet as pq

    for batch in pq.ParquetFile(file).iter_batches(100):
        for row in batch.to_pylist():
            yield Image.open(io.BytesIO(row["image"]["bytes"]))


def make_dicom(folder: Path, photos: list[Path], scale: int) -> None:
    import pydicom

    for number, pixels in zip(range(4000 * scale), greys(photos), strict=False):
        scan = pydicom.dcmread(Path(pydicom.__file__).parent / "data/test_files/CT_small.dcm")
        scan.set_pixel_data(pixels, "MONOCHROME2", 12)
        scan.update({"PatientID": f"P{number // 50}", "WindowCenter": 1000, "WindowWidth": 3000})
        scan.save_as(folder / f"{number:06}.dcm")


def loop_dicom(file: Path) -> Iterator[Image.Image]:
    import pydicom

    scan = pydicom.dcmread(file)
    values = pydicom.pixels.apply_modality_lut(scan.pixel_array, scan)
    shares = (values - scan.WindowCenter) / scan.WindowWidth + 0.5
    yield Image.fromarray((shares.clip(0, 1) * 255).astype(np.uint8))


def make_video(folder: Path, photos: list[Path], scale: int) -> None:
    """Half-minutes of 720p at 30 frames a second that pan across photos, with x264's rare key frames."""
    import av

    with av.open(str(first := folder / "000.mp4"), "w") as media:
        stream = media.add_stream("libx264", 30, {"preset": "veryfast"}, width=1280, height=720)
        for photo in itertools.islice(itertools.cycle(photos), 3):
            wide = np.asarray(Image.open(photo).convert("RGB").resize((1280 + 600, 720)))
            for left in range(0, 600, 2):
                media.mux(stream.encode(av.VideoFrame.from_ndarray(wide[:, left : left + 1280].copy())))
        media.mux(stream.encode())
    for number in range(1, 12 * scale):
        (folder / f"{number:03}.mp4").write_bytes(first.read_bytes())


def loop_video(file: Path) -> Iterator[Image.Image]:
    import av

    with av.open(str(file)) as media:
        due = 0
        for frame in media.decode(video=0):
            if frame.time >= due:
                due += 1
                yield frame.to_image()


def make_tiff(folder: Path, photos: list[Path], scale: int) -> None:
    import tifffile

    pages = greys(photos)
    for number in range(40 * scale):
        tifffile.imwrite(folder / f"{number:03}.tif", np.stack(list(itertools.islice(pages, 120))))


def loop_tiff(file: Path) -> Iterator[Image.Image]:
    import tifffile

    with tifffile.TiffFile(file) as stack:
        for page in stack.pages:
            yield Image.fromarray((page.asarray() * (255 / WINDOW[1])).clip(0, 255).astype(np.uint8))


KINDS = {
    "parquet": (make_parquet, loop_parquet),
    "dicom": (make_dicom, loop_dicom),
    "video": (make_video, loop_video),
    "tiff": (make_tiff, loop_tiff),
}


def loop(kind: str, source: Path, out: Path) -> None:
    images = (image for file in sorted(source.iterdir()) for image in KINDS[kind][1](file))
    with tarfile.open(out, "w") as tar:
        for number, image in enumerate(images):
            scale = min(1, SIZE / min(image.size))
            size = round(image.width * scale), round(image.height * scale)
            image.resize(size, Image.Resampling.LANCZOS).convert("RGB").save(
                buffer := io.BytesIO(), "JPEG", quality=QUALITY
            )
            member = tarfile.TarInfo(f"{number}.jpg")
            member.size = buffer.tell()
            tar.addfile(member, io.BytesIO(buffer.getvalue()))


def seconds(command: list[object], cpus: int) -> float:
    """The loop gets the allocator's settings that our workers have, without which it takes far longer."""
    allowed = sorted(os.sched_getaffinity(0))[:cpus]
    start = time.perf_counter()
    subprocess.run(
        list(map(str, command)),
        check=True,
        env=os.environ | ALLOCATOR,
        capture_output=True,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    return time.perf_counter() - start


def check_alike(work: Path, out: Path) -> int:
    """The number of images, if both stored the same ones."""
    from prep.workspace import Workspace
    from prep.workspace.parts import part_path

    workspace = Workspace.open(work)
    ours = workspace.table(workspace.resized(), ["part", "offset", "length"]).to_pylist()
    differences = []
    with tarfile.open(out) as tar:
        for row, member in list(zip(ours, tar, strict=True))[::37]:
            with part_path(work, row["part"]).open("rb") as part:
                part.seek(row["offset"])
                files = io.BytesIO(part.read(row["length"])), tar.extractfile(member)
                one, other = (np.asarray(Image.open(file).convert("RGB"), float) for file in files)
            differences.append(np.abs(one - other).mean())
    if np.median(differences) > MOST_DIFFERENCE:
        sys.exit(f"The images differ from the loop's by {np.median(differences):.1f} levels.")
    return len(ours)


def compare(kind: str, source: Path, repeats: int) -> str:
    counts = sorted({1, len(os.sched_getaffinity(0))})
    theirs, ours = [], {workers: [] for workers in counts}
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "loop.tar")
            theirs.append(seconds([sys.executable, __file__, source, kind, "--loop", out], 1))
            for workers, times in ours.items():
                work = Path(folder, str(workers))
                resize = [sys.executable, "-m", "prep", "resize", source, work, "--workers", workers]
                times.append(seconds(resize, workers))
            images = check_alike(work, out)
    figures = (f"{min(theirs) / min(times):.2f} on {workers}" for workers, times in ours.items())
    return f"{kind:8} {images:6,} images, loop {min(theirs):5.1f} s; by workers: {', '.join(figures)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path, metavar="PHOTOS")
    parser.add_argument("kinds", nargs="*", default=list(KINDS), metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--scale", type=int, default=1, help="make the sources this many times as large")
    parser.add_argument("--repeats", type=int, default=2, help="0 only makes the sources")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the sources here for the next run")
    parser.add_argument("--loop", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.loop:
        loop(arguments.kinds[0], arguments.photos, arguments.loop)
        return
    photos = sorted(path for path in arguments.photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    for kind in arguments.kinds:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(arguments.keep or folder, f"{kind}-{arguments.scale}")
            if not source.exists():
                (unfinished := source.with_suffix(".unfinished")).mkdir(parents=True, exist_ok=True)
                KINDS[kind][0](unfinished, photos, arguments.scale)
                unfinished.rename(source)
            if arguments.repeats:
                print(compare(kind, source, arguments.repeats), flush=True)


if __name__ == "__main__":
    main()
