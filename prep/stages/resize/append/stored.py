"""The rows of the last resize, in the form of a scan's."""

import dataclasses
import logging
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask, as_mask, position_in
from prep.errors import PrepError
from prep.images import PixelSettings
from prep.options.resize import ResizeOptions
from prep.spill import cells_at
from prep.stages.resize.as_read import AS_READ, EARLIER
from prep.stages.resize.changes import Changes, changed
from prep.stages.resize.changes.renames import with_columns
from prep.stages.resize.changes.step import undone
from prep.stages.resize.plan import Plan
from prep.stages.resize.receipts import Receipts, part_prefix, read_receipt, without_outcomes
from prep.wording import counted, some
from prep.workspace import Record, Workspace
from prep.workspace.files import write_table
from prep.workspace.history import has_promised
from prep.workspace.parts import Place, StoredBytes, damage_mark, part_path, receipt_path, stored_at
from prep.workspace.rows import is_unchosen
from prep.workspace.schema import KEPT, REJECTED, UNCHOSEN

WHEN_READ = " when its source was read"
_LOST = "its stored image is lost or damaged, and its source is gone"

log = logging.getLogger(__name__)


def last_stored(workspace: Workspace) -> Record | None:
    """None for a workspace that is yet to finish its first resize."""
    if workspace.is_whole("resize"):
        return workspace.last("resize")
    root = workspace.root
    has_tables = any(root.glob("tables/resize-rows-*")) and not (root / "resize.unfinished").exists()
    if has_tables or (root / "resize.json").exists() or has_promised(workspace):
        raise PrepError(
            f"resize.json or its table in {root} is lost or damaged, and --append needs them for the earlier "
            "images; restore them from a copy, or give --no-append and a source that has all the images."
        )
    return None


def stored_rows(workspace: Workspace, record: Record, receipts: Receipts) -> pa.Table:
    """With the `version` by which the receipts know each one's pixels, if they do."""
    rows = undone(workspace.table(record))
    holders = position_in(stored_at(rows), stored_at(receipts.rows))
    reasons = pc.replace_substring_regex(
        rows["reason"], f"(?s)^({UNCHOSEN}.*?)(?:{WHEN_READ})?$", rf"\1{WHEN_READ}"
    )
    columns = {
        "version": cells_at(receipts.rows["version"], holders),
        "left_out": pc.if_else(rows["digest"].is_null(), reasons, None),
        "warning": pa.nulls(len(rows), pa.string()),
        EARLIER: rows["status"],
    }
    if AS_READ in record.tables:
        as_read = workspace.table(record, name=AS_READ)
        columns |= dict(zip(as_read.column_names, as_read.columns, strict=True))
    return with_columns(rows, columns)


def check_choice(workspace: Workspace, plan: Plan, changes: Changes) -> None:
    """Stop if other conditions or limits choose images that the earlier ones had kept from being stored."""
    listed = plan.listed()
    if not (unstored := is_unchosen(listed) & ~plan.in_source()).any():
        return
    wished = with_columns(listed, {"status": pc.if_else(unstored, KEPT, listed["status"])})
    chosen = as_mask(pc.equal(changed(workspace, wished, plan.schema, changes)[0]["status"], KEPT))
    if len(paths := listed["path"].filter(unstored & chosen)):
        raise PrepError(
            f"This chooses {counted(len(paths), 'earlier image')} ({some(paths[:4].to_pylist())}) that "
            "--where or a limit had left out, and so were never stored; give their own source as SRC, or "
            "--allow-loss to choose among the others.",
            add=["--allow-loss"],
        )


def check_same_pixels(rows: pa.Table, record: Record, settings: PixelSettings) -> None:
    """`rows` are those that SRC does not have."""
    others = rows["path"].filter(pc.invert(pc.starts_with(rows["part"], part_prefix(settings))))
    if not len(others):
        return
    then = record.settings | ({"window": None} if record.settings.get("window_chosen") else {})
    now = {
        name: list(own) if isinstance(own, tuple) else own
        for name, own in dataclasses.asdict(settings).items()
    }
    flags = [f"--{name.replace('_', '-')}" for name, value in now.items() if then.get(name) != value]
    raise PrepError(
        f"Another {' and '.join(flags)} needs the originals of {counted(len(others), 'earlier image')} "
        f"({some(others[:4].to_pylist())}), which SRC does not have; leave that as it was, or give "
        "--no-append and a source that has all the images."
    )


def sound(
    workspace: Workspace, rows: pa.Table, receipts: Receipts, settings: PixelSettings, options: ResizeOptions
) -> tuple[pa.Table, Receipts]:
    """The rows, with those rejected whose pixels are lost, if the user allows that; and the receipts then."""
    if not (affected := rows.filter(_lost(rows, receipts))):
        return rows, receipts
    parts = pc.unique(affected["part"]).to_pylist()
    if not options.allow_loss:
        files = some((part_path(workspace.root, part) for part in parts), 2)
        raise PrepError(
            f"{files} or its receipt is lost or damaged, and SRC does not have the "
            f"{counted(len(affected), 'image')} in it ({some(affected['path'][:4].to_pylist())}); restore "
            "both from a copy, append their own source again, or give --allow-loss to go on with those that "
            "are sound."
        )
    for part in parts:
        _salvage(workspace.root, part)
    receipts = Receipts.load(workspace, settings, options.decode_timeout)
    if paths := rows["path"].filter(lost := _lost(rows, receipts)):
        log.warning("Lost %s: %s.", counted(len(paths), "earlier image"), some(paths[:4].to_pylist()))
    left_out, status = pc.if_else(lost, _LOST, rows["left_out"]), pc.if_else(lost, REJECTED, rows[EARLIER])
    return with_columns(rows, {"left_out": left_out, EARLIER: status}), receipts


def _lost(rows: pa.Table, receipts: Receipts) -> Mask:
    return as_mask(pc.and_not(rows["part"].is_valid(), receipts.knows(rows["version"])))


def _salvage(root: Path, part: str) -> None:
    """Let a damaged part count again, for the images in it that are sound."""
    if (receipt := read_receipt(receipt_path(root, part))) is None:
        return
    places = Place.all_in(receipt.rows)
    with StoredBytes(part_path(root, part)) as stored:
        rows = receipt.rows.to_pylist()
        damaged = [any(row[place.length] and not stored.of(row, place) for place in places) for row in rows]
    write_table(receipt_path(root, part), without_outcomes(receipt.rows, pa.array(damaged, pa.bool_())))
    damage_mark(root, part).unlink(missing_ok=True)
