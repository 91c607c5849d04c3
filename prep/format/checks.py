"""Hold a dataset's files against its manifest. Each check raises `ShardError` naming the file."""

from collections import defaultdict
from collections.abc import Iterable

from prep.format.errors import ShardError
from prep.format.folder import listed_files
from prep.format.manifest import Shard, StoredFile
from prep.format.storage import Store


def check_sizes(store: Store, files: Iterable[StoredFile]) -> None:
    """One listing per folder, which in object storage is far quicker than asking for each file."""
    by_folder = defaultdict(list)
    for file in files:
        by_folder[file.name.rpartition("/")[0]].append(file)
    for folder, inside in by_folder.items():
        sizes = store.children(folder)
        for file in inside:
            _check_size(store, file, sizes.get(file.name.rpartition("/")[2]))


def check_content(store: Store, file: StoredFile) -> None:
    try:
        _check_size(store, file, store.size(file.name))
    except FileNotFoundError:
        _check_size(store, file, None)
    if store.checksum(file.name) != file.checksum:
        raise damaged(store, file, "does not match its checksum in the manifest")


def check_whole(store: Store, container: str, file: StoredFile) -> None:
    """Check a file's content and, if it is a list of a folder tree's files, theirs."""
    check_content(store, file)
    if container == "folder" and isinstance(file, Shard):
        for listed in listed_files(store.read(file.name)):
            check_content(store, listed)


def damaged(store: Store, file: StoredFile, how: str) -> ShardError:
    return ShardError(f"{store.path(file.name)} {how}; copy or write the dataset again.")


def _check_size(store: Store, file: StoredFile, size: int | None) -> None:
    if size is None:
        raise damaged(store, file, "is missing")
    if size != file.size:
        raise damaged(store, file, f"has {size:,} bytes where the manifest says {file.size:,}")
