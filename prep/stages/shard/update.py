"""What an update says of itself."""

import json
import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass

from prep.format import ShardError
from prep.format.changes import ClassIds, Version, compare, in_words
from prep.format.manifest import NEXT_FOLDER
from prep.format.storage import Store

_NOTE = f"{NEXT_FOLDER}/update.json"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Update:
    """The counts are the lengths of `prep diff`'s lists."""

    old_id: str
    new_id: str
    added: int
    removed: int
    relabelled: int
    moved: int
    changed: int
    class_ids: ClassIds
    kept: bool
    """Whether the old version can still be opened."""

    def lines(self) -> Iterator[str]:
        counts, *classes = in_words(vars(self), self.class_ids)
        yield f"update: {counts}"
        yield from classes


def note_update(store: Store, old: Version, new: Version) -> Update | None:
    """Compare, and leave the result for a run that has to finish the update. None if it only mends."""
    if old.manifest.id == new.manifest.id:
        return None
    try:
        changes = compare(old, new)
    except ShardError as error:
        log.warning("What this update changes is not known, as %s.", str(error).rpartition("; ")[0])
        return None
    counts, class_ids = changes.counts(), changes.class_ids()
    update = Update(old_id=old.manifest.id, new_id=new.manifest.id, **counts, class_ids=class_ids, kept=False)
    store.write_json(_NOTE, asdict(update))
    return update


def noted_update(store: Store, dataset_id: str) -> Update | None:
    """That of a run which was killed while it moved this dataset into place."""
    try:
        update = Update(**json.loads(store.read(_NOTE)))
    except (FileNotFoundError, ValueError):
        return None
    return update if update.new_id == dataset_id else None
