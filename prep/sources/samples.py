"""Samples of shards that `prep` wrote, as the images that they were made from.

`KEY.json` holds a sample's path, labels and group, and KEY is the hash of that path. So such a sample is
known wherever its shard lies, even without a manifest.
"""

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from prep.format import sample_key
from prep.sources.entries import Entry, ReadAhead
from prep.sources.layout import split_in
from prep.sources.listing import Listing
from prep.sources.model import Gathered, Image
from prep.sources.sidecars import judge_texts
from prep.splits import split_name

_OWN_IMAGE = re.compile(r"(?:.*/)?[0-9a-f]{20}\.(?:jpg|png|webp)", re.DOTALL)


def take_own_samples(listing: Listing, gathered: Gathered, split: str | None) -> list[Image]:
    """Take such samples out of a listing, adding their columns to `gathered`. A `split` overrules theirs."""
    found = list(_read(listing)) if listing.shards else []
    if not found:
        return []
    by_path = {entry.path: entry for entry in listing.images}
    homes = {posixpath.dirname(posixpath.dirname(entry.path)) for entry, *_ in found}
    with_no_class = listing.dataset.with_no_class() if listing.dataset else set()
    images = []
    for entry, meta, text in found:
        stem = posixpath.splitext(entry.path)[0]
        shard, key = posixpath.split(stem)
        home = posixpath.dirname(shard) if len(homes) > 1 else ""  # two datasets may share paths
        path, label = posixpath.join(home, meta.pop("path")), meta.pop("label")
        image = Image(
            entry._replace(path=f"{split}/{path}" if split else path),
            split=split or split_in(posixpath.basename(shard or entry.file)),
            folder="/".join(name for name in path.split("/")[:-1] if not split_name(name)),
            text=text or None,
            mask=by_path.pop(f"{stem}.mask.png", None),
        )
        if isinstance(label, list):
            image.labels = label if label or key in with_no_class else None
        else:
            image.label = label or None
        for name, value in meta.items():
            gathered.columns.setdefault(name, {})[image.entry.path] = str(value)
        images.append(image)
        del by_path[entry.path]
        for suffix in (".json", ".txt", ".cls"):
            listing.others.pop(stem + suffix, None)
    listing.images = list(by_path.values())
    are_boxes, are_in_pixels = judge_texts(image.text for image in images if image.text)
    gathered.has_boxes |= are_boxes
    gathered.has_pixel_texts |= are_in_pixels
    gathered.group_column = "group"
    if listing.dataset:
        gathered.class_order = gathered.class_order or listing.dataset.manifest.schema.label.classes
    return images


def _read(listing: Listing) -> Iterator[tuple[Entry, dict[str, Any], str]]:
    """The image, `KEY.json` and text of each sample."""
    samples = []
    for image in listing.images:
        stem = posixpath.splitext(image.path)[0]
        if _OWN_IMAGE.fullmatch(image.path) and f"{stem}.json" in listing.others:
            names = (f"{stem}.json", f"{stem}.txt")
            samples.append((image, [listing.others[name][0] for name in names if name in listing.others]))
    with closing(ReadAhead(entry for _, members in samples for entry in members)) as reader:
        for image, members in samples:
            content, *text = map(reader.read, members)
            try:
                meta = json.loads(content)
                is_own = "label" in meta and f"{sample_key(meta['path'])}." in posixpath.basename(image.path)
                caption = b"".join(text).decode()
            except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
                continue  # another tool's sample, with a name like ours
            if is_own:
                yield image, meta, caption
