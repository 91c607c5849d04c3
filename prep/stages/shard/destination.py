"""OUT while it is being written. Whenever a run dies, the last whole dataset is still there.

A run *claims* a folder by noting in `.unfinished/claim.json` which dataset it writes and which names are its
own, so that the next run knows every file that it may delete. Each finished shard leaves a receipt beside the
claim, and the manifest comes last.

If OUT holds a dataset already, all that happens in `.unfinished/next`, less the shards that the two share.
Only when that is whole is the old dataset set aside as the kept version. Then its files go, the manifest
first, and the new ones are linked into their place, the manifest last. In between,
`prep.format.manifest.open_dataset` reads `next`, and any later run finishes the move.
"""

import json
import posixpath
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prep.errors import PrepError
from prep.exports import tree_folders
from prep.format import Manifest, ShardError
from prep.format.checks import check_sizes, check_whole
from prep.format.files import is_temporary
from prep.format.manifest import (
    FOLDERS,
    INDEX_FOLDER,
    KEPT_FOLDER,
    MANIFEST,
    NEXT_FOLDER,
    UNFINISHED_FOLDER,
    is_own_name,
    manifest_in,
    version_in,
    write_manifest,
)
from prep.format.storage import LocalStore, Store
from prep.format.tree import listed_files, may_be_a_strangers, read_list, sample_files
from prep.format.versions import drop_kept_version, keep_version
from prep.format.writer import WrittenShard
from prep.locks import passing_lock
from prep.stages.shard import receipts
from prep.wording import counted, some
from prep.workspace.marker import foreign_names

_CLAIM = f"{UNFINISHED_FOLDER}/claim.json"
_LOCK = f"{UNFINISHED_FOLDER}/lock"
_LEFT_ALONE = "so the folder is left alone; give a new or empty one, or empty it to have it written again."


