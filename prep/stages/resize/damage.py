"""Find the damaged parts, once there is reason to look."""

import logging
from itertools import product

from prep.stages.resize.receipts import read_receipt
from prep.wording import counted, some
from prep.workspace import Workspace
from prep.workspace.parts import Place, StoredBytes, damage_mark, receipt_path

log = logging.getLogger(__name__)


def find_damage(workspace: Workspace) -> None:
    """If a reader has marked a part, check them all: it stopped at the first, and there may be more."""
    folder = workspace.folder("parts")
    if not any(folder.glob("*.damaged")):
        return
    damaged = []
    for path in sorted(folder.glob("*.tar")):
        if (receipt := read_receipt(receipt_path(workspace.root, path.stem))) is None:
            continue
        with StoredBytes(path) as stored:
            files = product(receipt.rows.to_pylist(), Place.all_in(receipt.rows))
            sound = all(stored.of(row, place) for row, place in files if row[place.length])
        if sound:
            damage_mark(workspace.root, path.stem).unlink(missing_ok=True)
        else:
            damage_mark(workspace.root, path.stem).touch()
            damaged.append(path.name)
    if damaged:
        log.info("Making %s again (%s).", counted(len(damaged), "damaged part"), some(damaged, 2))
