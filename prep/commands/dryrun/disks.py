"""The disks of a dry run: WORK and OUT, which it only looks at, and the copy of WORK that it writes to."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from prep.commands.dryrun.summary import Disk
from prep.errors import NO_ROOM, PrepError
from prep.format.remote import is_url
from prep.format.storage import open_store
from prep.options.base import AnyPath
from prep.wording import byte_size
from prep.workspace import Workspace
from prep.workspace.marker import foreign_names

_BLOCK = 4096
# A stage replaces these large files and never writes into one, so a link to one cannot harm it.
_LINKED = ("tables/*", "parts/*.tar", "parts/*.parquet", "cache/spool/*")
_COPIED = ("*.json", "*.unfinished", "parts/*.damaged", "cache/surveys.txt")


@contextmanager
def copy_of(work: AnyPath) -> Iterator[Workspace]:
    """A temporary workspace that knows what `work` does. It has a folder to itself."""
    if is_url(work) or foreign_names(open_store(work)):
        Workspace.create(work)  # which here only opens or refuses
    check_writable(work)
    real = Path(work).absolute()
    with (
        Workspace(real).locked(shared=True) if (real / "lock").exists() else nullcontext(),
        tempfile.TemporaryDirectory(prefix="prep-dry-run-") as folder,
    ):
        root = Path(folder, "work")
        try:
            copy = Workspace.create(root)
            for pattern in (*_LINKED, *_COPIED):
                for path in real.glob(pattern):
                    target = copy.folder(*path.parent.relative_to(real).parts) / path.name
                    (os.symlink if pattern in _LINKED else shutil.copyfile)(path, target)
            yield copy
        except PrepError as error:
            error.args = (str(error).replace(str(root), str(real)),)
            raise
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
            raise PrepError(
                f"There is no room in {tempfile.gettempdir()} for a dry run's temporary files, such as an "
                f"unpacked tar ({error.strerror}); set TMPDIR to a folder on a larger disk."
            ) from None


def check_writable(target: AnyPath) -> None:
    if not is_url(target) and not os.access(folder := _nearest_folder(target), os.W_OK | os.X_OK):
        raise PrepError(f"Cannot write {os.fspath(target)}, as {folder} is read-only; choose another folder.")


def disk_bytes(folder: Path) -> int:
    """The size of the files below a folder, each in whole blocks."""
    sizes = (path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return sum(-(-size // _BLOCK) * _BLOCK for size in sizes)


def free_bytes(target: AnyPath) -> int | None:
    return None if is_url(target) else shutil.disk_usage(_nearest_folder(target)).free


def shortages(disks: Iterable[Disk]) -> Iterator[str]:
    """A sentence for each file system that is too small. WORK and OUT may share one."""
    by_device: dict[int, list[Disk]] = {}
    for disk in disks:
        if disk.free is not None:
            by_device.setdefault(_nearest_folder(disk.path).stat().st_dev, []).append(disk)
    for sharing in by_device.values():
        # An unpacked tar is gone before OUT is begun.
        needed = max(sharing[0].bytes + sharing[0].temporary, sum(d.bytes for d in sharing))
        if needed > (free := sharing[0].free or 0):
            yield (
                f"{' and '.join(disk.path for disk in sharing)} will not fit: that takes about "
                f"{byte_size(needed)}, and {byte_size(free)} is free; free some space, use another disk, or "
                "lower --size or --quality."
            )


def _nearest_folder(target: AnyPath) -> Path:
    path = Path(target).absolute()
    return next(folder for folder in (path, *path.parents) if folder.exists())
