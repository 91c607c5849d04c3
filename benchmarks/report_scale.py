"""The time and peak memory of `prep report`, and the size of its page, as a workspace grows.

    python benchmarks/report_scale.py PHOTOS 10000 1000000 [--scratch DIR]

PHOTOS is a folder of a few hundred photos. `prep list` is timed beside it, on the same workspace.

What is real: the commands, and the stored images that the thumbnails are made from.
What is synthetic: the tables, whose rows point at those few images. They have 1,000 classes, a kept column,
a patient for every five images, a match for every fifty, and a chain of matches that joins 2% of them.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from multiprocessing import Process
from pathlib import Path

CLASSES = 1000


def generate(photos: Path, work: Path, count: int) -> None:
    # Late, since a command's peak memory would include that of the process that starts it.
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    import prep
    from prep.workspace import Workspace
    from prep.workspace.schema import PAIRS

    def named(prefix: str, numbers: np.ndarray) -> pa.Array:
        return pc.binary_join_element_wise(prefix, pc.utf8_lpad(pa.array(numbers).cast("string"), 9, "0"), "")

    prep.resize(photos, work, layout="*")
    prep.dedupe(work, drop="none", tie="exact")
    prep.split(work)
    workspace, rows = Workspace.open(work), np.arange(count)
    records = {stage: workspace.last(stage) for stage in ("resize", "dedupe", "split")}
    paths, patients, labels = named("some/folder/of/images/IMG_", rows), rows // 5, rows * 7 % CLASSES
    chained = rows < count // 50
    first = np.flatnonzero(np.where(chained, (rows % 5 == 4) & np.roll(chained, -1), rows % 50 == 0))
    cluster = np.full(count, -1)
    cluster[first] = cluster[first + 1] = first
    groups = np.where(chained, 0, patients)
    changed = {
        "resize": {
            "path": paths,
            "key": named("00000000000", rows),
            "labels": pa.ListArray.from_arrays(np.arange(count + 1), named("class ", labels)),
            "column:patient": named("patient ", patients),
            "column:site": named("site ", patients % 7),
        },
        "dedupe": {"cluster": pc.if_else(cluster >= 0, named("", cluster), None)},
        "split": {
            "group": named("0000000", groups),
            "split": pa.array(["train"] * 8 + ["val", "test"]).take(groups // 200 % 10),
        },
    }
    scores = np.random.default_rng(0).uniform(0.7, 1, len(first)).astype(np.float32)
    pairs = [paths.take(first), paths.take(first + 1), ["variant"] * len(first), scores, first < 0]
    schema = workspace.schema()
    label = replace(schema.label, classes=tuple(named("class ", np.arange(CLASSES)).to_pylist()))
    for stage, record in records.items():
        tables = {name: workspace.table(record, name=name) for name in record.tables}
        repeated = tables["rows"].take(np.random.default_rng(0).integers(len(tables["rows"]), size=count))
        tables["rows"] = pa.table(
            dict(zip(repeated.column_names, repeated.columns, strict=True)) | changed[stage]
        )
        settings, details = dict(record.settings), dict(record.details)
        if stage == "resize":
            details |= {"fields": schema.replacing(label).to_json(), "kept_columns": ["site"]}
        elif stage == "dedupe":
            tables["pairs"] = pa.table(pairs, schema=PAIRS)
        else:
            settings["group_by"] = ["patient"]
        workspace.commit(stage, settings, tables, details)


def measure(*words: object) -> str:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "prep", *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"prep {words[0]} failed")
    seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return f"{seconds:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss / 1024:,.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("counts", type=int, nargs="+")
    parser.add_argument("--scratch", type=Path)
    options = parser.parse_args()
    for count in options.counts:
        with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
            work = Path(folder, "work")
            (maker := Process(target=generate, args=(options.photos, work, count))).start()
            maker.join()
            print(f"{count:,} images\n  prep report: {measure('report', work)}")
            print(f"  the page: {(work / 'report.html').stat().st_size / 1e6:.1f} MB")
            print(f"  prep list: {measure('list', work)}", flush=True)


if __name__ == "__main__":
    main()
