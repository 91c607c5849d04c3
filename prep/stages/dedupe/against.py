"""`--against`: the other datasets as workspaces, so that their images are compared like our own."""

import dataclasses
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from prep.errors import UsageError
from prep.format.files import fingerprint
from prep.format.remote import is_url
from prep.images import PixelSettings
from prep.options.base import AnyPath
from prep.stages.dedupe.workers import Workers
from prep.stages.resize.stage import resize
from prep.workspace import Workspace
from prep.workspace.store import MARKER


@contextmanager
def references(
    workspace: Workspace, sources: Sequence[AnyPath], workers: Workers
) -> Iterator[list[Workspace]]:
    """A workspace is used as it is. A folder or archive is resized into the cache as our images were."""
    folder = workspace.root / "cache" / "against"
    settings = workspace.resized().settings
    pixels = {field.name: settings[field.name] for field in dataclasses.fields(PixelSettings)}
    pixels = {name: tuple(value) if isinstance(value, list) else value for name, value in pixels.items()}
    found: dict[Path, Workspace] = {}
    with ExitStack() as stack:
        for source in sources:
            root = None if is_url(source) else Path(source).resolve()
            if root == workspace.root.resolve():
                raise UsageError(f"--against {source} is the workspace itself; name another dataset.")
            is_workspace = root is not None and (root / MARKER).is_file()
            if root is None or not is_workspace:
                root = folder / fingerprint(str(root or source))
            if root in found:
                continue
            if not is_workspace:
                resize(source, root, workers=workers.count, executor=workers.executor, **pixels)
            found[root] = Workspace.open(root)
            stack.enter_context(found[root].locked(shared=True))
        yield list(found.values())
    for path in set(folder.glob("*")) - set(found):
        shutil.rmtree(path)


def refuse_other_framing(workspace: Workspace, others: Sequence[Workspace]) -> None:
    """A classic hash is of the whole stored image, so it cannot see through cropping or padding."""
    for other in others:
        if _framing(other) != _framing(workspace):
            raise UsageError(
                f"--hash would miss matches in {other.root}, whose images are {_framing(other)} while those "
                f"of {workspace.root} are {_framing(workspace)}; give --against its source folder instead, "
                "resize both with the same --fit and --background, or leave out --hash."
            )


def _framing(workspace: Workspace) -> str:
    settings = workspace.resized().settings
    if settings["fit"] == "pad":
        return f"padded with #{bytes(settings['background']).hex()}"
    return "cropped" if settings["fit"] == "crop" else "whole"
