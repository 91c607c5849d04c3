"""The small files that describe one image each: captions, JSON, WebDataset classes and YOLO boxes."""

import json
import logging
import marshal
import os
import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from prep.columns import Ints, as_mask
from prep.decoding import UNREAD, decode, spelt, unreadable
from prep.errors import PrepError
from prep.options.values import read_reject_limit
from prep.sources.annotations.draft import Draft, Notes, Said, unlabelled
from prep.sources.annotations.sidecar_files import Sidecars, find_sidecars, in_labels_tree
from prep.sources.annotations.texts import judge_texts, text_field
from prep.sources.entries import DamagedMember, Entry, ReadAhead
from prep.sources.stores.packed import runs
from prep.sources.stores.store import locate
from prep.spill import each_cell, pieces, spilled
from prep.vocabulary import fold
from prep.wording import counted, some

MOST_BYTES = 64 << 20
MOST_COLUMNS = 500
MOST_CLASS_ID = 1_000_000

_TRIED_FOR_BOXES = 100
_RECORD = pa.schema(
    [("image", pa.int32()), ("text", pa.large_string()), ("class", pa.int32()), ("cells", pa.large_binary())]
)
"""What the sidecars say of an image. The cells of its JSON are packed until all their names are known."""

log = logging.getLogger(__name__)


@dataclass
class _Seen:
    """In all the JSON sidecars so far."""

    columns: dict[str, None] = field(default_factory=dict)
    unread: dict[str, PrepError] = field(default_factory=dict)
    broken: dict[int, str] = field(default_factory=dict)
    """Why an image's JSON cannot be parsed, by its number among the wanted ones."""


def read(draft: Draft) -> Iterator[Said]:
    if not (sidecars := find_sidecars(draft)).files:
        return
    images, at, found, spool = draft.source.wanted, draft.wanted(), _Seen(), draft.visit.spool
    own = runs(_records(sidecars, found, draft.options.encoding))
    records = spilled((pa.Table.from_pylist(run, _RECORD) for run in own), spool)
    rows, columns = at[records["image"].to_numpy()], {}
    if found.columns:
        schema = pa.schema([(name, pa.large_string()) for name in found.columns])
        cells = (list(map(marshal.loads, piece["cells"].to_pylist())) for piece in pieces(records))
        table = spilled((pa.Table.from_pylist(run, schema) for run in cells), spool)
        columns = dict(zip(found.columns, table.columns, strict=True))
    yield Said(rows, columns=columns, unread=found.unread, used=sidecars.files)
    if (texts := records["text"]).null_count < len(texts):
        are_boxes, are_in_pixels = judge_texts(each_cell(texts))
        are_boxes |= sidecars.from_labels_tree and not any(text and text.strip() for text in each_cell(texts))
        field, notes = text_field(draft, are_boxes=are_boxes), Notes(has_pixel_texts=are_in_pixels)
        yield Said(rows, {field.name: texts}, fields=[field], notes=notes)
        if sidecars.from_labels_tree and (are_boxes or are_in_pixels) and not draft.layout:
            yield unlabelled(at)  # the folders are no classes
    if (has_class := as_mask(records["class"].is_valid())).any():
        ids: Ints = records["class"].drop_null().to_numpy()
        labels, notes = pa.array(ids, mask=ids < 0), Notes(has_class_ids=True)
        yield Said(rows[has_class], {"label": labels}, voids=["label"], notes=notes)
    broken, reasons = at[list(found.broken)], list(found.broken.values())
    groups = {fold(name) for name in draft.groups}
    if reasons and not groups.isdisjoint(map(fold, found.columns)):
        raise PrepError(
            f"--group-by needs the JSON sidecars, but those of {counted(len(reasons), 'image')} cannot be "
            f"read: {some(reasons, 2)}; mend them, or leave those images out with --exclude."
        )
    if reasons and found.columns:  # an image's group may be among those
        _check_few_broken(reasons, read_reject_limit(draft.options.max_rejects, len(images)))
        yield Said(broken, {"left_out": reasons})
        yield unlabelled(at[[image for image in found.broken if not images[image].dangling]])
    elif reasons:
        yield Said(broken, {"warning": reasons})


