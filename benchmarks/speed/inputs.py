"""What the contenders read, and how each input is made from the photos or from another.

An input is kept with a digest of all that went into it: the photos, the amount, the code that makes it and,
if `prep` had a part, the source of `prep`. It is made again when that changes, so a kept one is never stale.
"""

import hashlib
import json
import os
import shutil
import sys
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.speed import install
from benchmarks.speed.contenders import BATCH, Job
from benchmarks.speed.disk import files_in
from benchmarks.speed.photos import LARGE, ORDINARY, Photo, repeat
from benchmarks.speed.process import ROOT, Missing
from benchmarks.speed.quality import bare
from benchmarks.speed.runner import Runner

_MAKERS = ("inputs.py", "photos.py", "quality.py", "contenders/*.py")


def amounts(scale: float, workers: int) -> dict[str, int]:
    """The images in each kind of work. What all contenders spread over the workers grows with them."""
    return {
        "large": max(2, round(400 * scale)) * workers,
        "ordinary": max(2, round(5000 * scale)) * workers,
        "shard": max(2, round(50_000 * scale)),
        "load": max(2, round(32 * scale)) * workers * BATCH,
        "quality": min(20, max(2, round(20 * scale))),
    }


@dataclass(frozen=True)
class Input:
    name: str
    amount: str
    source: "Input | str"
    """Another input, or a kind of photo."""
    make: "Callable[[Store, Input, Path], object]"
    by_prep: bool = False
    by_content: bool = False
    """What is made from it is kept if its bytes come out the same, as they do after most edits to `prep`."""
    peer: install.Peer | None = None

    @property
    def kind(self) -> str:
        return self.source if isinstance(self.source, str) else self.source.kind


@dataclass(frozen=True)
class Store:
    folder: Path
    photos: Mapping[str, list[Photo]]
    amounts: Mapping[str, int]
    runner: Runner
    versions: dict[Input, str | Missing] = field(default_factory=dict)

    def path(self, item: Input) -> Path:
        """Where the input is, made first if need be. Raises `Missing`."""
        self._version(item)
        return self.folder / item.name

    def job(self, item: Input, target: Path) -> Job:
        return Job(self.path(item), target, self.amounts[item.amount], self.runner.workers)

    def _version(self, item: Input) -> str:
        if item not in self.versions:
            try:
                self.versions[item] = self._refresh(item)
            except Missing as missing:
                self.versions[item] = missing
        if isinstance(outcome := self.versions[item], Missing):
            raise outcome
        return outcome

    def _refresh(self, item: Input) -> str:
        folder, receipt, recipe = (
            self.folder / item.name,
            self.folder / f"{item.name}.txt",
            self._recipe(item),
        )
        if folder.exists() and receipt.exists() and receipt.read_text().startswith(f"{recipe} "):
            return receipt.read_text().split()[1]
        print(f"Preparing {item.name}", file=sys.stderr, flush=True)
        receipt.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        self.folder.mkdir(parents=True, exist_ok=True)
        item.make(self, item, folder)
        version = _digest(files_in(folder)) if item.by_content else recipe
        receipt.write_text(f"{recipe} {version}")
        return version

    def _recipe(self, item: Input) -> str:
        if isinstance(item.source, Input):
            source: object = self._version(item.source)
        else:
            stats = {photo.path: photo.path.stat() for photo in self.photos[item.source]}
            source = [(path, stat.st_size, stat.st_mtime_ns) for path, stat in stats.items()]
        code = [path for pattern in _MAKERS for path in Path(__file__).parent.glob(pattern)]
        code += (ROOT / "prep").rglob("*.py") if item.by_prep else []
        parts = source, self.amounts[item.amount], self.runner.workers, item.peer, _digest(code)
        return hashlib.sha1(ascii(parts).encode()).hexdigest()


def _digest(paths: Iterable[Path]) -> str:
    digest = hashlib.sha1()
    for path in sorted(paths):
        digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()


