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
    found = []
    with ExitStack() as stack:
        for source in sources:
            root = None if is_url(source) else Path(source).resolve()
            if root == workspace.root.resolve():
                raise UsageError(f"--against {source} is the workspace itself; name another dataset.")
            if root is None or not (root / MARKER).is_file():
                root = folder / fingerprint(str(root or source))
                resize(source, root, workers=workers.count, executor=workers.executor, **pixels)
            found.append(Workspace.open(root))
            stack.enter_context(found[-1].locked(shared=True))
        yield found
    for path in set(folder.glob("*")) - {reference.root for reference in found}:
        shutil.rmtree(path)
