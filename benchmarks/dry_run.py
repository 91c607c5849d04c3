"""Compare what `prep run --dry-run` foretells with what the real run then takes.

    python benchmarks/dry_run.py SRC [SRC ...] [--config RECIPE]

Each figure is the estimate over the real value. Times mean something only on an idle machine, and on a
source large enough that starting processes does not count.
"""

import argparse
import tempfile
import time
from pathlib import Path

import prep
from prep.commands.dryrun.disks import disk_bytes


def compare(source: str, config: str | None, timed: bool) -> str:
    with tempfile.TemporaryDirectory() as folder:
        out, work = Path(folder, "out"), Path(folder, "work")
        foretold = prep.run(source, out, work=work, config=config, dry_run=True)
        stages = {"resize": (source, work), "dedupe": (work,), "split": (work,), "shard": (work, out)}
        figures = []
        for name, paths in stages.items():
            start = time.perf_counter()
            getattr(prep, name)(*paths, config=config)
            real = time.perf_counter() - start
            if timed:
                figures.append(f"{name} {foretold.time[name].seconds / real:.2f} of {real:.1f} s")
        for name, disk in foretold.disk.items():
            real = disk_bytes(Path(disk.path))
            figures.append(f"{name.upper()} {disk.bytes / real:.3f} of {real / 1e6:.2f} MB")
    return f"{source}: {', '.join(figures)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sources", nargs="+", metavar="SRC")
    parser.add_argument("--config", help="a recipe for `prep run`")
    parser.add_argument("--disk-only", action="store_true", help="leave out the times")
    arguments = parser.parse_args()
    for source in arguments.sources:
        print(compare(source, arguments.config, not arguments.disk_only), flush=True)