def clone(workspace: Path, target: Path) -> Path:
    """A workspace to spend, since `prep shard` records what it wrote. The parts are only linked."""

    def copy(source: str, copied: str) -> None:
        (os.link if source.endswith(".tar") else shutil.copy2)(source, copied)

    return shutil.copytree(workspace, target, copy_function=copy)


def stored_images(out: Path) -> Iterator[tuple[str, bytes]]:
    """The source path and the image of each sample in a folder of our tars."""
    for shard in sorted(out.glob("*.tar")):
        samples: dict[str, dict[str, bytes]] = {}
        with tarfile.open(shard) as tar:
            for member in tar:
                key, extension = member.name.split(".", 1)
                samples.setdefault(key, {})[extension] = tar.extractfile(member).read()
        for sample in samples.values():
            yield json.loads(sample["json"])["path"], sample.get("jpg") or sample["png"]


def resize_and_shard(runner: Runner, log: str, source: Path, out: Path, *options: str) -> None:
    work = out.with_suffix(".work")
    shutil.rmtree(work, ignore_errors=True)
    runner.prep(log, "resize", source, work, *options)
    runner.prep(log, "shard", work, out)
    shutil.rmtree(work)


def _repeated(store: Store, item: Input, folder: Path) -> None:
    if isinstance(item.source, Input):
        paths = store.job(item.source, folder).files()
    else:
        paths = [photo.path for photo in store.photos[item.source]]
    repeat(paths, store.amounts[item.amount], folder)


def _bared(store: Store, item: Input, folder: Path) -> None:
    (folder / "0").mkdir(parents=True)
    for number, photo in enumerate(store.photos[item.kind][: store.amounts[item.amount]]):
        (folder / "0" / f"{number}.jpg").write_bytes(bare(photo.path.read_bytes()))


def _prepared(store: Store, item: Input, folder: Path) -> None:
    resize_and_shard(store.runner, f"input {item.name}", store.path(item.source), folder)


def _extracted(store: Store, item: Input, folder: Path) -> None:
    for name, image in stored_images(store.path(item.source)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(image)


def _packed(store: Store, item: Input, folder: Path) -> None:
    store.runner.prep(f"input {item.name}", "resize", store.path(item.source), folder, "--size", 0)


def _sharded(store: Store, item: Input, folder: Path) -> None:
    work = folder.with_suffix(".work")
    shutil.rmtree(work, ignore_errors=True)
    store.runner.prep(f"input {item.name}", "shard", clone(store.path(item.source), work), folder)
    shutil.rmtree(work)


def _converted(function: str, store: Store, item: Input, folder: Path) -> None:
    store.runner.call(f"input {item.name}", function, item.peer, store.job(item.source, folder))


def _format_of(peer: install.Peer, name: str, function: str) -> Input:
    return Input(name, "load", RESIZED, partial(_converted, function), peer=peer)


LARGE_FILES = Input("large-files", "large", LARGE, _repeated)
BARE_FILES = Input("bare-files", "quality", LARGE, _bared)
ORDINARY_FILES = Input("ordinary-files", "ordinary", ORDINARY, _repeated)

ORIGINALS = Input("originals", "load", ORDINARY, _repeated)
SHARDS = Input("shards", "load", ORIGINALS, _prepared, by_prep=True)
RESIZED = Input("resized", "load", SHARDS, _extracted, by_content=True)
WEBDATASET = _format_of(install.WEBDATASET, "webdataset", "webdataset.shard_in_pool")
LITDATA = _format_of(install.LITDATA, "litdata", "litdata.write")
FFCV_JPEG = _format_of(install.FFCV, "ffcv-jpeg", "ffcv.write_jpeg")
FFCV_RAW = _format_of(install.FFCV, "ffcv-raw", "ffcv.write_raw")
ONE_TAR = _format_of(install.TURBOLOADER, "one-tar", "turboloader.write")

MANY_FILES = Input("many-files", "shard", RESIZED, _repeated)
MANY_PARTS = Input("many-parts", "shard", MANY_FILES, _packed, by_prep=True)
MANY_TARS = Input("many-tars", "shard", MANY_PARTS, _sharded, by_prep=True)