def outside_the_source(draft: Draft) -> Iterator[Said]:
    """Note a text in a `labels` tree outside SRC, as when that is the `images/train` of a data.yaml."""
    root = locate(draft.options.source)
    images = [] if draft.source.split else draft.source.listing.images[:_TRIED_FOR_BOXES]
    stems = (f"{root}/{image.stem}" for image in images)
    texts = (f"{stem}.txt" for own in stems for stem in in_labels_tree(own))
    text = next((text for text in texts if not text.startswith(f"{root}/") and os.path.isfile(text)), None)
    if text and not draft.selection.exclude.match(posixpath.basename(text)):
        yield Said(np.arange(0), notes=Notes(boxes_outside=text))


def _check_few_broken(reasons: Collection[str], limit: int) -> None:
    count, shown = counted(len(reasons), "image"), some(reasons, 2)
    if len(reasons) > limit:
        raise PrepError(
            f"The JSON sidecars of {count} cannot be read: {shown}; mend them, leave all sidecars out with "
            "--exclude '*.json', or go on without those images with a higher --max-rejects."
        )
    log.warning("Filtered %s whose JSON sidecar cannot be read: %s.", count, shown)


def _records(sidecars: Sidecars, found: _Seen, encoding: str | None) -> Iterator[dict[str, Any]]:
    with closing(ReadAhead(sidecars.files)) as reader:
        for image, own in groupby(sidecars, itemgetter(0)):
            record: dict[str, Any] = {"image": image, "cells": {}}
            for _, sidecar in own:
                _absorb(record, found, sidecar, _read(sidecar, reader), encoding)
            yield record | {"cells": marshal.dumps(record["cells"])}


def _absorb(record: dict[str, Any], found: _Seen, sidecar: Entry, data: bytes, encoding: str | None) -> None:
    text = decode(data, encoding).replace("\r\n", "\n")
    if sidecar.suffix == ".txt":
        if UNREAD in text or "\0" in (text := text.rstrip("\0")):  # as UTF-16 without its mark does
            raise unreadable(sidecar.path, text)
        record["text"] = text
    elif sidecar.suffix == ".cls":
        if not re.fullmatch(r"-1|[0-9]{1,7}", text.strip()) or int(text) > MOST_CLASS_ID:
            raise PrepError(
                f"{sidecar.path} holds {text[:40]!r} where a class number up to {MOST_CLASS_ID:,} belongs; "
                "mend it, or leave its image out with --exclude."
            )
        record["class"] = int(text)
    else:
        _absorb_json(record, found, sidecar, text)


def _absorb_json(record: dict[str, Any], found: _Seen, sidecar: Entry, text: str) -> None:
    try:
        content = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        cause = "it may need --encoding" if UNREAD in text or "\0" in text else error
        found.broken[record["image"]] = f"{posixpath.basename(sidecar.path)} is not valid JSON ({cause})"
        return
    for key, value in (content if isinstance(content, dict) else {"json": content}).items():
        if key != "imageData" and value is not None:  # LabelMe embeds the whole original there
            cell = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            name, cell = _valid(key), _valid(cell)
            if UNREAD in name or UNREAD in cell:
                found.unread.setdefault(spelt(name), unreadable(sidecar.path, f"{name}: {cell}"))
                name, cell = spelt(name), spelt(cell)
            found.columns[name], record["cells"][name] = None, cell
    if len(found.columns) > MOST_COLUMNS:
        raise PrepError(
            f"With {sidecar.path}, the JSON sidecars have over {MOST_COLUMNS} different top-level keys, and "
            "each becomes a column; nest them under one key, or leave them out with --exclude '*.json'."
        )


def _read(sidecar: Entry, reader: ReadAhead) -> bytes:
    if sidecar.size > MOST_BYTES:
        raise PrepError(
            f"{sidecar.path} is too large for a sidecar (over {MOST_BYTES >> 20} MiB); leave it out with "
            "--exclude."
        )
    try:
        return reader.read(sidecar)
    except DamagedMember as error:
        raise PrepError(f"{sidecar.path} is {error}; get {sidecar.file} again.") from None


def _valid(text: str) -> str:
    """JSON may spell half a surrogate pair, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()
