"""Install each peer in a virtual environment of its own, so that its pins never touch the project's."""

import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from benchmarks.speed.process import Missing, last_words


@dataclass(frozen=True)
class Peer:
    name: str
    requirements: tuple[str, ...]
    borrows_torch: bool = False
    """It sees the project's packages behind its own, which saves gigabytes and gives all the same torch."""
    libraries: tuple[tuple[str, str], ...] = ()
    """What it is built on: the name that pkg-config knows, and the Debian package."""


PYVIPS = Peer("pyvips", ("pyvips==3.2.0", "pyvips-binary==8.18.7"))
IMG2DATASET = Peer("img2dataset", ("img2dataset==1.47.0",))
WEBDATASET = Peer("webdataset", ("webdataset==1.0.2",), borrows_torch=True)
LITDATA = Peer("litdata", ("litdata==0.2.76",), borrows_torch=True)
DALI = Peer("dali", ("nvidia-dali-cuda130==2.4.0",), borrows_torch=True)
FFCV = Peer(
    "ffcv",
    ("ffcv==1.0.2",),
    borrows_torch=True,
    libraries=(("libturbojpeg", "libturbojpeg0-dev"), ("opencv4", "libopencv-dev")),
)
TIMM = Peer("timm", ("timm==1.0.32",), borrows_torch=True)
TURBOLOADER = Peer("turboloader", ("turboloader==2.39.0",), borrows_torch=True)
SPDL = Peer("spdl", ("spdl==0.8.0",), borrows_torch=True, libraries=(("libavdevice", "libavdevice-dev"),))


def interpreter(peer: Peer, folder: Path, *, install: bool) -> Path:
    """The Python of the peer's environment in `folder`, installed first if need be. Raises `Missing`."""
    home, log = folder / peer.name, folder / f"{peer.name}.log"
    python, receipt = home / "bin" / "python", home / "installed"
    lent = sysconfig.get_path("purelib")
    wanted = "\n".join([*peer.requirements, sys.version, lent])
    if receipt.exists() and receipt.read_text() == wanted:
        return python
    if not install:
        raise Missing("not installed: leave out --no-install")
    if lacking := lacking_packages(peer):
        raise Missing(f"it needs Debian's packages: apt-get install {' '.join(lacking)}")

    print(f"Installing {' '.join(peer.requirements)} in {home}", file=sys.stderr, flush=True)
    folder.mkdir(parents=True, exist_ok=True)
    log.write_bytes(b"")
    _step([sys.executable, "-m", "venv", "--clear", home], log)
    if peer.borrows_torch:
        site = Path(sysconfig.get_path("purelib", "venv", vars={"base": str(home)}))
        (site / "borrowed.pth").write_text(lent + "\n")
    _step([python, "-m", "pip", "install", "--disable-pip-version-check", *peer.requirements], log)
    receipt.write_text(wanted)
    return python


def lacking_packages(peer: Peer) -> list[str]:
    if not peer.libraries:
        return []
    tools = [tool for tool in ("g++", "pkg-config") if not shutil.which(tool)]
    return tools + [
        package
        for library, package in peer.libraries
        if "pkg-config" in tools or subprocess.run(["pkg-config", "--exists", library]).returncode
    ]


def _step(command: list[str | Path], log: Path) -> None:
    with log.open("ab") as output:
        if subprocess.run(command, stdout=output, stderr=output, stdin=subprocess.DEVNULL).returncode:
            raise Missing(f"could not be installed: {last_words(log)}; see {log}")
