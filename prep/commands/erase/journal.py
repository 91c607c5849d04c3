"""The change itself. It is written down whole before any of it is done, and every step can be repeated.

Until the journal is gone, every other command refuses the workspace. It holds nothing that is being erased.
"""

import shutil
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from prep.columns import as_mask, position_in
from prep.commands.erase.choosing import Chosen
from prep.fields import places
from prep.format.files import remove_temporaries
from prep.stages.resize.frozen import discard_frozen
from prep.stages.resize.receipts import read_receipt
from prep.stages.resize.tidy import erase_images, fill_with_zeros, ranges_of
from prep.workspace import Record, Workspace
from prep.workspace.cache import forget_absent
from prep.workspace.erased import Erased, write_erased
from prep.workspace.files import read_checked, write_checked
from prep.workspace.history import remember_erasure, remember_sources
from prep.workspace.parts import part_path, receipt_path, stored_at
from prep.workspace.remembered import replace_entries
from prep.workspace.review import forget_departed, review_folder
from prep.workspace.store import ERASING, STAGES, Stage


@dataclass(frozen=True)
class Journal:
    erased: dict[str, Any]
    records: Mapping[Stage, dict[str, Any]]
    options: dict[str, Any]
    """The entries of `command.json`."""
    sources: list[str]
    ranges: dict[str, list[tuple[int, int]]]
    """By part, where the erased files lie. The part's receipt says so too, unless it is lost."""


def begin(
    workspace: Workspace,
    chosen: Chosen,
    erased: Erased,
    records: Mapping[Stage, Record],
    options: dict[str, Any],
    sources: list[str],
) -> None:
    files = places(workspace.schema(records["resize"])).values()
    rows = chosen.rows.select(["part", *(column for place in files for column in place)])
    where = stored_at(rows)
    alone = chosen.going & as_mask(where.is_valid()) & (position_in(where, where.filter(~chosen.going)) < 0)
    ranges = defaultdict[str, list[tuple[int, int]]](list)
    for row in rows.filter(alone).to_pylist():
        ranges[row["part"]] += ranges_of(row, files)
    as_json = {stage: asdict(record) for stage, record in records.items()}
    workspace.upgrade()
    journal = Journal(asdict(erased), as_json, options, sources, dict(ranges))
    write_checked(workspace.root / ERASING, asdict(journal))


def finish(workspace: Workspace) -> None:
    """Do what the journal says, if there is one."""
    root = workspace.root
    if not (root / ERASING).exists():
        return
    journal = Journal(**read_checked(root / ERASING))
    erased = Erased(**journal.erased)
    write_erased(workspace, erased)
    remember_erasure(workspace, erased.class_name)
    remember_sources(workspace, journal.sources)
    for stage, record in journal.records.items():
        write_checked(root / f"{stage}.json", record)
    if journal.options:
        replace_entries(workspace, journal.options)
    for stage in STAGES:
        workspace.remove_old_tables(stage)
    discard_frozen(workspace)
    for page in root.glob("*.html"):
        page.unlink()
    _clear_parts(workspace, Record(**journal.records["resize"]), journal.ranges)
    remove_temporaries(root)
    (root / ERASING).unlink()


def _clear_parts(workspace: Workspace, resized: Record, ranges: Mapping[str, list[tuple[int, int]]]) -> None:
    """Of every image that no row has. An unfinished run may have stored the erased ones a second time."""
    root, folder = workspace.root, workspace.folder("parts")
    stored = workspace.table(resized, ["part", "offset"]).drop_null()
    wanted = stored.group_by("part", use_threads=False).aggregate([("offset", "list")])
    spare = {}
    for part, offsets in zip(wanted["part"].to_pylist(), wanted["offset_list"], strict=True):
        receipt = read_receipt(receipt_path(root, part))
        known = receipt.rows["offset"].drop_null() if receipt else pa.array([], pa.int64())
        spare[part] = known.filter(position_in(known, offsets.values) < 0).to_pylist()
    _clear_caches(workspace, resized)
    remove_temporaries(folder)
    for path in folder.glob("*.tar"):
        if path.stem not in spare:
            path.unlink()
        elif spare[path.stem]:
            erase_images(root, path.stem, spare[path.stem])
        elif path.stem in ranges:
            fill_with_zeros(part_path(root, path.stem), ranges[path.stem])


def _clear_caches(workspace: Workspace, resized: Record) -> None:
    """All but what is dear to make again, and known to hold nothing of the erased."""
    cache, review = workspace.root / "cache", review_folder(workspace)
    spared = [cache / "dedupe"] if workspace.problem("resize") else [cache / "dedupe", review]
    for path in set(cache.glob("*")).difference(spared):
        _remove(path)
    forget_absent(workspace.root, workspace.batches(resized, ["checksum"]))
    forget_departed(workspace)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
