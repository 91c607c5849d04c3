"""The datasets that were published before an erasure."""

import logging
from collections.abc import Iterator

import pyarrow as pa

from prep.columns import position_in
from prep.format.errors import ShardError
from prep.format.manifest import MANIFEST, UNFINISHED_FOLDER, open_dataset
from prep.format.reader import load_array
from prep.format.storage import open_store
from prep.format.versions import drop_kept_version
from prep.workspace import Workspace
from prep.workspace.history import has_promised, has_published, predates_erasure
from prep.workspace.remembered import destinations

log = logging.getLogger(__name__)


def still_holding(workspace: Workspace, clean: pa.ChunkedArray, dry_run: bool) -> Iterator[str]:
    """The datasets from before an erasure that have a key which is not `clean`, or cannot be told not to.

    The versions that they keep for running jobs are dropped on the way.
    """
    known = destinations(workspace)
    if not known and has_promised(workspace):
        log.warning("The workspace knows of no dataset; if it has written any, run `prep shard` for each.")
    beside = [str(workspace.root.with_suffix(""))] if workspace.root.suffix == ".work" else []
    for out in dict.fromkeys([*known, *beside]):
        try:
            names = open_store(out).children()
            if UNFINISHED_FOLDER not in names and MANIFEST not in names:
                continue
            store, manifest = open_dataset(out)
            if not (has_published if dry_run else predates_erasure)(workspace, manifest.id):
                continue
            if not dry_run:
                drop_kept_version(out)
            keys = (pa.array(load_array(store, split.index)["key"]) for split in manifest.splits.values())
            is_clean = all((position_in(own.cast(pa.string()), clean) >= 0).all() for own in keys)
            if UNFINISHED_FOLDER in names or not is_clean:
                yield out
        except (ShardError, OSError) as error:
            log.warning("Cannot look into %s, or remove its previous version: %s", out, error)
            yield out
