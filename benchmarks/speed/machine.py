"""The hardware and the software that the figures belong to."""

import os
import platform
import re
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from benchmarks.speed.process import ROOT
from prep import kernel
from prep.executors import usable_cpus

_LIBRARIES = ("torch", "torchvision", "pillow", "pillow-simd", "simplejpeg", "imagehash", "scikit-learn")


def hardware(scratch: Path) -> str:
    cpus = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", cpus, re.MULTILINE)
    features = [name for name in ("avx2", "avx512f", "asimd", "hypervisor") if name in cpus.split()]
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    file_system = _output("findmnt", "--noheadings", "--output", "FSTYPE", "--target", str(scratch))
    return (
        f"{usable_cpus()} cores of {model[1] if model else platform.machine()} ({', '.join(features)}), "
        f"{memory:.0f} GiB, {file_system or 'unknown file system'}, Linux {platform.release()}"
    )


def software() -> str:
    versions = [f"Python {platform.python_version()}"]
    for name in ("shardprep", *_LIBRARIES):
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{name} {metadata.version(name)}")
    if kernel.MISSING:
        versions.append(f"the Python reference in place of the pixel kernel, as {kernel.MISSING}")
    commit = _output("git", "describe", "--always", "--dirty")
    return ", ".join(versions) + (f"; commit {commit}" if commit else "")


def _output(*command: str) -> str:
    """Empty if the tool is absent or fails."""
    try:
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""
