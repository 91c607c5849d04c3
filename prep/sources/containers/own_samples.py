"""The samples in shards that `prep` wrote, as the images that they were made from, in their groups.

`KEY.json` holds a sample's path, labels and group, and KEY is the hash of that path. So such a sample is
known wherever its shard lies, even without a manifest.
"""

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from prep.format import Field, objects, sample_key
from prep.sources.containers.container import Contents, Listing, Opening, StoredObjects
from prep.sources.stores.cells import ENTRY, as_column
from prep.sources.stores.packed import Entries, Keyed, runs
from prep.sources.stores.store import Entry
from prep.spill import each_cell, spilled
from prep.splits import split_in, split_name

_OWN_SHARD = re.compile(r"([a-z][a-z0-9_]*)-(?:\d{6}|\d{5}-of-\d{5})(?:\.\w+)?")
_READ = (".json", ".txt", f".{objects.EXTENSION}")
_OWN_IMAGE = re.compile(r"(?:.*/)?[0-9a-f]{20}\.(?:jpg|png|webp)", re.DOTALL)
_MEMBERS = pa.schema(
    [("json", pa.large_binary()), ("text", pa.large_string()), ("objects", pa.large_binary())]
)
_VALUES = {
    **dict.fromkeys(["given_split", "folder", "label"], pa.string()),
    "labels": pa.list_(pa.string()),
    "mask": ENTRY,
}


@dataclass
class _Seen:
    """Of all samples so far."""

    images: Entries = field(default_factory=Entries)
    keys: dict[str, None] = field(default_factory=dict)
    """Those of their JSON."""
    homes: set[str] = field(default_factory=set)
    """The folders that hold their shards."""


def open_samples(listing: Listing, opening: Opening) -> Contents | None:
    seen = _Seen()
    members = spilled(
        (pa.Table.from_pylist(run, _MEMBERS) for run in runs(_read(listing, opening, seen))), opening.spool
    )
    if not seen.images:
        return None
    targets = _targets(listing, json.loads(members["json"][0].as_py()))
    in_json = {"path", "label", *(target.name for target in targets if not target.extension)}
    names = [key for key in seen.keys if key not in in_json]
    of_targets = (
        ENTRY if one.extension else pa.float64() if one.is_number else pa.string() for one in targets
    )
    kinds = [pa.string(), *_VALUES.values(), *of_targets, *[pa.large_string()] * len(names)]

    def as_table(rows: list[list[Any]]) -> pa.Table:
        columns = (as_column([row[at] for row in rows], kind) for at, kind in enumerate(kinds))
        return pa.table({str(at): column for at, column in enumerate(columns)})

    taken = Entries()
    rows = _rows(listing, seen, members["json"], targets, names, taken)
    columns = iter(spilled(map(as_table, runs(rows)), opening.spool).columns)
    paths = next(columns)
    listing.remove(Keyed(taken))
    listing.described.extend(
        image._replace(path=path) for image, path in zip(seen.images, each_cell(paths), strict=True)
    )

    schema, boxes = listing.dataset and listing.dataset.manifest.schema, Field("objects", "objects")
    stored = StoredObjects(
        schema[boxes.name] if schema and boxes.name in schema else boxes, members["objects"]
    )
    values = {name: next(columns) for name in _VALUES}
    of_fields = {target: next(columns) for target in targets}
    return Contents(
        paths,
        values | {"text": members["text"]},
        dict(zip(names, columns, strict=True)),
        "group",
        schema.label.classes if schema else (),
        objects=stored if members["objects"].null_count < len(members) else None,
        targets=of_fields,
    )


def _read(listing: Listing, opening: Opening, seen: _Seen) -> Iterator[dict[str, Any]]:
    """The `_MEMBERS` of each sample."""
    images = listing.images.where(lambda image: bool(_OWN_IMAGE.fullmatch(image.path)))
    others = Keyed(listing.others if images else ())

    def candidates() -> Iterator[tuple[Entry, list[Entry | None]]]:
        own = ((image, [others.get(image.stem + suffix) for suffix in _READ]) for image in images)
        return ((image, members) for image, members in own if members[0])

    with closing(opening.read_all(member for _, own in candidates() for member in own if member)) as reader:
        for image, members in candidates():
            content, text, boxes = (member and reader.read(member) for member in members)
            try:
                meta = json.loads(content or b"")
                is_own = "label" in meta and f"{sample_key(meta['path'])}." in posixpath.basename(image.path)
                caption = (text or b"").decode()
            except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
                continue  # another tool's sample, with a name like ours
            if is_own:
                seen.images.append(image)
                seen.keys |= dict.fromkeys(meta)
                seen.homes.add(posixpath.dirname(posixpath.dirname(image.path)))
                yield {"json": content, "text": caption or None, "objects": boxes}


def _rows(
    listing: Listing,
    seen: _Seen,
    metas: pa.ChunkedArray,
    targets: list[Field],
    names: list[str],
    taken: Entries,
) -> Iterator[list[Any]]:
    """Each sample's path, `_VALUES`, targets and other columns. Its files are added to `taken`."""
    images, others = Keyed(listing.images), Keyed(listing.others)
    with_no_class = listing.dataset.with_no_class() if listing.dataset else set()
    endings = dict.fromkeys(
        [*_READ, ".cls", ".mask.png", *(f".{one.extension}" for one in targets if one.extension)]
    )
    for image, meta in zip(seen.images, map(json.loads, each_cell(metas)), strict=True):
        shard, key = posixpath.split(stem := image.stem)
        files = {ending: others.get(stem + ending) or images.get(stem + ending) for ending in endings}
        taken.extend(sorted(filter(None, (image, *files.values()))))
        of_targets = [files[f".{one.extension}"] if one.extension else meta.pop(one.name) for one in targets]
        home = posixpath.dirname(shard) if len(seen.homes) > 1 else ""  # two datasets may share paths
        path, label = posixpath.join(home, meta["path"]), meta.get("label")
        is_list = isinstance(label, list)
        yield [
            path,
            _split_of(posixpath.basename(shard or image.file)),
            "/".join(name for name in path.split("/")[:-1] if not split_name(name)),
            label if label and not is_list else None,
            label if is_list and (label or key in with_no_class) else None,
            files[".mask.png"],
            *(None if cell == "" else cell for cell in of_targets),
            *(str(meta[name]) if name in meta else None for name in names),
        ]


def _targets(listing: Listing, meta: dict[str, Any]) -> list[Field]:
    """Numbers, further classes and pairs. Without a manifest, only the label tells its kind."""
    if not listing.dataset:
        return [] if isinstance(meta["label"], str | list) else [Field("label", "number")]
    schema = listing.dataset.manifest.schema
    return [schema.label, *schema.added] if schema.label.is_number else schema.added


def _split_of(shard: str) -> str | None:
    """It may be one of the user's own, as in `holdout-000002`."""
    return split_name(found[1]) or found[1] if (found := _OWN_SHARD.fullmatch(shard)) else split_in(shard)
