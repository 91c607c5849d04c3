"""`manifest.json`: what a dataset holds. It is written last, so a folder without it is not a dataset."""

import dataclasses
import json
import re
from dataclasses import dataclass
from typing import Any

from prep.format.errors import ShardError, VersionError
from prep.format.files import fingerprint
from prep.format.schema import Schema
from prep.format.storage import Location, Store, open_store

FORMAT = "shardprep"
VERSION = 2
"""The newest that can be read. A dataset is written with the oldest that holds its fields and files."""
MANIFEST = "manifest.json"
INDEX_FOLDER = "__index__"  # Hugging Face takes any other file with "train" in its name for data
LIST_PATTERN = INDEX_FOLDER + "/{}.jsonl"
"""The name of a shard that lists the files of its samples."""
DATA_FOLDER, ANNOTATIONS_FOLDER = "data", "annotations"
FOLDERS = (INDEX_FOLDER, DATA_FOLDER, ANNOTATIONS_FOLDER)
"""Those that a manifest may list files in. Version 1 has only the first."""
UNFINISHED_FOLDER = ".unfinished"
NEXT_FOLDER = f"{UNFINISHED_FOLDER}/next"
"""Where an update is written before it takes the place of the old dataset."""
KEPT_FOLDER = ".previous"
"""Where the old dataset is then kept until the next update. See `prep.format.versions`."""
SHARED = "shared.json"
"""In each of those two folders, the names of the files that it lacks, as they lie in the dataset's own."""

_KEPT = re.compile(rf"/{re.escape(KEPT_FOLDER)}(?=$|\?)")
_OWN_FILE = re.compile(rf"(?:(?:{'|'.join(FOLDERS)})/)?\w[\w.-]*")


@dataclass(frozen=True)
class StoredFile:
    """A file of the dataset: its path below the root, its size and its XXH3-64."""

    name: str
    size: int
    checksum: str

    @property
    def is_list(self) -> bool:
        return self.name.endswith(LIST_PATTERN.rpartition("}")[2])


@dataclass(frozen=True)
class Shard(StoredFile):
    samples: int


@dataclass(frozen=True)
class Split:
    samples: int
    shards: tuple[Shard, ...]
    index: StoredFile
    labels: StoredFile | None
    """The class ids of a multi-label dataset."""


@dataclass(frozen=True)
class Manifest:
    id: str
    """A digest of the samples, their order and the settings: equal ids mean equal datasets."""
    container: str
    """The `--format` that it was written in."""
    schema: Schema
    folds: int
    """The number of folds in the train split; 0 if it has none."""
    splits: dict[str, Split]
    extras: tuple[StoredFile, ...]
    """The files that other readers look for."""
    settings: dict[str, Any]

    @property
    def version(self) -> int:
        has_new_folders = any(file.name.rpartition("/")[0] in FOLDERS[1:] for file in self.files())
        return 2 if has_new_folders else self.schema.version

    @property
    def is_tree(self) -> bool:
        """Whether each sample has files of its own, which the shards only list. See `prep.format.tree`."""
        return any(file.is_list for file in self.files())

    def files(self) -> list[StoredFile]:
        """Every file of the dataset but the manifest."""
        found = list(self.extras)
        for split in self.splits.values():
            found += [*split.shards, split.index, *([split.labels] if split.labels else [])]
        return found


def is_own_name(name: str) -> bool:
    """Whether a name read from disk stays inside the dataset, and so is safe to open or delete."""
    return _OWN_FILE.fullmatch(name) is not None


def write_manifest(store: Store, manifest: Manifest) -> None:
    content = {"format": FORMAT, "version": manifest.version, **dataclasses.asdict(manifest)}
    del content["schema"]
    # The first three repeat what most readers want of the schema.
    schema, label = manifest.schema, manifest.schema.label
    content |= {"members": schema.members, "classes": label.classes, "multi_label": label.is_list}
    content["fields"] = schema.to_json()
    store.write_json(MANIFEST, {**content, "checksum": fingerprint(content)})


def read_manifest(root: Location, version: str | None = None) -> Manifest:
    """Read and check the manifest of the dataset in the folder, or at the URL, `root`."""
    return open_dataset(root, version)[1]


