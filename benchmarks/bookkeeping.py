"""How the memory and CPU time of the stages that only keep books grow with the number of images.

    python benchmarks/bookkeeping.py [30000 300000] [--steps listing split ...] [--cap-gb 8] [--scratch DIR]

No images are needed. A workspace of one tiny image a class is made for real, and its tables are then replaced
by generated ones, in which every row points at the stored image of its class. There are 100 classes, and a
patient has four images. One row in fifty is a dropped copy of the row before it, and one a variant.

The steps, each a process of its own:

    listing   all that `prep resize` does around decoding, in a workspace of its own (generated_source.py)
    relisted  the same again with 1% more files, in that workspace once it has published
    labelled  as `listing`, with a CSV table that gives each file a label and a patient
    captioned as `listing`, with a caption and a JSON file beside each image
    masked    as `listing`, with a mask beside each image
    templated the same, with the masks named by a template
    paired    as `listing`, with a second image for each in a folder of its own
    yolo, voc, labelme
              as `listing`, with a file of seven objects beside each image
    coco      the same objects in COCO files of 50,000 images each
    scanned   as `listing`, from DICOM files of one slice each
    parquet   as `listing`, from the rows of Parquet shards that have a label and a caption
    frames    as `listing`, from videos of 200 frames
    split     the first `prep split`, of single images or with `--grouped` of patients
    grown     `prep split` again, with 1% more rows
    plan      all that `prep shard` does before it copies
    shard     the whole of `prep shard`, with the index. It writes about 4 KB a row, or less as LMDB.
    reread    as `listing`, with the dataset that `shard` wrote as the source

Memory is the peak resident size of the largest process, and the cap is a limit on each one's data segment.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import generated_source

CLASSES, PATIENT, PERIOD, SHARD_ROWS, COCO_IMAGES = 100, 4, 50, 5000, 50_000
COPY, VARIANT = 1, 25
"""Rows at these places in each period are tied to the row before."""

BESIDE = {
    "captioned": [".jpg,.txt,.json"],
    "masked": [".jpg,_mask.png"],
    "templated": [".jpg,_mask.png", "--layout", "{label}/{id}.jpg", "--masks", "{label}/{id}_mask.png"],
    "yolo": [".jpg,.txt:yolo"],
    "voc": [".jpg,.xml:voc"],
    "labelme": [".jpg,.json:labelme"],
    "scanned": [".dcm"],
    "paired": [".jpg", "--pair", "depth=second"],
}
"""The endings of each image's files, and the options."""
OF_RESIZE = ("listing", "relisted", "labelled", *BESIDE, "coco", "parquet", "frames")
LATER = ("split", "grown", "plan", "shard", "reread")

_PUBLISH = """
from prep.workspace import Workspace, history
history.remember_dataset(Workspace.open("work"), "generated", {})
"""
_PLAN = """
from prep.cli.process import load_arrow_without_pandas, slim_process
slim_process(), load_arrow_without_pandas()
from prep.options.shard import ShardOptions
from prep.stages.shard.plan import planned
from prep.workspace import Workspace
with planned(Workspace.open("work"), ShardOptions("work", "out")):
    pass
"""


