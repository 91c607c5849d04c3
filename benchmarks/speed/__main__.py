"""Measure shardprep beside its peers, and print Markdown tables on stdout.

Photos are repeated to fill each row. The inputs of a whole run take about 12 GB with 2 workers.
The exit status is 1 if shardprep itself could not be measured; a missed target or a missing peer is a result.
"""

import argparse
import math
import os
import signal
import sys
import tempfile
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from benchmarks.speed import machine, photos, tables
from benchmarks.speed.contest import Contest
from benchmarks.speed.inputs import Store, amounts
from benchmarks.speed.model import Results, Row
from benchmarks.speed.process import ROOT, Missing
from benchmarks.speed.rows import ROWS
from benchmarks.speed.runner import Runner
from prep.executors import usable_cpus

_PEERS = sorted({contender.peer.name for row in ROWS for contender in row.contenders if contender.peer})
_KINDS = {photos.LARGE: "JPEGs of 8 MP and more", photos.ORDINARY: "JPEGs under 8 MP"}
_MOST_DISTINCT = {photos.LARGE: 240, photos.ORDINARY: 2000}
_LOADER_SECONDS = 3


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("photos", nargs="?", type=_folder, help="any folder of photos; its JPEGs are sorted by size")
    add("--large", type=_folder, metavar="DIR", help="take the JPEGs of 8 MP and more from here")
    rows = ", ".join(row.name for row in ROWS)
    add("--only", type=_rows, default=ROWS, metavar="ROWS", help=f"resize, load or any of: {rows}")
    add("--without", type=_peers, default=(), metavar="PEERS", help=f"leave out any of: {', '.join(_PEERS)}")
    add("--rounds", type=_whole, default=3, metavar="N", help="default: 3")
    add(
        "--workers",
        type=_whole,
        default=min(8, usable_cpus()),
        metavar="N",
        help="default: the CPUs, up to 8",
    )
    add("--scale", type=_positive, default=1, metavar="X", help="multiplies the amount of work")
    add("--scratch", type=_path, metavar="DIR", help="keep the prepared inputs here for the next run")
    add("--peers", type=_path, default=ROOT / ".bench/peers", metavar="DIR", help="for environments and logs")
    add("--no-install", action="store_true", help="show peers that are not installed as missing")
    options = parser.parse_args()
    if not (options.photos or options.large):
        parser.error("name a folder of photos: make bench PHOTOS=folder")
    for folder in filter(None, (options.photos, options.large)):
        if options.scratch and options.scratch.is_relative_to(folder):
            parser.error(f"--scratch is inside {str(folder)!r}: put it elsewhere")
    return options


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text)).resolve()


def _folder(text: str) -> Path:
    if not (text and _path(text).is_dir()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a folder")
    return _path(text)


def _whole(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _positive(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def _rows(text: str) -> list[Row]:
    names = _names(text, {name for row in ROWS for name in (row.name, row.name.split("-")[0])})
    return [row for row in ROWS if names & {row.name, row.name.split("-")[0]}]


def _peers(text: str) -> set[str]:
    return _names(text, set(_PEERS))


def _names(text: str, known: set[str]) -> set[str]:
    names = set(text.split(","))
    if unknown := names - known:
        raise argparse.ArgumentTypeError(f"{min(unknown)!r} is none of {', '.join(sorted(known))}")
    return names


def _without(row: Row, peers: set[str]) -> Row:
    kept = tuple(one for one in row.contenders if not (one.peer and one.peer.name in peers))
    targets = tuple(target for target in row.targets if target.other in (*kept, None))
    return replace(row, contenders=kept, targets=targets)


def heading(options: argparse.Namespace, store: Store, load: float) -> str:
    peers = [peer for peer, python in store.runner.found.items() if not isinstance(python, Missing)]
    lines = [
        ("Hardware", machine.hardware(store.folder.parent)),
        ("Software", machine.software()),
        ("Peers", ", ".join(pin.replace("==", " ") for peer in peers for pin in peer.requirements) or "none"),
        ("Settings", f"--workers {options.workers} --rounds {options.rounds} --scale {options.scale:g}"),
        ("Load average at the start", f"{load:.2f}"),
        *(
            (_KINDS[kind], photos.describe(found) if found else "none")
            for kind, found in store.photos.items()
        ),
    ]
    return (
        f"# Speed\n\n{tables.table(['', ''], lines)}\n\n"
        "Each figure is the median of the rounds, with their range. Ratios are taken within a round."
    )


def benchmark(options: argparse.Namespace, scratch: Path) -> list[tuple[Row, Results]]:
    rows, load = [_without(row, options.without) for row in options.only], os.getloadavg()[0]
    folders = {
        photos.LARGE: options.large or options.photos,
        photos.ORDINARY: options.photos or options.large,
    }
    kinds = dict.fromkeys(row.reads.kind for row in rows)
    found = {kind: photos.pick(folders[kind], kind, _MOST_DISTINCT[kind]) for kind in kinds}
    lacking = {
        kind: f"{str(folders[kind])!r} has no sound {_KINDS[kind]}" for kind in kinds if not found[kind]
    }
    if len(lacking) == len(kinds):
        sys.exit(f"Nothing to measure: {', and '.join(lacking.values())}.")

    runner = Runner(options.peers, not options.no_install, options.workers)
    for row in rows:  # all installs first, so that none runs between measurements
        for contender in row.contenders if found[row.reads.kind] else ():
            with suppress(Missing):
                runner.python(contender.peer)
    store = Store(scratch / "inputs", found, amounts(options.scale, options.workers), runner)
    contest = Contest(store, scratch / "output", options.rounds, _LOADER_SECONDS * options.scale)
    print(heading(options, store, load), end="\n\n", flush=True)
    measured = []
    for row in rows:
        if cause := lacking.get(row.reads.kind):
            results: Results = {}
            section = f"## {row.title}\n\nNot run: {tables.text(cause)}."
        else:
            results = contest.measure(row)
            section = tables.section(row, store.amounts[row.reads.amount], results)
        print(section, end="\n\n", flush=True)
        measured.append((row, results))
    print(tables.summary(measured))
    return measured


def main() -> int:
    options = parse()
    if sys.platform != "linux":
        sys.exit("The benchmark reads CPU time and memory from Linux, and runs nowhere else.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # Not the system's temporary folder, which is often memory.
        parent = options.scratch or options.peers
        parent.mkdir(parents=True, exist_ok=True)
        kept = options.scratch and nullcontext(parent / "shardprep-bench")
        with kept or tempfile.TemporaryDirectory(prefix=".scratch-", dir=parent) as scratch:
            Path(scratch).mkdir(exist_ok=True)
            measured = benchmark(options, Path(scratch))
    except OSError as error:
        sys.exit(f"The benchmark stopped: {error}. --scratch and --peers choose where it writes.")
    except KeyboardInterrupt:
        return 130
    outcomes = (outcome for _, results in measured for one, outcome in results.items() if one.is_ours)
    return int(any(isinstance(outcome, Missing) for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
