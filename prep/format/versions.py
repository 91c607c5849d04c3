"""The version before the last update, kept so that the jobs that have it open can go on.

    OUT/.previous/manifest.json   its manifest, written last
    OUT/.previous/shared.json     the names of its files that the update left in place
    OUT/.previous/CHECKSUM        each of its other files

Those have no name that a glob for shards would match, even a recursive one.
`prep.format.manifest.open_dataset` finds a version wherever it lies.
"""

from collections.abc import Collection
from contextlib import suppress

from prep.format.errors import ShardError
from prep.format.manifest import KEPT_FOLDER, MANIFEST, SHARED, Manifest, manifest_in
from prep.format.storage import Location, Store, open_store


def keep_version(store: Store, manifest: Manifest, shared: Collection[str]) -> None:
    """Keep the dataset that is in `store` now, before all its files but the `shared` ones are replaced."""
    drop_kept_version(store)
    files = [file for file in manifest.files() if file.name not in shared]
    # Files with equal bytes get one name.
    sources = {f"{KEPT_FOLDER}/{file.checksum}": file.name for file in files}
    with suppress(FileNotFoundError):  # a dataset that has lost a file is not worth keeping
        store.copy({name: kept for kept, name in sources.items()})
        store.write_json(f"{KEPT_FOLDER}/{SHARED}", sorted(shared))
        store.copy({MANIFEST: f"{KEPT_FOLDER}/{MANIFEST}"})
        return
    drop_kept_version(store)


def kept_id(store: Store) -> str | None:
    """Of the version that the dataset keeps, if it has one that can be opened."""
    with suppress(FileNotFoundError, ShardError):
        return manifest_in(store.below(KEPT_FOLDER)).id
    return None


def drop_kept_version(root: Location) -> bool:
    """Remove the version that the dataset at `root` keeps, or any remains of it. False if it has none."""
    store = open_store(root)
    if not store.children(KEPT_FOLDER):
        return False
    store.remove([f"{KEPT_FOLDER}/{MANIFEST}"])  # first, as it vouches for the rest
    store.remove_folder(KEPT_FOLDER)
    return True
