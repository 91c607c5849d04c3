"""Files that hold several pictures, on any store, and may say which of them belong together.

A new container is a file here with a `Container` or a `Stack`, and its place in `CONTAINERS`.
"""

from collections.abc import Sequence
from importlib.util import find_spec

from prep.errors import PrepError
from prep.sources.containers.blank import Blank
from prep.sources.containers.container import Container
from prep.sources.containers.dicom import Dicom
from prep.sources.containers.own import OwnShards
from prep.sources.containers.parquet import ParquetShards
from prep.sources.containers.stack import Stack
from prep.sources.containers.tiff import TiffStacks
from prep.sources.containers.video import Videos
from prep.sources.stores.store import Entry
from prep.wording import counted, some

CONTAINERS: dict[str, Container] = {
    container.name: container
    for container in (OwnShards(), ParquetShards(), Dicom(), Videos(), TiffStacks(), Blank())
}
STACKS = {name: container for name, container in CONTAINERS.items() if isinstance(container, Stack)}


def check_installed(files: Sequence[Entry]) -> None:
    """Stop if these files need a library that is missing, and name all such extras at once."""
    lacking = [
        container
        for name, container in CONTAINERS.items()
        if any(file.container == name for file in files) and not all(map(find_spec, container.libraries))
    ]
    if lacking:
        paths = [file.path for file in files if CONTAINERS[str(file.container)] in lacking]
        kinds, extras = " and ".join(one.name for one in lacking), ",".join(one.extra for one in lacking)
        raise PrepError(
            f"Reading {counted(len(paths), f'{kinds} file')} ({some(paths)}) needs more libraries: "
            f"pip install 'shardprep[{extras}]', or leave such files out with --exclude."
        )


def file_of(path: str) -> str:
    """The path of the stack that a picture is in. Any other picture counts as a file."""
    file, _, number = path.rpartition("#")
    singles = tuple(
        suffix for one in CONTAINERS.values() if one.name not in STACKS for suffix in one.suffixes
    )
    return file if file and number.isdecimal() and not file.lower().endswith(singles) else path