def generate(folder: Path, count: int, grouped: bool, objects: bool) -> None:
    """Give `folder/work` so many rows. A row is the same whatever the count, so a larger one adds rows."""
    # The libraries load here alone, since a child's peak memory starts at its parent's.
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq
    from PIL import Image
    from xxhash import xxh3_128_digest

    import prep
    from prep.format import sample_key
    from prep.workspace import Workspace
    from prep.workspace.files import BATCH_ROWS
    from prep.workspace.schema import COLUMN_PREFIX, DEDUPE, DUPLICATE, LOOK

    if not (folder / "work").exists():
        for label in range(CLASSES):
            (own := folder / "src" / f"class{label:02}").mkdir(parents=True)
            Image.fromarray(np.random.default_rng(label).integers(0, 256, (8, 8, 3), np.uint8)).save(
                own / "0.png"
            )
            if objects:
                (own / "0.txt").write_bytes(generated_source.yolo(None, SimpleNamespace(path=own.name), None))
        prep.resize(folder / "src", folder / "work", layout="{label}/*", workers=1)
        prep.dedupe(folder / "work", workers=1)
        workspace = Workspace.open(folder / "work")
        pq.write_table(workspace.table(workspace.resized()), folder / "real.parquet")
    workspace, real = Workspace.open(folder / "work"), pq.read_table(folder / "real.parquet")
    records = {stage: workspace.last(stage) for stage in ("resize", "dedupe")}

    def numbers() -> Iterator[Any]:
        return (np.arange(start, min(start + BATCH_ROWS, count)) for start in range(0, count, BATCH_ROWS))

    def paths(rows: Any) -> list[str]:
        return [f"batch{row // 100_000:04}/picture-{row:010}.jpg" for row in rows.tolist()]

    def resized(rows: Any) -> Any:
        pictures = rows - (rows % PERIOD == COPY)
        table = real.take(pictures // PATIENT % CLASSES)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        columns |= {"path": paths(rows), "key": list(map(sample_key, paths(rows)))}
        columns["digest"] = pa.array(
            (xxh3_128_digest(b"%d" % one) for one in pictures.tolist()), pa.binary(16)
        )
        if grouped:
            columns[COLUMN_PREFIX + "patient"] = [f"P{row // PATIENT:09}" for row in rows.tolist()]
        return pa.table(columns)

    def deduped(rows: Any) -> Any:
        place, firsts = rows % PERIOD, paths(rows - np.isin(rows % PERIOD, [COPY, VARIANT]))
        keys, is_copy = pa.array(map(sample_key, firsts)), place == COPY
        columns = {
            "status": pc.if_else(is_copy, DUPLICATE, None),
            "reason": pc.if_else(is_copy, "an exact copy", None),
            "cluster": pc.if_else(np.isin(place, [COPY - 1, COPY, VARIANT - 1, VARIANT]), keys, None),
            "picture": pc.if_else(place <= COPY, keys, None),
            "duplicate_of": pc.if_else(is_copy, pa.array(firsts), None),
        }
        return pa.table(columns, DEDUPE)

    def looks(rows: Any) -> Any:
        codes = pa.py_buffer(np.random.default_rng(rows[0]).bytes(LOOK.type.byte_width * len(rows)))
        return pa.table({LOOK.name: pa.Array.from_buffers(LOOK.type, len(rows), [None, codes])})

    for (stage, record), makers in zip(
        records.items(), ({"rows": resized}, {"rows": deduped, "looks": looks}), strict=True
    ):
        assert record
        tables = {name: workspace.table(record, name=name) for name in record.tables if name not in makers}
        tables |= {name: map(make, numbers()) for name, make in makers.items()}
        workspace.commit(stage, record.settings, tables, record.details)


def write_parquet(folder: Path, count: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    folder.mkdir()
    starts = range(0, count, SHARD_ROWS)
    for number, start in enumerate(starts):
        rows = range(start, min(start + SHARD_ROWS, count))
        columns = {
            "image": [{"bytes": b"\xff\xd8\xff%d" % row, "path": f"picture-{row:010}.jpg"} for row in rows],
            "label": [f"class{row % CLASSES:02}" for row in rows],
            "caption": [f"A photo of what is called picture {row:030}" for row in rows],
        }
        pq.write_table(pa.table(columns), folder / f"train-{number:05}-of-{len(starts):05}.parquet", 100)


def write_coco(folder: Path, count: int) -> list[str]:
    """Returns the options that name the files."""
    paths, options = generated_source.paths(count), []
    while own := list(enumerate(islice(paths, COCO_IMAGES))):
        document = {
            "images": [{"id": at, "file_name": path} for at, path in own],
            "categories": [{"id": label, "name": f"thing{label}"} for label in range(80)],
            "annotations": [
                {"image_id": at, "category_id": label, "bbox": [x, y, 100, 100]}
                for at, path in own
                for label, x, y in generated_source.boxes(path)
            ],
        }
        options += ["--labels", name := f"part{len(options)}.json"]
        (folder / name).write_text(json.dumps(document))
    return options


def measure(arguments: list[str], folder: Path, cap: int) -> tuple[float, int]:
    """CPU seconds and peak bytes."""
    limit = partial(resource.setrlimit, resource.RLIMIT_DATA, (cap, cap))
    job = subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL, preexec_fn=limit
    )
    _, status, usage = os.wait4(job.pid, 0)
    if status:
        sys.exit(f"{' '.join(arguments)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def run_resizes(count: int, arguments: argparse.Namespace) -> dict[str, tuple[float, int]]:
    def resize(folder: str, files: int, *options: str, endings: str = ".jpg") -> tuple[float, int]:
        for name in ("src", "second"):
            Path(folder, name).mkdir(exist_ok=True)
        command = [generated_source.__file__, str(files), endings, "resize", "src", "work", *options]
        return measure(command, Path(folder), int(arguments.cap_gb * 1e9))

    results = {}
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
        if {"listing", "relisted"} & {*arguments.steps}:
            results["listing"] = resize(folder, count)
        if "relisted" in arguments.steps:
            subprocess.run([sys.executable, "-c", _PUBLISH], cwd=folder, check=True)
            results["relisted"] = resize(folder, count + count // 100)
    if "labelled" in arguments.steps:
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
            with Path(folder, "labels.csv").open("w") as table:
                table.write("path,label,patient\n")
                for row, path in enumerate(generated_source.paths(count)):
                    table.write(f"{path},{path.partition('/')[0]},P{row // PATIENT:09}\n")
            results["labelled"] = resize(folder, count, "--labels", "labels.csv")
    for step in (step for step in BESIDE if step in arguments.steps):
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
            results[step] = resize(folder, count, *BESIDE[step][1:], endings=BESIDE[step][0])
    if "coco" in arguments.steps:
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
            with ProcessPoolExecutor(1) as apart:
                options = apart.submit(write_coco, Path(folder), count).result()
            results["coco"] = resize(folder, count, *options)
    if "parquet" in arguments.steps:
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
            with ProcessPoolExecutor(1) as apart:
                apart.submit(write_parquet, Path(folder, "src"), count).result()
            results["parquet"] = resize(folder, 0)
    if "frames" in arguments.steps:
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
            results["frames"] = resize(folder, count // generated_source.FRAMES, endings=".mp4")
    return results


def run_later_steps(count: int, arguments: argparse.Namespace) -> dict[str, tuple[float, int]]:
    if not {*LATER} & {*arguments.steps}:
        return {}
    split = ["-m", "prep", "split", "work", *(["--group-by", "patient"] if arguments.grouped else [])]
    steps = {
        "split": split,
        "grown": split,
        "plan": ["-c", _PLAN],
        "shard": ["-m", "prep", "shard", "work", "out", "--format", arguments.format],
        "reread": [generated_source.__file__, "0", "", "resize", "out", "again"],
    }
    sizes, results = {"split": count, "grown": count + count // 100}, {}
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
        for step in (step for step in steps if step in ("split", *arguments.steps)):
            if step in sizes:
                with ProcessPoolExecutor(1) as apart:
                    apart.submit(
                        generate, Path(folder), sizes[step], arguments.grouped, arguments.objects
                    ).result()
            results[step] = measure(steps[step], Path(folder), int(arguments.cap_gb * 1e9))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("counts", nargs="*", type=int, default=[30_000, 300_000])
    parser.add_argument(
        "--steps", nargs="+", choices=[*OF_RESIZE, *LATER], default=["listing", "split", "grown", "plan"]
    )
    parser.add_argument("--grouped", action="store_true")
    parser.add_argument("--objects", action="store_true", help="seven in each image, for split and shard")
    parser.add_argument("--format", default="wds", help="of the step shard")
    parser.add_argument("--cap-gb", type=float, default=8)
    parser.add_argument("--scratch", type=Path)
    arguments = parser.parse_args()
    counts = sorted(set(arguments.counts))
    if "reread" in arguments.steps:
        arguments.steps.append("shard")
    if len(counts) < 2:
        parser.error("growth takes two counts or more")
    results = [run_resizes(count, arguments) | run_later_steps(count, arguments) for count in counts]

    print(f"| Step | {' | '.join(f'{count:,} rows' for count in counts)} | Memory grows, a row |")
    print("|---" * (len(counts) + 2) + "|")
    for step in results[0]:
        cells = " | ".join(f"{one[step][0]:.1f} s of CPU, {one[step][1] / 1e6:.0f} MB" for one in results)
        growth = (results[-1][step][1] - results[0][step][1]) / (counts[-1] - counts[0])
        print(f"| {step} | {cells} | {growth:.0f} B |")


if __name__ == "__main__":
    main()
