"""`prep dedupe`. The datasets of `--against` become workspaces, so that they are compared like our own."""

import dataclasses
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from prep.commands.public import remembering
from prep.errors import PrepError, UsageError
from prep.executors.tasks import TaskSummary
from prep.format.files import fingerprint
from prep.format.remote import is_url
from prep.images import PixelSettings
from prep.locks import file_lock
from prep.options.base import AnyPath, takes
from prep.options.dedupe import DedupeOptions
from prep.options.resize import ResizeOptions
from prep.stages.dedupe.stage import Reference, run_dedupe
from prep.stages.dedupe.summary import DedupeSummary
from prep.stages.dedupe.verdicts.overrides import corrections_in
from prep.stages.resize.changes import correct_stored
from prep.stages.resize.loss import MOST_LOST
from prep.stages.resize.stage import run_resize
from prep.text import without_secrets
from prep.wording import counted
from prep.workspace import Workspace
from prep.workspace.history import sources
from prep.workspace.marker import MARKER
from prep.workspace.remembered import recall
from prep.workspace.schema import KEPT


@remembering
@takes(DedupeOptions)
def dedupe(options: DedupeOptions) -> DedupeSummary | TaskSummary:
    """Find the copies and variants in the workspace `work`, as `prep dedupe` does."""
    return dedupe_against(options)


def dedupe_against(options: DedupeOptions) -> DedupeSummary | TaskSummary:
    workspace = Workspace.open(options.work)
    with workspace.locked(shared=options.task is not None), ExitStack() as stack:
        with file_lock(workspace.root / "plan.lock"):  # the first task does this for all
            references = stack.enter_context(_references(workspace, options))
            correct_stored(workspace, corrections_in(workspace, options))
        return run_dedupe(workspace, options, references)


@contextmanager
def _references(workspace: Workspace, options: DedupeOptions) -> Iterator[dict[str, Reference]]:
    """The other datasets, by a digest of where they are.

    A workspace is used as it is. A folder or archive is resized into the cache as our images were.
    """
    folder = workspace.root / "cache" / "against"
    found: dict[str, Reference] = {}
    with ExitStack() as stack:
        for source in options.against:
            root = None if is_url(source) else Path(source).resolve()
            if root == workspace.root.resolve():
                raise UsageError(f"--against {source} is the workspace itself; name another dataset.")
            name = fingerprint(str(root or without_secrets(os.fspath(source))))
            if name in found:
                continue
            if root is None or not (root / MARKER).is_file():
                _resize(source, root := folder / name, _reading(workspace, options), options.task is not None)
            other = Workspace.open(root)
            stack.enter_context(other.locked(shared=True))
            statuses = other.table(other.resized(), ["status"])["status"]
            found[name] = Reference(source, other, pc.sum(pc.equal(statuses, KEPT)).as_py())
        if not options.allow_loss:
            _refuse_shrunken(workspace, found)
        yield found
    for path in folder.glob("*"):
        if path.name not in found and options.task is None:
            shutil.rmtree(path)


def _reading(workspace: Workspace, options: DedupeOptions) -> dict[str, Any]:
    """The options of resize that store another dataset's images as the workspace's are."""
    settings, asked = workspace.resized().settings, recall(workspace, "resize")
    pixels = {field.name: settings[field.name] for field in dataclasses.fields(PixelSettings)}
    pixels = {name: tuple(value) if isinstance(value, list) else value for name, value in pixels.items()}
    if not (asked and "background" in asked.options):
        del pixels["background"]
    # Variants match in any contrast, while a window that was chosen for other data might clip these.
    if settings.get("window_chosen") and options.tie == "variants":
        del pixels["window"]
    return pixels | {"encoding": options.encoding, "workers": options.workers, "executor": options.executor}


def _resize(source: AnyPath, root: Path, reading: Mapping[str, Any], is_task: bool) -> None:
    """Tasks share what the first of them has read. The run that commits reads the source again."""
    mark, how = root / "cache" / "read-for-tasks", fingerprint({**reading, "workers": None, "executor": None})
    if is_task and mark.exists() and mark.read_text() == how:
        return
    mark.unlink(missing_ok=True)
    if root.exists() and not _is_sound(root):
        shutil.rmtree(root)
    run_resize(ResizeOptions(source, root, **reading), purpose="match")
    if is_task:
        mark.parent.mkdir(exist_ok=True)
        mark.write_text(how)


def _is_sound(root: Path) -> bool:
    """Whether a workspace in the cache is undamaged. One that was interrupted is, and carries on."""
    with suppress(PrepError):
        sources(cached := Workspace.open(root))  # which reads its history
        return cached.last("resize") is None or cached.is_whole("resize")
    return False


def _refuse_shrunken(workspace: Workspace, found: Mapping[str, Reference]) -> None:
    """A benchmark on a disk that is half mounted would let its other images into train."""
    last = workspace.last("dedupe")
    for name, before in last.details.get("against", {}).items() if last else ():
        if name in found and found[name].images < (1 - MOST_LOST) * before:
            raise PrepError(
                f"--against {found[name].source} has {counted(found[name].images, 'image')} where it had "
                f"{before:,}, so matches of the rest would come back; check that it is whole, or give "
                "--allow-loss.",
                add=["--allow-loss"],
            )
