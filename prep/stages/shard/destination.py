"""OUT while it is being written.

A run first *claims* the folder: it notes in `.unfinished/claim.json` which dataset it writes and which files
are its own, then removes the old manifest, then the old files. Each finished shard leaves a receipt beside
the claim. Publishing writes the manifest and removes the claim. So whenever a run dies, the folder either
is a whole dataset or has no manifest, and the next run knows every file that it may delete.
"""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from prep.errors import PrepError
from prep.format import Manifest, ShardError, WrittenShard, read_manifest
from prep.format.files import remove_temporaries, replacing, write_json
from prep.format.index import check_content, check_size
from prep.format.manifest import INDEX_FOLDER, MANIFEST, UNFINISHED_FOLDER, Shard, is_own_name
from prep.wording import some
from prep.workspace.store import foreign_names


@dataclass(frozen=True)
class Destination:
    root: Path

    def check_usable(self) -> None:
        """Refuse a folder that holds something other than a dataset, finished or not."""
        names = [name for name in foreign_names(self.root) if name != UNFINISHED_FOLDER]
        if names and self._claim() is None and self._manifest() is None:
            raise PrepError(
                f"{self.root} holds files that are not a dataset ({some(names)}); give a new or empty folder."
            )

    def holds(self, dataset_id: str, *, thorough: bool) -> Manifest | None:
        """The manifest, if this dataset is here with the right sizes and, if `thorough`, checksums."""
        manifest = self._manifest()
        if manifest is None or manifest.id != dataset_id:
            return None
        try:
            for file in manifest.files():
                (check_content if thorough else check_size)(self.root, file)
        except ShardError:
            return None
        return manifest

    def check_replaceable(self, names: Sequence[str], may_replace: Callable[[str], bool]) -> None:
        """Refuse to replace a dataset whose id `may_replace` denies, or to write over a stranger's file."""
        ids, own = self._contents()
        if not all(map(may_replace, ids)):
            raise PrepError(
                f"{self.root} holds a different dataset, which this workspace did not write and whose splits "
                "may differ; choose another folder, or replace it with --overwrite."
            )
        if taken := [name for name in names if name not in own and os.path.lexists(self.root / name)]:
            raise PrepError(f"{self.root / taken[0]} is not part of the dataset there; move it away.")

    def claim(self, dataset_id: str, names: Sequence[str]) -> None:
        """Make way for the dataset with these files. What an earlier run wrote of the same dataset stays."""
        wanted = {"id": dataset_id, "files": list(names), "cleared": True}
        if self._claim() == wanted and self._manifest() is None:
            return
        _, own = self._contents()
        self._unfinished.mkdir(parents=True, exist_ok=True)
        write_json(self._claim_path, {"id": dataset_id, "files": sorted({*own, *names}), "cleared": False})
        for path in [
            self.root / MANIFEST,
            *self._unfinished.glob("*.npz"),
            *(self.root / name for name in own),
        ]:
            path.unlink(missing_ok=True)
        write_json(self._claim_path, wanted)

    def record(self, dataset_id: str, written: WrittenShard) -> None:
        shard = written.shard
        with replacing(self._receipt(dataset_id, shard.name)) as temporary, temporary.open("wb") as file:
            np.savez(
                file, size=shard.size, checksum=shard.checksum, records=written.records, ids=written.label_ids
            )

    def recorded(self, dataset_id: str, name: str) -> WrittenShard | None:
        """The shard of this name, if a run has finished it for this dataset."""
        try:
            with np.load(self._receipt(dataset_id, name), allow_pickle=False) as receipt:
                records = receipt["records"]
                shard = Shard(name, int(receipt["size"]), str(receipt["checksum"]), len(records))
                check_size(self.root, shard)
                return WrittenShard(shard, records, receipt["ids"])
        except (FileNotFoundError, ShardError):
            return None

    def release(self) -> None:
        """Remove every trace of the writing, once the manifest is in place."""
        remove_temporaries(self.root)
        remove_temporaries(self.root / INDEX_FOLDER)
        shutil.rmtree(self._unfinished, ignore_errors=True)

    @property
    def _unfinished(self) -> Path:
        return self.root / UNFINISHED_FOLDER

    @property
    def _claim_path(self) -> Path:
        return self._unfinished / "claim.json"

    def _receipt(self, dataset_id: str, name: str) -> Path:
        return self._unfinished / f"{dataset_id}-{name}.npz"

    def _claim(self) -> dict[str, Any] | None:
        try:
            claim: dict[str, Any] = json.loads(self._claim_path.read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        return claim

    def _manifest(self) -> Manifest | None:
        try:
            return read_manifest(self.root) if (self.root / MANIFEST).exists() else None
        except ShardError as error:
            cause = str(error).rpartition("; ")[0]
            raise PrepError(f"{cause}, so the folder is left alone; give a new or empty one.") from None

    def _contents(self) -> tuple[set[str], set[str]]:
        """The ids of the datasets here, whole or in part, and the names of their files."""
        ids, names = set(), set()
        if manifest := self._manifest():
            ids.add(manifest.id)
            names |= {file.name for file in manifest.files()}
        if claim := self._claim():
            ids.add(claim["id"])
            names |= set(filter(is_own_name, claim["files"]))
        return ids, names