def open_dataset(root: Location, version: str | None = None) -> tuple[Store, Manifest]:
    """Where a dataset's files lie, and its checked manifest. `version` is the id of the one that is wanted.

    While an update moves into place, `root` has no manifest, and the whole dataset is the one in `next`.
    """
    store = open_store(root)
    # Its own folder comes again at the end, in case the move has ended meanwhile.
    folders = ["", NEXT_FOLDER, *([KEPT_FOLDER] if version else []), ""]
    if _KEPT.search(store.root):
        store, folders = open_store(_KEPT.sub("", store.root)), [KEPT_FOLDER]
    others, denied = [], None
    for folder in folders:
        try:
            place, manifest = version_in(store, folder)
        except FileNotFoundError:
            continue
        except ShardError as error:
            # To a reader who may not list it, a bucket denies a file that is missing.
            if not (version and isinstance(error.__cause__, PermissionError)):
                raise
            denied = error
            continue
        if version in (None, manifest.id):
            return place, manifest
        others += [manifest.id] if folder != NEXT_FOLDER else []
    if others:
        raise VersionError(
            f"{store} has no version {version}, as only the one before the last update is kept; "
            f"it has {' and '.join(dict.fromkeys(others))}."
        )
    raise denied or ShardError(_why_no_manifest(open_store(root)))


def version_in(store: Store, folder: str) -> tuple[Store, Manifest]:
    """The version whose manifest is in this folder of a dataset, or `FileNotFoundError`."""
    place = store.below(folder)
    manifest = manifest_in(place)
    shared = shared_names(place) if folder else set()
    elsewhere = {}
    for file in manifest.files():
        if file.name in shared:
            elsewhere[file.name] = store.path(file.name)
        elif folder == KEPT_FOLDER:
            elsewhere[file.name] = place.path(file.checksum)
    return dataclasses.replace(place, elsewhere=elsewhere), manifest


def shared_names(place: Store) -> set[str]:
    try:
        return set(json.loads(place.read(SHARED)))
    except FileNotFoundError:
        return set()
    except (ValueError, TypeError):
        raise ShardError(f"{place.path(SHARED)} is damaged; remove the folder {place}.") from None


def manifest_in(store: Store) -> Manifest:
    """The checked manifest of this very folder, or `FileNotFoundError`."""
    path = store.path(MANIFEST)
    try:
        content = json.loads(store.read(MANIFEST))
    except NotADirectoryError:
        raise ShardError(f"{store} is a file; give the OUT folder of `prep shard` or `prep run`.") from None
    except FileNotFoundError:
        raise
    except OSError as error:
        raise ShardError(f"Cannot read {path} ({error.strerror}); mend that and try again.") from error
    except ValueError as error:
        raise ShardError(f"{path} is not valid JSON ({error}); copy or write the dataset again.") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ShardError(f"{path} was not written by shardprep; give the OUT folder of `prep shard`.")
    if isinstance(version := content.get("version"), int) and version > VERSION:
        raise ShardError(
            f"{path} has format version {version}, and this shardprep reads up to {VERSION}; "
            "upgrade shardprep."
        )
    if content.pop("checksum", None) != fingerprint(content):
        raise ShardError(f"{path} was edited or damaged; copy or write the dataset again.")
    manifest = _parse(content)
    if strays := [file.name for file in manifest.files() if not is_own_name(file.name)]:
        raise ShardError(f"{path} lists {strays[0]!r}, outside the dataset; write the dataset again.")
    return manifest


def _parse(content: dict[str, Any]) -> Manifest:
    splits = {
        name: Split(
            samples=split["samples"],
            shards=tuple(Shard(**shard) for shard in split["shards"]),
            index=StoredFile(**split["index"]),
            labels=StoredFile(**split["labels"]) if split["labels"] else None,
        )
        for name, split in content["splits"].items()
    }
    if "fields" in content:
        schema = Schema.from_json(content["fields"])
    else:
        schema = Schema.undeclared(content["members"], content["classes"], content["multi_label"])
    return Manifest(
        id=content["id"],
        container=content["container"],
        schema=schema,
        folds=content["folds"],
        splits=splits,
        extras=tuple(StoredFile(**extra) for extra in content["extras"]),
        settings=content["settings"],
    )


def _why_no_manifest(store: Store) -> str:
    names = store.children()
    if not names:
        return f"{store} is missing or empty; give the OUT folder of `prep shard` or `prep run`."
    if UNFINISHED_FOLDER in names:
        return f"{store} is unfinished, with no {MANIFEST} yet; let `prep shard` finish, or run it again."
    return f"{store} has no {MANIFEST}, so it is not a dataset; make one with `prep run SRC OUT`."
