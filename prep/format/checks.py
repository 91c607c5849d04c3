"""Hold a dataset's files against its manifest. Each check raises `ShardError` naming the file."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from xxhash import xxh3_64

from prep.format.errors import ShardError
from prep.format.manifest import StoredFile
from prep.format.storage import CONCURRENT_REQUESTS, Store
from prep.format.tree import listed_files

_CHUNK = 1 << 20


def check_sizes(store: Store, files: Iterable[StoredFile]) -> None:
    """One listing per folder, which in object storage is far quicker than asking for each file.

    A file that the listing lacks is asked for, since a server may serve what it does not list.
    """
    by_folder = defaultdict(list)
    for file in files:
        by_folder[file.name.rpartition("/")[0]].append(file)
    unlisted = []
    for folder, inside in by_folder.items():
        try:
            sizes = store.children(folder)
        except PermissionError:
            sizes = {}
        for file in inside:
            if (size := sizes.get(file.name.rpartition("/")[2])) is None:
                unlisted.append(file)
            else:
                _check_size(store, file, size)
    if unlisted:
        with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
            list(pool.map(partial(_ask_size, store), unlisted))


def check_content(store: Store, file: StoredFile) -> None:
    checked_ranges(store, file, [])


def checked_ranges(store: Store, file: StoredFile, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
    """Check a file's content, and pick out the bytes at each offset and length in the same reading."""
    _ask_size(store, file)
    state = xxh3_64()
    found = [b""] * len(ranges)
    waiting = sorted(range(len(ranges)), key=ranges.__getitem__, reverse=True)
    with store.open(file.name) as stream:
        start = 0
        while chunk := stream.read(_CHUNK):
            while waiting and ranges[waiting[-1]][0] < start + len(chunk):
                offset, length = ranges[number := waiting.pop()]
                if (lacking := offset + length - start - len(chunk)) > 0:
                    chunk += stream.read(lacking)
                found[number] = chunk[offset - start : offset - start + length]
            state.update(chunk)
            start += len(chunk)
    if state.hexdigest() != file.checksum:
        raise damaged(store, file, "does not match its checksum in the manifest")
    return found


def check_whole(store: Store, file: StoredFile) -> None:
    """Check a file's content and, if it is a list of a tree's files, theirs."""
    check_content(store, file)
    if file.is_list:
        for listed in listed_files(store.read(file.name)):
            check_content(store, listed)


def damaged(store: Store, file: StoredFile, how: str) -> ShardError:
    return ShardError(f"{store.path(file.name)} {how}; copy or write the dataset again.")


def _ask_size(store: Store, file: StoredFile) -> None:
    try:
        _check_size(store, file, store.size(file.name))
    except FileNotFoundError:
        raise damaged(store, file, "is missing") from None
    except OSError as error:
        raise ShardError(
            f"Cannot read {store.path(file.name)} ({error.strerror}); mend that and try again."
        ) from error


def _check_size(store: Store, file: StoredFile, size: int) -> None:
    if size != file.size:
        raise damaged(store, file, f"has {size:,} bytes where the manifest says {file.size:,}")
