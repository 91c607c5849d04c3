"""The plan of a dataset: which sample goes where, and everything about it but its pixels."""

import dataclasses
import logging
import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from json.encoder import encode_basestring_ascii as quoted
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from prep.errors import PrepError
from prep.format import NO_FOLD, Layout
from prep.format.files import fingerprint
from prep.format.folder import NO_SAMPLES, class_folders
from prep.format.tar import BLOCK
from prep.format.writer import shard_name, top_names
from prep.options.shard import ShardOptions
from prep.options.values import read_bytes
from prep.stages.shard.captions import caption_columns, with_inherited_captions
from prep.wording import counted, some
from prep.workspace import Workspace, joined_rows
from prep.workspace.history import class_order
from prep.workspace.schema import COLUMN_PREFIX, KEPT
from prep.workspace.store import STAGES

# Streaming readers give each worker whole shards, so a small split is cut finer than the default.
DEFAULT_SHARD_BYTES = 256_000_000
_SHARDS_WANTED = 64
_LEAST_SHARD_BYTES = 2_000_000

_CONTENT = ["key", "checksum", "mask_checksum", "text", "meta", "ids", "fold"]
_PLACE = ["part", "offset", "length", "mask_offset", "mask_length", "width", "height"]
_READ = [
    "path",
    "key",
    "labels",
    "given_split",
    "text",
    "checksum",
    "mask_checksum",
    "original_width",
    "original_height",
]
_ROWS_AT_ONCE = 8192

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PlannedShard:
    split: str
    number: int
    rows: pa.Table


@dataclass(frozen=True)
class Plan:
    id: str
    layout: Layout
    settings: dict[str, Any]
    shards: list[PlannedShard]
    placeholders: list[str]
    """The empty files of a folder export."""

    def shard_name(self, number: int) -> str:
        return shard_name(self.layout, self.shards[number].split, self.shards[number].number)

    def top_names(self) -> list[str]:
        return top_names(self.layout, {shard.split: shard.number + 1 for shard in self.shards})


def make_plan(workspace: Workspace, options: ShardOptions) -> Plan:
    details = workspace.resized().details
    columns = [*_READ, *_PLACE, *(COLUMN_PREFIX + name for name in details["kept_columns"])]
    rows = joined_rows(workspace, "split", columns)
    is_kept = pc.equal(rows["status"], KEPT)
    if not pc.any(is_kept).as_py():
        raise PrepError(f"No image in {workspace.root} is kept; `prep list` shows why.")
    records = {stage: record for stage in STAGES if (record := workspace.last(stage))}
    splits = pc.coalesce(rows["split"], rows["given_split"], "train").filter(is_kept)
    if "split" not in records and len(pc.unique(splits)) > 1:
        work = shlex.quote(str(workspace.root))
        first = "" if "dedupe" in records else f"`prep dedupe {work}` and "
        raise PrepError(
            f"The source of {workspace.root} has splits of its own, which nothing has checked for leaks; "
            f"run {first}`prep split {work}` first."
        )
    for column in caption_columns(details):
        rows = with_inherited_captions(rows, column)
    members = {"image": records["resize"].settings["encode"], "meta": "json"}
    if details["text_kind"]:
        members["text"] = "txt"
    if pc.count(rows["mask_checksum"].filter(is_kept)).as_py():
        members["mask"] = "mask.png"
    if options.format == "folder" and details["multi_label"]:
        raise PrepError("An image with several labels has no one class folder; choose another --format.")
    classes = _classes(workspace, details["classes"])
    last_fold = pc.max(rows["fold"]).as_py()
    layout = Layout(
        options.format,
        members,
        tuple(classes),
        details["multi_label"],
        0 if last_fold is None else last_fold + 1,
    )

    starts = range(0, len(rows), _ROWS_AT_ONCE)
    batches = (rows[start : start + _ROWS_AT_ONCE] for start in starts)
    samples = pa.concat_tables(
        _samples(batch.filter(pc.equal(batch["status"], KEPT)), layout, details, options.seed)
        for batch in batches
    )
    del rows
    limit = None if options.shard_size is None else read_bytes(options.shard_size, "--shard-size")
    shards = []
    for split in sorted(
        pc.unique(splits).to_pylist(), key=lambda name: (name != "train", name != "val", name)
    ):
        chosen = _shuffled(samples, np.flatnonzero(pc.equal(splits, split).to_numpy()))
        cuts = cut(_tar_sizes(chosen, layout), limit)
        shards += [
            PlannedShard(split, number, chosen[start:stop]) for number, (start, stop) in enumerate(cuts)
        ]

    settings: dict[str, Any] = {stage: record.settings for stage, record in records.items()}
    settings["shard"] = {"format": options.format, "shard_size": limit, "seed": options.seed}
    contents = [(shard.split, _digest(shard.rows)) for shard in shards]
    identity: list[object] = [dataclasses.asdict(layout), settings, contents]
    placeholders = []
    if options.format == "folder":
        placeholders = _placeholders(layout, shards)
        identity.append([class_folders(layout.classes), placeholders])
    return Plan(fingerprint(identity), layout, settings, shards, placeholders)


def _placeholders(layout: Layout, shards: Sequence[PlannedShard]) -> list[str]:
    """ImageFolder numbers the folders of each split by itself, so a labelled split needs every class's."""
    present: dict[str, set[int]] = {}
    for shard in shards:
        present.setdefault(shard.split, set()).update(pc.list_flatten(shard.rows["ids"]).to_pylist())
    folders = list(enumerate(class_folders(layout.classes)))
    empty = [
        f"{split}/{name}" for split, ids in present.items() if ids for i, name in folders if i not in ids
    ]
    if empty:
        log.info("ImageFolder needs allow_empty=True, as a split lacks a class (%s).", some(empty))
    if layout.classes and (unlabelled := sum(shard.rows["ids"].null_count for shard in shards)):
        log.info("ImageFolder passes over %s, in no class folder.", counted(unlabelled, "unlabelled image"))
    return [f"{folder}/{NO_SAMPLES}" for folder in empty]


