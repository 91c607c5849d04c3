"""WORK and OUT as a dry run sees them: whether they could be written, without writing to them."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

from prep.commands.dryrun.summary import Disk
from prep.errors import PrepError
from prep.format import Manifest, read_manifest
from prep.format.manifest import MANIFEST
from prep.format.remote import is_url
from prep.format.storage import open_store
from prep.options.base import AnyPath
from prep.wording import byte_size
from prep.workspace import Workspace
from prep.workspace.store import foreign_names


@contextmanager
def existing_workspace(work: AnyPath) -> Iterator[Workspace | None]:
    """The workspace, held for reading, or None if a real run would make it."""
    # With a URL or a folder that holds something, `create` only opens or refuses.
    workspace = Workspace.create(work) if is_url(work) or foreign_names(open_store(work)) else None
    check_writable(work)
    with workspace.locked(shared=True) if workspace and (workspace.root / "lock").exists() else nullcontext():
        yield workspace


def check_writable(target: AnyPath) -> None:
    if not is_url(target) and not os.access(folder := _nearest_folder(target), os.W_OK | os.X_OK):
        raise PrepError(f"Cannot write {os.fspath(target)}, as {folder} is read-only; choose another folder.")


def dataset_in(out: AnyPath) -> Manifest | None:
    store = open_store(out)
    return read_manifest(store) if MANIFEST in store.children() else None


def free_bytes(target: AnyPath) -> int | None:
    return None if is_url(target) else shutil.disk_usage(_nearest_folder(target)).free


def shortages(disks: Mapping[str, Disk]) -> Iterator[str]:
    """A sentence for each file system that is too small. WORK and OUT may share one."""
    by_device: dict[int, list[Disk]] = {}
    for disk in disks.values():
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
