"""Random access to the samples of one split, in either container."""

import io
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from prep.format.checks import check_content, check_sizes, damaged
from prep.format.descriptors import OpenFiles
from prep.format.errors import ShardError, VersionError
from prep.format.index import Records
from prep.format.manifest import StoredFile, open_dataset
from prep.format.storage import LocalStore, Location, Store, open_store

LARGEST_READ = 128 << 20
"""A larger index is mapped, so that ranks share it, though to cut its file short is then a bus error."""

_MOST_KEPT_OPEN = 128


class SplitReader:
    """Reads members by byte range and checks each against its checksum.

    Opening checks the manifest, the index and the size of every shard. A reader writes nothing, takes no
    file locks, and may be shared by threads, forked or pickled; a pickle holds no index.

    It keeps to the version that it opened, or to the one whose id is `version`. An update moves that
    version's files, which a reader notices when a read fails, and it then follows them.

    Attributes:
        index: The split's records, read-only; `prep.format.index.record_type` lists their fields.
        label_ids: The class ids that the records of a multi-label dataset slice; otherwise None.
    """

    def __init__(self, root: Location, split: str, version: str | None = None) -> None:
        self.root = open_store(root).root
        self.store, self.manifest = open_dataset(root, version)
        if self.manifest.is_tree:
            raise ShardError(
                f"{self.root} is a {self.manifest.container} export, for other readers such as ImageFolder; "
                "write it with --format wds."
            )
        if split not in self.manifest.splits:
            raise ShardError(f"{self.root} has no split {split!r}; it has {', '.join(self.manifest.splits)}.")
        self.name = split
        self.split = self.manifest.splits[split]
        self._open(check=True)

    def __len__(self) -> int:
        return self.split.samples

    def key(self, sample: int) -> str:
        return str(self.index["key"][sample].decode())

    def has(self, sample: int, member: str) -> bool:
        return member in self._members and bool(self._members[member][0][sample])

    def read(self, sample: int, member: str = "image") -> bytes:
        """The bytes of a sample's `image`, `meta`, `text` or `mask`, or `ShardError`."""
        if not self.has(sample, member):
            raise ShardError(f"Sample {self.key(sample)} of {self.shard_path(sample)} has no {member}.")
        store = self.store
        try:
            data = self.read_range(*self.place(sample, member))
        except OSError as error:
            if self.has_moved_from(store):
                return self.read(sample, member)
            raise ShardError(
                f"Cannot read sample {self.key(sample)} from {self.shard_path(sample)}: {error.strerror}."
            ) from error
        if self.matches(sample, member, data):
            return data
        if self.has_moved_from(store):
            return self.read(sample, member)
        raise ShardError(
            f"Sample {self.key(sample)} in {self.shard_path(sample)} does not match its checksum: "
            "the shard is damaged, or was replaced while in use; run `prep verify`."
        )

    def has_moved_from(self, store: Store) -> bool:
        """Find where this version lies now, and say if that is not in `store`. `VersionError` if nowhere."""
        try:
            now, _ = open_dataset(self.root, self.manifest.id)
        except VersionError as error:
            raise VersionError(
                f"The dataset was replaced while in use: {error} Open the dataset again."
            ) from None
        except ShardError:  # the caller has the better account of what is wrong
            return False
        if now != self.store:
            self._use(now)
        return now != store

    def place(self, sample: int, member: str) -> tuple[int, int, int]:
        """The number of a member's shard, its offset there and its length."""
        offsets, lengths, _ = self._members[member]
        return self._shards.item(sample), offsets.item(sample), lengths.item(sample)

    def matches(self, sample: int, member: str, data: bytes) -> bool:
        return bool(xxh3_64_intdigest(data) == self._members[member][2].item(sample))

    def read_range(self, shard: int, offset: int, length: int) -> bytes:
        """Unchecked bytes of the shard with this number, or `OSError`."""
        if self._files:
            return self._files.read(shard, offset, length)
        return self.store.read_range(self.split.shards[shard].name, offset, length)

    def check_index(self) -> None:
        """Raise `ShardError` if the index has been written to. One that was renamed over is still whole."""
        for file, before in self._stamps.items():
            now = _stamp(self.store.path(file.name))
            if now is not None and before is not None and now[0] == before[0] and now != before:
                try:
                    check_content(self.store, file)
                except ShardError:
                    raise ShardError(
                        f"{self.store.path(file.name)} was changed while in use; open the dataset again."
                    ) from None
                self._stamps[file] = now

    def shard_path(self, sample: int) -> str:
        return self.store.path(self.split.shards[int(self._shards[sample])].name)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("store", "root", "manifest", "name", "split")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open(check=False)

    def _open(self, *, check: bool) -> None:
        store = self.store
        try:
            if check:
                check_sizes(store, self.split.shards)
            self._attach(check=check)
        except (ShardError, OSError):
            if not self.has_moved_from(store):
                raise
        else:
            # Asked afterwards, so that a mapped index is known to be this version's without reading it.
            if not (isinstance(store, LocalStore) and self.has_moved_from(store)):
                return
        self._open(check=check)

    def _use(self, store: Store) -> None:
        """The store is set last, so that a thread that sees it reads from its files."""
        shards = self.split.shards
        self._files: OpenFiles[int] | None = (
            OpenFiles(lambda shard: store.path(shards[shard].name), _MOST_KEPT_OPEN)
            if isinstance(store, LocalStore)
            else None
        )
        self.store = store

    def _attach(self, *, check: bool) -> None:
        self._use(self.store)
        is_local = isinstance(self.store, LocalStore)
        local = (self.split.index, self.split.labels) if is_local else ()
        self._stamps = {file: _stamp(self.store.path(file.name)) for file in local if file}
        self.index: Records = self._load(self.split.index, check=check)
        labels = self.split.labels
        self.label_ids: NDArray[np.int32] | None = self._load(labels, check=check) if labels else None
        self._shards = self.index["shard"]
        self._members = {
            member: [self.index[f"{member}_{field}"] for field in ("offset", "length", "checksum")]
            for member in self.manifest.schema.members
        }

    def _load(self, file: StoredFile, *, check: bool) -> NDArray[Any]:
        """The loader's reader puts the array into shared memory instead."""
        return load_array(self.store, file, check=check)


def load_array(store: Store, file: StoredFile, *, check: bool = True) -> NDArray[Any]:
    """An index file: read and checked or, if it is local and large, mapped."""
    check_sizes(store, [file])  # always, since a mapping that is too short is a bus error
    if isinstance(store, LocalStore) and file.size > LARGEST_READ:
        if check:
            check_content(store, file)
        return np.asarray(np.load(store.path(file.name), mmap_mode="r", allow_pickle=False))
    content = store.read_range(file.name, 0, file.size)
    if xxh3_64_hexdigest(content) != file.checksum:
        raise damaged(store, file, "does not match its checksum in the manifest")
    array = np.asarray(np.load(io.BytesIO(content), allow_pickle=False))
    array.flags.writeable = False
    return array


def _stamp(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
