"""Shards that `prep` wrote, as the images that they were made from, in their groups.

`KEY.json` holds a sample's path, labels and group, and KEY is the hash of that path. So such a sample is
known wherever its shard lies, even without a manifest.
"""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from xxhash import xxh3_64_intdigest

from prep.errors import PrepError
from prep.format import Field, objects, sample_key
from prep.sources.containers.container import Container, Contents, Listing, Opening, StoredObjects
from prep.sources.containers.index import OWN_SHARDS
from prep.sources.stores import read_stored
from prep.sources.stores.packed import Keyed
from prep.sources.stores.store import Entry
from prep.splits import split_in, split_name

_OWN_SHARD = re.compile(r"([a-z][a-z0-9_]*)-(?:\d{6}|\d{5}-of-\d{5})(?:\.\w+)?")
_READ = (".json", ".txt", f".{objects.EXTENSION}")
_OWN_IMAGE = re.compile(r"(?:.*/)?[0-9a-f]{20}\.(?:jpg|png|webp)", re.DOTALL)


class OwnShards(Container):
    name = OWN_SHARDS

    def open(self, listing: Listing, opening: Opening) -> Contents | None:
        samples = list(_samples(listing, opening)) if listing.shards else []
        if not samples:
            return None
        files = {entry.path: entry for entry in (*listing.images, *listing.others)}
        homes = {posixpath.dirname(posixpath.dirname(entry.path)) for entry, *_ in samples}
        with_no_class = listing.dataset.with_no_class() if listing.dataset else set()
        paths, taken = [], set()
        values: dict[str, list[Any]] = defaultdict(list)
        targets: dict[Field, list[Any]] = {field: [] for field in _targets(listing, samples[0][1])}
        for entry, meta, text, _ in samples:
            stem = entry.stem
            shard, key = posixpath.split(stem)
            home = posixpath.dirname(shard) if len(homes) > 1 else ""  # two datasets may share paths
            for field, cells in targets.items():
                member = f"{stem}.{field.extension}"
                cells.append(files.get(member) if field.extension else meta.pop(field.name))
                taken.add(member)
            path, label = posixpath.join(home, meta.pop("path")), meta.pop("label", None)
            is_list = isinstance(label, list)
            values["given_split"].append(_split_of(posixpath.basename(shard or entry.file)))
            values["folder"].append("/".join(name for name in path.split("/")[:-1] if not split_name(name)))
            values["label"].append(label if label and not is_list else None)
            values["labels"].append(label if is_list and (label or key in with_no_class) else None)
            values["text"].append(text or None)
            values["mask"].append(files.get(f"{stem}.mask.png"))
            paths.append(path)
            listing.described.append(entry._replace(path=path))
            taken |= {entry.path, *(stem + suffix for suffix in (*_READ, ".cls", ".mask.png"))}
        listing.remove(taken)

        metas = [meta for _, meta, *_ in samples]
        columns = {
            name: [str(meta[name]) if name in meta else None for meta in metas]
            for name in dict.fromkeys(name for meta in metas for name in meta)
        }
        classes = listing.dataset.manifest.schema.label.classes if listing.dataset else ()
        members, field = [member for *_, member in samples], Field("objects", "objects")
        if listing.dataset and field.name in (schema := listing.dataset.manifest.schema):
            field = schema[field.name]
        stored = StoredObjects(field, members) if any(members) else None
        return Contents(paths, values, columns, "group", classes, objects=stored, targets=targets)

    def read(self, entry: Entry) -> bytes:
        if xxh3_64_intdigest(data := read_stored(entry)) >> 1 != entry.stamp:
            raise PrepError(
                f"{entry.path} in {entry.file} does not match its checksum: the shard is damaged, or was "
                "replaced while in use; run `prep verify` on its dataset."
            )
        return data


def _targets(listing: Listing, meta: dict[str, Any]) -> list[Field]:
    """Numbers, further classes and pairs. Without a manifest, only the label tells its kind."""
    if not listing.dataset:
        return [] if isinstance(meta["label"], str | list) else [Field("label", "number")]
    schema = listing.dataset.manifest.schema
    return [schema.label, *schema.added] if schema.label.is_number else schema.added


def _split_of(shard: str) -> str | None:
    """It may be one of the user's own, as in `holdout-000002`."""
    return split_name(found[1]) or found[1] if (found := _OWN_SHARD.fullmatch(shard)) else split_in(shard)


def _samples(listing: Listing, opening: Opening) -> Iterator[tuple[Entry, dict[str, Any], str, bytes | None]]:
    """The image, `KEY.json`, text and objects of each sample."""
    images, candidates = [image for image in listing.images if _OWN_IMAGE.fullmatch(image.path)], []
    others = Keyed(listing.others if images else ())
    for image in images:
        members = {suffix: member for suffix in _READ if (member := others.get(image.stem + suffix))}
        if ".json" in members:
            candidates.append((image, members))
    with closing(
        opening.read_all([entry for _, members in candidates for entry in members.values()])
    ) as reader:
        for image, members in candidates:
            content, text, boxes = (reader.read(members[one]) if one in members else None for one in _READ)
            try:
                meta = json.loads(content or b"")
                is_own = "label" in meta and f"{sample_key(meta['path'])}." in posixpath.basename(image.path)
                caption = (text or b"").decode()
            except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
                continue  # another tool's sample, with a name like ours
            if is_own:
                yield image, meta, caption, boxes