@dataclass(frozen=True)
class Destination:
    store: Store

    def check_usable(self) -> None:
        """Refuse a folder that holds something other than a dataset, finished or not."""
        names = [name for name in foreign_names(self.store) if name not in (UNFINISHED_FOLDER, KEPT_FOLDER)]
        if names and self._claim() is None and self._manifest() is None:
            if INDEX_FOLDER in names:
                raise PrepError(f"{self.store.path(MANIFEST)} is missing, {_LEFT_ALONE}")
            raise PrepError(
                f"{self.store} holds files that are not a dataset ({some(names)}); "
                "give a new or empty folder."
            )

    def is_unfinished(self) -> bool:
        return UNFINISHED_FOLDER in self.store.children()

    @contextmanager
    def locked(self, *, shared: bool) -> Iterator[None]:
        """Keep other writers out. Object storage has no locks, so there a writer watches its claim."""
        is_local = isinstance(self.store, LocalStore)
        lock = Path(self.store.path(_LOCK))
        try:
            with passing_lock(lock, shared=shared, busy=self._taken()) if is_local else nullcontext():
                yield
        finally:
            if is_local:
                with suppress(OSError):  # it still holds unfinished work
                    lock.parent.rmdir()

    def place_to_write(self) -> "Destination":
        """Beside the dataset that is here, if there is one."""
        return self._next() if self._manifest() else self

    def dataset(self, folder: str = "") -> tuple[Store, Manifest] | None:
        """The whole one here, or in `NEXT_FOLDER`."""
        return version_in(self.store, folder) if Destination(self.store.below(folder))._manifest() else None

    def holds(self, dataset_id: str, folder: str = "", *, thorough: bool) -> Manifest | None:
        """The manifest, if this is the `dataset`, with the right sizes and, if `thorough`, checksums."""
        if (found := self.dataset(folder)) is None or found[1].id != dataset_id:
            return None
        store, manifest = found
        try:
            check_sizes(store, manifest.files())
            for file in manifest.files() if thorough else ():
                check_whole(store, file)
        except ShardError:
            return None
        return manifest

    def check_replaceable(self, names: Sequence[str], may_replace: Callable[[str], bool]) -> None:
        """Refuse to replace a dataset whose id `may_replace` denies, or to write over a stranger's file."""
        ids, own = self._contents()
        if not all(map(may_replace, ids)):
            raise PrepError(
                f"{self.store} holds a different dataset, which this workspace did not write and whose "
                "splits may differ; choose another folder, or replace it with --overwrite."
            )
        if taken := sorted(self._top_names().keys() & set(names) - own):
            raise PrepError(f"{self.store.path(taken[0])} is not part of the dataset there; move it away.")

    def check_no_strangers(self, planned: Mapping[str, Sequence[str]]) -> None:
        """Refuse to replace a tree among whose samples somebody has put files, which would go with them.

        The `planned` stems of each split stand in for a list that is damaged.
        """
        if (manifest := self._manifest()) is None:
            return
        found = set(filter(may_be_a_strangers, sample_files(self.store, tree_folders(manifest))))
        for name, split in manifest.splits.items() if found else ():
            stems = {f"{name}/{stem}" for stem in planned.get(name, ())}
            for shard in split.shards:
                try:
                    found -= {file.name for file in listed_files(read_list(self.store, shard))}
                except (ShardError, FileNotFoundError):
                    found = {
                        one for one in found if posixpath.splitext(one)[0].partition("/")[2] not in stems
                    }
        if found:
            raise PrepError(
                f"{self.store} has {counted(len(found), 'file')} among its samples that the dataset does not "
                f"list ({some(sorted(found))}); move such files away, as an update would remove them."
            )

    def claim(self, dataset_id: str, names: Sequence[str], spared: Collection[str] = ()) -> bool:
        """Make way for the dataset with these names. False if a run has begun it already: its work stays."""
        wanted = {"id": dataset_id, "names": list(names), "cleared": True}
        if self._claim() == wanted and self._manifest() is None:
            return False
        _, own = self._contents()
        self.store.write_json(_CLAIM, {"id": dataset_id, "names": sorted({*own, *names}), "cleared": False})
        self._clear(own - set(spared))
        self.store.write_json(_CLAIM, wanted)
        return True

    def check_claim(self, dataset_id: str) -> None:
        if not self._is_claimed_for(dataset_id):
            raise PrepError(self._taken())

    def abandon(self, dataset_id: str) -> None:
        """Remove the dataset that a refused run has begun."""
        if self._is_claimed_for(dataset_id):
            self._clear(self._contents()[1])
            self.release()

    def record(self, dataset_id: str, written: WrittenShard) -> None:
        self.check_claim(dataset_id)
        with self.store.writing(receipts.receipt_name(dataset_id, written.shard.name), "nothing") as path:
            receipts.write_receipt(path, written)

    def receipt(self, dataset_id: str, name: str) -> WrittenShard | None:
        try:
            return receipts.read_receipt(self.store.read(receipts.receipt_name(dataset_id, name)))
        except FileNotFoundError:
            return None

    def finished(self, dataset_id: str, names: Sequence[str], out: "Destination") -> Iterator[WrittenShard]:
        """Those of the named shards that a run has finished for this dataset, here or shared in `out`."""
        sizes = self._top_names() | self._names(UNFINISHED_FOLDER)
        shared = sizes if out == self else out._top_names()
        for name in names:
            if receipts.receipt_name(dataset_id, name) in sizes:
                written = self.receipt(dataset_id, name)
                if written and (shared if written.is_shared else sizes).get(name) == written.shard.size:
                    yield written

    def take_next(self, may_keep: Callable[[str], bool] = lambda _: True) -> None:
        """Put the finished update in the place of the old dataset, which is kept if its id `may_keep`."""
        if (found := self.dataset(NEXT_FOLDER)) is None:
            raise PrepError(self._taken())
        (update, manifest), old = found, self._manifest()
        shared = update.elsewhere.keys()
        if old and old.id != manifest.id:  # or else it is only mended
            if may_keep(old.id) and not old.is_tree:  # which no loader can have open
                keep_version(self.store, old, shared)
            else:
                drop_kept_version(self.store)
        names = [file.name for file in manifest.files()]
        folders = tree_folders(manifest)
        self.claim(manifest.id, [*names, *folders], spared=shared)
        moving = [*names, *sample_files(update, folders)]
        self.store.copy({f"{NEXT_FOLDER}/{name}": name for name in moving if name not in shared})
        check_sizes(self.store, manifest.files())
        self.check_claim(manifest.id)
        write_manifest(self.store, manifest)

    def finish_update(self) -> None:
        """Complete the move of a run that died after it had begun to remove the old dataset."""
        if self._manifest() is None and self._next()._manifest():
            self.take_next()
            self.release()

    def release(self) -> None:
        """Remove every trace of the writing but the lock."""
        self.store.remove([f"{NEXT_FOLDER}/{MANIFEST}"])  # first, as it vouches for the rest
        self.store.remove_folder(NEXT_FOLDER)
        temporaries = [name for name in self._top_names() if is_temporary(name.rpartition("/")[2])]
        self.store.remove([*temporaries, *self._names(UNFINISHED_FOLDER).keys() - {_LOCK, NEXT_FOLDER}])

    def _next(self) -> "Destination":
        return Destination(self.store.below(NEXT_FOLDER))

    def _taken(self) -> str:
        return f"Another prep command is writing to {self.store}; wait for it to end, then run this again."

    def _is_claimed_for(self, dataset_id: str) -> bool:
        return (self._claim() or {}).get("id") == dataset_id

    def _clear(self, own: set[str]) -> None:
        self.store.remove([MANIFEST])
        self.store.sync_names()
        old_receipts = [name for name in self._names(UNFINISHED_FOLDER) if name.endswith(receipts.SUFFIX)]
        trees = {name for name, size in self._names("").items() if size is None and name in own}
        self.store.remove([*old_receipts, *(own - trees), *sample_files(self.store, trees)])
        self.store.sync_names()  # or a new receipt could vouch for an old shard of the same size

    def _top_names(self) -> dict[str, int | None]:
        """Of the places where a manifest may list files."""
        top = self._names("")
        return top | self._names(*(folder for folder in FOLDERS if top.get(folder, 0) is None))

    def _names(self, *folders: str) -> dict[str, int | None]:
        return {
            f"{folder}/{name}".removeprefix("/"): size
            for folder in folders
            for name, size in self.store.children(folder).items()
        }

    def _claim(self) -> dict[str, Any] | None:
        try:
            claim: dict[str, Any] = json.loads(self.store.read(_CLAIM))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        return claim

    def _manifest(self) -> Manifest | None:
        if MANIFEST not in self.store.children():
            return None
        try:
            return manifest_in(self.store)
        except ShardError as error:
            cause = str(error).rpartition("; ")[0]
            raise PrepError(f"{cause}, {_LEFT_ALONE}") from None

    def _contents(self) -> tuple[set[str], set[str]]:
        """The ids of the datasets here, whole or in part, and the names that are theirs."""
        ids, names = set(), set()
        if manifest := self._manifest():
            ids.add(manifest.id)
            names |= {file.name for file in manifest.files()}
            names |= set(tree_folders(manifest))
        if claim := self._claim():
            ids.add(claim["id"])
            names |= set(filter(is_own_name, claim["names"]))
        return ids, names
