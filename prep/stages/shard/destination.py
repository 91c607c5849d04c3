"""OUT while it is being written.

A run first *claims* the folder: it notes in `.unfinished/claim.json` which dataset it writes and which names
are its own, then removes the old manifest, then the old files. Each finished shard leaves a receipt beside
the claim. Publishing writes the manifest and removes the claim. So whenever a run dies, the folder either
is a whole dataset or has no manifest, and the next run knows every file that it may delete.
"""

import io
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from prep.errors import PrepError
from prep.format import Manifest, ShardError, WrittenShard, read_manifest
from prep.format.checks import check_sizes, check_whole
from prep.format.files import is_temporary
from prep.format.folder import TOP_FOLDERS, sample_files
from prep.format.manifest import INDEX_FOLDER, MANIFEST, UNFINISHED_FOLDER, Shard, is_own_name
from prep.format.storage import Store
from prep.wording import some
from prep.workspace.store import foreign_names

_CLAIM = f"{UNFINISHED_FOLDER}/claim.json"


@dataclass(frozen=True)
class Destination:
    store: Store

    def check_usable(self) -> None:
        """Refuse a folder that holds something other than a dataset, finished or not."""
        names = [name for name in foreign_names(self.store) if name != UNFINISHED_FOLDER]
        if names and self._claim() is None and self._manifest() is None:
            raise PrepError(
                f"{self.store} holds files that are not a dataset ({some(names)}); "
                "give a new or empty folder."
            )

    def holds(self, dataset_id: str, *, thorough: bool) -> Manifest | None:
        """The manifest, if this dataset is here with the right sizes and, if `thorough`, checksums."""
        manifest = self._manifest()
        if manifest is None or manifest.id != dataset_id:
            return None
        try:
            check_sizes(self.store, manifest.files())
            for file in manifest.files() if thorough else ():
                check_whole(self.store, manifest.container, file)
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
        if taken := sorted(self._names("", INDEX_FOLDER).keys() & set(names) - own):
            raise PrepError(f"{self.store.path(taken[0])} is not part of the dataset there; move it away.")

    def claim(self, dataset_id: str, names: Sequence[str]) -> None:
        """Make way for the dataset with these names. What an earlier run wrote of the same dataset stays."""
        wanted = {"id": dataset_id, "names": list(names), "cleared": True}
        if self._claim() == wanted and self._manifest() is None:
            return
        _, own = self._contents()
        self.store.write_json(_CLAIM, {"id": dataset_id, "names": sorted({*own, *names}), "cleared": False})
        self.store.remove([MANIFEST])
        self.store.sync_names()
        receipts = self._names(UNFINISHED_FOLDER).keys() - {_CLAIM}
        trees = own & set(TOP_FOLDERS)
        self.store.remove([*receipts, *(own - trees), *sample_files(self.store, trees)])
        self.store.sync_names()  # or a new receipt could vouch for an old shard of the same size
        self.store.write_json(_CLAIM, wanted)

    def record(self, dataset_id: str, written: WrittenShard) -> None:
        shard = written.shard
        with self.store.writing(_receipt(dataset_id, shard.name), "nothing") as path, path.open("wb") as file:
            np.savez(
                file, size=shard.size, checksum=shard.checksum, records=written.records, ids=written.label_ids
            )

    def finished(self, dataset_id: str, names: Sequence[str]) -> dict[str, WrittenShard]:
        """Those of the named shards that a run has finished for this dataset."""
        sizes = self._names("", INDEX_FOLDER, UNFINISHED_FOLDER)
        found = {}
        for name in names:
            if (receipt := _receipt(dataset_id, name)) in sizes:
                written = _read_receipt(self.store.read(receipt), name)
                if written and sizes.get(name) == written.shard.size:
                    found[name] = written
        return found

    def release(self) -> None:
        """Remove every trace of the writing, once the manifest is in place."""
        temporaries = [
            name for name in self._names("", INDEX_FOLDER) if is_temporary(name.rpartition("/")[2])
        ]
        self.store.remove([*temporaries, *self._names(UNFINISHED_FOLDER)])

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
            return read_manifest(self.store)
        except ShardError as error:
            cause = str(error).rpartition("; ")[0]
            raise PrepError(f"{cause}, so the folder is left alone; give a new or empty one.") from None

    def _contents(self) -> tuple[set[str], set[str]]:
        """The ids of the datasets here, whole or in part, and the names that are theirs."""
        ids, names = set(), set()
        if manifest := self._manifest():
            ids.add(manifest.id)
            names |= {file.name for file in manifest.files()}
            names |= set(TOP_FOLDERS if manifest.container == "folder" else ())
        if claim := self._claim():
            ids.add(claim["id"])
            names |= set(filter(is_own_name, claim["names"]))
        return ids, names


def _receipt(dataset_id: str, shard: str) -> str:
    return f"{UNFINISHED_FOLDER}/{dataset_id}-{shard.rpartition('/')[2]}.npz"


def _read_receipt(content: bytes, name: str) -> WrittenShard | None:
    """None if a power cut has spoilt it, as receipts are not synced."""
    try:
        with ZipFile(io.BytesIO(content)) as archive:
            # Each is read whole, so that its checksum is tested before numpy parses it.
            size, checksum, records, ids = (
                np.load(io.BytesIO(archive.read(f"{array}.npy")), allow_pickle=False)
                for array in ("size", "checksum", "records", "ids")
            )
    except (BadZipFile, EOFError, KeyError, ValueError):
        return None
    return WrittenShard(Shard(name, int(size), str(checksum), len(records)), records, ids)
