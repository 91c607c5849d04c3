"""Balance, time and memory of an 80/10/10 split, beside StratifiedGroupKFold and GroupShuffleSplit.

    python benchmarks/split_balance.py TABLES [--synthetic 100000 1000000]

TABLES is a folder with the label tables of HAM10000, NIH ChestX-ray14 and State Farm; missing ones are left
out. A synthetic table has 1,000 long-tailed classes and groups of five samples on average, with a fifth of
the samples in another class than their group's.

Each method runs in a process of its own. The first three are timed on arrays in memory, after their imports.
`prep split` is the whole command: starting Python, reading the table, splitting and writing it.
StratifiedGroupKFold takes each combination of labels for a class, and gives two of ten folds to val and test.
"""

import argparse
import csv
import gzip
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

SHARES = np.array([0.8, 0.1, 0.1])
TABLES = {
    "HAM10000_metadata.csv": ("dx", "lesion_id"),
    "NIH_Data_Entry_2017_v2020.csv.gz": ("Finding Labels", "Patient ID"),
    "statefarm_driver_imgs_list.csv": ("classname", "subject"),
}
BASELINE = "StratifiedGroupKFold"
COMMAND = "prep split"

Method = Callable[[np.ndarray, csr_array, np.ndarray], np.ndarray]


def stratified_group_k_fold() -> Method:
    from sklearn.model_selection import StratifiedGroupKFold

    def run(labels: np.ndarray, classes: csr_array, groups: np.ndarray) -> np.ndarray:
        splits = np.zeros(len(labels), int)
        folds = StratifiedGroupKFold(10).split(labels, labels, groups)
        for split in (1, 2):
            splits[next(folds)[1]] = split
        return splits

    return run


def group_shuffle_split() -> Method:
    from sklearn.model_selection import GroupShuffleSplit

    def run(labels: np.ndarray, classes: csr_array, groups: np.ndarray) -> np.ndarray:
        splits, rest = np.zeros(len(labels), int), np.arange(len(labels))
        for split, share in ((1, 0.2), (2, 0.5)):
            splitter = GroupShuffleSplit(1, test_size=share, random_state=0)
            rest = rest[next(splitter.split(rest, groups=groups[rest]))[1]]
            splits[rest] = split
        return splits

    return run


def shardprep() -> Method:
    from prep.stages.split.placing.balance import balance

    return lambda labels, classes, groups: balance(groups, classes, SHARES, np.random.SeedSequence(0))


METHODS = {
    BASELINE: stratified_group_k_fold,
    "GroupShuffleSplit": group_shuffle_split,
    "shardprep": shardprep,
}


def column(path: Path, name: str) -> tuple[np.ndarray, list[str]]:
    """A number for each cell, and the distinct cells."""
    numbers: dict[str, int] = {}
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        rows = csv.reader(file)
        position = next(rows).index(name)
        return np.array([numbers.setdefault(row[position], len(numbers)) for row in rows]), list(numbers)


def load(path: Path, label: str, group: str) -> tuple[np.ndarray, csr_array, np.ndarray]:
    labels, cells = column(path, label)
    names = sorted({name for cell in cells for name in cell.split("|")})
    classes = csr_array(np.array([np.isin(names, cell.split("|")) for cell in cells], float))[labels]
    return labels, classes, column(path, group)[0]


def synthesise(path: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    odds = 1 / np.arange(1, 1001)
    usual, other = (rng.choice(1000, size, p=odds / odds.sum()) for size in (count // 5, count))
    groups = rng.integers(count // 5, size=count)
    labels = np.where(rng.random(count) < 0.2, other, usual[groups])
    with path.open("w") as file:
        file.write("image,label,patient\n")
        file.writelines(f"{i}.jpg,c{labels[i]},p{groups[i]}\n" for i in range(count))


def quality(splits: np.ndarray, classes: csr_array, groups: np.ndarray) -> str:
    """Points off target, of the sizes and of the worst class in 20 groups or more; and classes missing."""
    assert len(np.unique(groups * 3 + splits)) == len(np.unique(groups)), "a group spans splits"
    counts = np.stack([classes[splits == split].sum(axis=0) for split in range(3)])
    members = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    spread = (members @ classes > 0).sum(axis=0)
    size = abs(np.bincount(splits, minlength=3) / len(splits) - SHARES).max()
    worst = abs(counts / counts.sum(axis=0) - SHARES[:, None])[:, spread >= 20].max(initial=0)
    return f"{size * 100:.2f} | {worst * 100:.2f} | {(counts == 0)[:, spread >= 3].sum()}"


def measured(command: list[object]) -> tuple[float, float]:
    """Run a command, and return its seconds and peak megabytes."""
    # A child's peak starts from its parent's size, so a small go-between does the measuring.
    watcher = (
        "import os, subprocess, sys, time; start = time.perf_counter();"
        "child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL);"
        "_, status, usage = os.wait4(child.pid, 0);"
        "print(time.perf_counter() - start, usage.ru_maxrss / 1000); sys.exit(status != 0)"
    )
    seconds, peak = subprocess.check_output([sys.executable, "-c", watcher, *map(str, command)]).split()
    return float(seconds), float(peak)


def compare(title: str, table: Path, label: str, group: str, scratch: Path) -> None:
    _, classes, groups = load(table, label, group)
    results = {}
    for name in METHODS:
        saved = scratch / "result.npz"
        _, peak = measured([sys.executable, __file__, table, "--one", name, label, group, saved])
        with np.load(saved) as result:
            results[name] = result["splits"], float(result["seconds"]), peak
    out = scratch / "split.csv"
    out.unlink(missing_ok=True)  # or it would be taken for an earlier split of this table
    prep = Path(sys.executable).with_name("prep")
    cost = measured([prep, "split", table, "--label-col", label, "--group-by", group, "--out", out])
    codes, names = column(out, "split")
    results[COMMAND] = np.array([("train", "val", "test").index(name) for name in names])[codes], *cost
    for name, (splits, seconds, peak) in results.items():
        speed = f"{seconds:.2f} | {results[BASELINE][1] / seconds:.1f}×"
        print(f"| {title} | {name} | {quality(splits, classes, groups)} | {speed} | {peak:.0f} |", flush=True)


def run_one(table: Path, name: str, label: str, group: str, saved: str) -> None:
    method, arrays = METHODS[name](), load(table, label, group)
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        splits = method(*arrays)
    np.savez(saved, splits=splits, seconds=time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--synthetic", type=int, nargs="*", default=[100_000, 1_000_000], metavar="SAMPLES")
    parser.add_argument("--one", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        run_one(options.tables, *options.one)
        return
    print("| Table | Method | Size error | Worst class error | Classes missing | Seconds | Speed | Peak MB |")
    print("|---|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name, columns in TABLES.items():
            if (options.tables / name).exists():
                compare(name.partition("_")[0], options.tables / name, *columns, scratch)
        for count in options.synthetic:
            synthesise(scratch / "synthetic.csv", count)
            compare(f"Synthetic, {count:,}", scratch / "synthetic.csv", "label", "patient", scratch)


if __name__ == "__main__":
    main()