def cut(sizes: NDArray[np.int64], limit: int | None) -> list[tuple[int, int]]:
    """Cut samples into runs of nearly equal bytes, each within the limit unless it is a single sample."""
    ends = np.cumsum(sizes)
    total = int(ends[-1])
    if limit is None:
        limit = min(DEFAULT_SHARD_BYTES, max(_LEAST_SHARD_BYTES, total // _SHARDS_WANTED))
    room = max(1, limit - 2 * BLOCK)
    runs, start = [], 0
    while start < len(sizes):
        done = int(ends[start - 1]) if start else 0
        even_share = math.ceil((total - done) / math.ceil((total - done) / room))
        stop = min(np.searchsorted(ends, done + even_share) + 1, np.searchsorted(ends, done + room, "right"))
        runs.append((start, max(int(stop), start + 1)))
        start = runs[-1][1]
    return runs


def _classes(workspace: Workspace, present: Sequence[str]) -> list[str]:
    classes = class_order(workspace, present)
    if gone := sorted(set(classes) - set(present)):
        log.warning(
            "%s (%s) no longer in the source kept their ids, so that the others keep theirs; "
            "`prep split --resplit` starts over.",
            counted(len(gone), "class", "classes"),
            some(gone),
        )
    if list(present) == list(map(str, range(len(present)))) != classes[: len(present)]:
        log.warning(
            "The labels are now 0 to %d, but the classes keep the ids that they were published with (%s); "
            "`prep split --resplit` starts over.",
            len(present) - 1,
            some(f"{name} is {number}" for number, name in enumerate(classes) if name != str(number)),
        )
    return classes


def _samples(rows: pa.Table, layout: Layout, details: Mapping[str, Any], seed: int) -> pa.Table:
    """What the writers need of these rows, and `rank`: a hash of seed and key, by which they are ordered."""
    labels = rows["labels"].combine_chunks()
    names = pa.array(layout.classes, pa.string())
    salt = b"%d:" % seed
    columns = {
        **{name: rows[name] for name in rows.column_names},
        "ids": pa.ListArray.from_arrays(
            labels.offsets, pc.index_in(labels.values, names), mask=labels.is_null()
        ),
        "fold": rows["fold"].fill_null(NO_FOLD),
        "text": rows["text"].fill_null(""),
        "meta": _meta(rows, layout, details),
        "rank": pa.array(
            [xxhash.xxh3_64_intdigest(salt + key.encode()) for key in rows["key"].to_pylist()], pa.uint64()
        ),
    }
    return pa.table({name: columns[name] for name in [*_CONTENT, *_PLACE, "rank"]})


def _meta(rows: pa.Table, layout: Layout, details: Mapping[str, Any]) -> pa.Array:
    """Each sample's `KEY.json`. No value is null, as Hugging Face fixes types from the first samples."""
    labels = rows["labels"].to_pylist()
    fields: dict[str, list[str]] = {
        "path": list(map(quoted, rows["path"].to_pylist())),
        "label": [f"[{', '.join(map(quoted, names or ()))}]" for names in labels]
        if layout.multi_label
        else [quoted(names[0] if names else "") for names in labels],
        "group": list(map(quoted, pc.coalesce(rows["group"], rows["key"]).to_pylist())),
    }
    numbers = ["fold"] * bool(layout.folds) + ["original_width", "original_height"] * bool(
        details["pixel_annotations"]
    )
    fields |= {name: list(map(str, rows[name].fill_null(NO_FOLD).to_pylist())) for name in numbers}
    for column in details["kept_columns"]:
        name = column
        while name in fields or (name != column and name in details["kept_columns"]):
            name = f"source_{name}"
        fields[name] = list(map(quoted, rows[COLUMN_PREFIX + column].to_pylist()))
    template = "{" + ", ".join(quoted(name).replace("%", "%%") + ": %s" for name in fields) + "}"
    return pa.array([template % values for values in zip(*fields.values(), strict=True)], pa.large_binary())


def _shuffled(samples: pa.Table, chosen: NDArray[np.intp]) -> pa.Table:
    """The chosen samples by rank, so that those added later are spread through the whole split."""
    order = chosen[np.argsort(samples["rank"].to_numpy()[chosen], kind="stable")]
    # Hugging Face cannot tell the type of `label` from empty lists, so a sample with labels leads.
    has_labels = pc.list_value_length(samples["ids"]).fill_null(0).to_numpy() > 0
    first = int(has_labels[order].argmax())
    order[[0, first]] = order[[first, 0]]
    return samples.take(order)


def _tar_sizes(samples: pa.Table, layout: Layout) -> NDArray[np.int64]:
    """The bytes that each sample takes in a tar. Other containers are cut alike, into the same shards."""
    lengths = [samples["length"], pc.binary_length(samples["meta"]), samples["mask_length"].fill_null(0)]
    lengths.append(pc.binary_length(samples["text"]))
    blocks = np.sum([-(-length.to_numpy() // BLOCK) for length in lengths], axis=0) + len(layout.members)
    sizes: NDArray[np.int64] = BLOCK * (blocks + (0 if layout.multi_label else 2))
    return sizes


def _digest(rows: pa.Table) -> str:
    digest = xxhash.xxh3_128()
    for name in _CONTENT:
        digest.update(ascii(rows[name].to_pylist()).encode())
    return digest.hexdigest()
