"""The small files that describe one image each: captions, JSON, WebDataset classes and YOLO boxes."""

import json
import logging
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from prep.decoding import UNREAD, decode, spelt, unreadable
from prep.errors import PrepError
from prep.options.values import read_reject_limit
from prep.sources.annotations.draft import Draft, Notes, Said, unlabelled
from prep.sources.annotations.texts import judge_texts, text_field
from prep.sources.containers.container import Listing, sample_stem
from prep.sources.entries import DamagedMember, Entry, ReadAhead
from prep.sources.layout import IMAGE_FOLDERS
from prep.sources.source import prefix_of
from prep.sources.stores.store import locate
from prep.sources.stores.tar import Tar
from prep.vocabulary import fold
from prep.wording import counted, some

MOST_BYTES = 64 << 20
MOST_COLUMNS = 500
MOST_CLASS_ID = 1_000_000

_TRIED_FOR_BOXES = 100
_SUFFIXES = (".txt", ".json", ".cls")
_IMAGES_FOLDER = re.compile(
    rf"(.*(?:^|/))(?:{'|'.join(sorted(IMAGE_FOLDERS))})(/.*)", re.IGNORECASE | re.DOTALL
)


log = logging.getLogger(__name__)


@dataclass
class _Sidecars:
    """What the sidecars say, by the number of their image among the wanted ones."""

    texts: dict[int, str] = field(default_factory=dict)
    class_ids: dict[int, int] = field(default_factory=dict)
    columns: dict[str, dict[int, str]] = field(default_factory=dict)
    unread: dict[str, PrepError] = field(default_factory=dict)
    broken: dict[int, str] = field(default_factory=dict)
    """Why an image's JSON cannot be parsed."""


def read(draft: Draft) -> Iterator[Said]:
    images, at = draft.source.wanted, draft.wanted()
    pairs, from_labels_tree = _pair(draft.source.listing, images, set(map(locate, draft.options.labels)))
    pairs = sorted([*pairs, *_by_key(draft, pairs)])
    found = _Sidecars()
    with closing(ReadAhead(entry for _, entry in pairs)) as reader:
        for image, entry in pairs:
            _absorb(found, image, entry, _read(entry, reader), draft.options.encoding)
    yield Said(at, unread=found.unread, used=[entry.path for _, entry in pairs])
    for name, cells in found.columns.items():
        yield Said(at[list(cells)], columns={name: list(cells.values())})
    if found.texts:
        texts = list(found.texts.values())
        are_boxes, are_in_pixels = judge_texts(texts)
        are_boxes |= from_labels_tree and not any(map(str.strip, texts))
        field, notes = text_field(draft, are_boxes=are_boxes), Notes(has_pixel_texts=are_in_pixels)
        yield Said(at[list(found.texts)], {field.name: texts}, fields=[field], notes=notes)
        if (
            from_labels_tree and (are_boxes or are_in_pixels) and not draft.layout
        ):  # then folders are no classes
            yield unlabelled(at)
    if found.class_ids:
        labels = [str(number) if number >= 0 else None for number in found.class_ids.values()]
        notes = Notes(has_class_ids=True)
        yield Said(at[list(found.class_ids)], {"label": labels}, voids=["label"], notes=notes)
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
    stems = (posixpath.splitext(f"{root}/{image.path}")[0] for image in images)
    texts = (f"{stem}.txt" for own in stems for stem in _in_labels_tree(own))
    text = next((text for text in texts if not text.startswith(f"{root}/") and os.path.isfile(text)), None)
    if text and not draft.selection.exclude.match(posixpath.basename(text)):
        yield Said(np.arange(0), notes=Notes(boxes_outside=text))


def _pair(
    listing: Listing, images: Sequence[Entry], tables: Collection[str]
) -> tuple[list[tuple[int, Entry]], bool]:
    """Each sidecar with the number of its image, and whether any lies in a `labels` tree."""
    available = {
        (posixpath.splitext(path)[0], entry.suffix): entry
        for path, (entry, _) in listing.others.items()
        if entry.suffix in _SUFFIXES and entry.file not in tables and not entry.dangling
    }
    pairs, from_labels_tree = [], False
    for number, image in enumerate(images if available else ()):
        stems = [posixpath.splitext(image.path)[0], image.path]  # as in photo.jpg.json
        for suffix in _SUFFIXES:
            in_tree = list(_in_labels_tree(stems[0])) if suffix == ".txt" else []
            stem = next((stem for stem in (*in_tree, *stems) if (stem, suffix) in available), None)
            from_labels_tree |= stem in in_tree
            if stem is not None:
                pairs.append((number, available[stem, suffix]))
    return pairs, from_labels_tree


def _by_key(draft: Draft, pairs: Sequence[tuple[int, Entry]]) -> Iterator[tuple[int, Entry]]:
    """In a WebDataset tar, `k.output.cls` belongs to `k.input.jpg`: a member's key ends at its first dot."""
    listing, images = draft.source.listing, draft.source.wanted
    taken, served = {entry for _, entry in pairs}, {(number, entry.suffix) for number, entry in pairs}
    others = (
        entry for entry, _ in listing.others.values() if entry.suffix in _SUFFIXES and entry not in taken
    )
    if not (
        spare := [one for one in others if one.store == Tar.name or listing.shard_of(one.path) is not None]
    ):
        return
    plain = [entry for entry in spare if posixpath.basename(entry.path).count(".") == 1]
    prefix = prefix_of(draft.source.split)
    if plain != spare and draft.is_settled("members", [prefix + image.path for image in images]):
        spare = plain
    members, counts = defaultdict(list), Counter(sample_stem(image.path) for image in listing.images)
    for entry in spare:
        if listing.shard_of(entry.path) is not None or counts[sample_stem(entry.path)] == 1:
            members[sample_stem(entry.path), entry.suffix].append(entry)
    for number, image in enumerate(images if members else ()):
        for suffix in (suffix for suffix in _SUFFIXES if (number, suffix) not in served):
            own = members.get((sample_stem(image.path), suffix), [])
            if len(own) > 1 and suffix != ".json":
                raise PrepError(
                    f"{own[0].path} and {own[1].path} both belong to {image.path}; leave one kind out, as "
                    f"with --exclude '*{own[1].path.removeprefix(sample_stem(own[1].path))}'."
                )
            yield from ((number, entry) for entry in own)


def _check_few_broken(reasons: Collection[str], limit: int) -> None:
    count, shown = counted(len(reasons), "image"), some(reasons, 2)
    if len(reasons) > limit:
        raise PrepError(
            f"The JSON sidecars of {count} cannot be read: {shown}; mend them, leave all sidecars out with "
            "--exclude '*.json', or go on without those images with a higher --max-rejects."
        )
    log.warning("Filtered %s whose JSON sidecar cannot be read: %s.", count, shown)


def _in_labels_tree(stem: str) -> Iterator[str]:
    if match := _IMAGES_FOLDER.fullmatch(stem):
        yield from (f"{match[1]}{name}{match[2]}" for name in ("labels", "Labels", "LABELS"))


def _absorb(found: _Sidecars, image: int, sidecar: Entry, data: bytes, encoding: str | None) -> None:
    text = decode(data, encoding).replace("\r\n", "\n")
    if sidecar.suffix == ".txt":
        if UNREAD in text or "\0" in (text := text.rstrip("\0")):  # as UTF-16 without its mark does
            raise unreadable(sidecar.path, text)
        found.texts[image] = text
    elif sidecar.suffix == ".cls":
        if not re.fullmatch(r"-1|[0-9]{1,7}", text.strip()) or int(text) > MOST_CLASS_ID:
            raise PrepError(
                f"{sidecar.path} holds {text[:40]!r} where a class number up to {MOST_CLASS_ID:,} belongs; "
                "mend it, or leave its image out with --exclude."
            )
        found.class_ids[image] = int(text)
    else:
        _absorb_json(found, image, sidecar, text)


def _absorb_json(found: _Sidecars, image: int, sidecar: Entry, text: str) -> None:
    try:
        content = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        cause = "it may need --encoding" if UNREAD in text or "\0" in text else error
        found.broken[image] = f"{posixpath.basename(sidecar.path)} is not valid JSON ({cause})"
        return
    for key, value in (content if isinstance(content, dict) else {"json": content}).items():
        if key != "imageData" and value is not None:  # LabelMe embeds the whole original there
            cell = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            name, cell = _valid(key), _valid(cell)
            if UNREAD in name or UNREAD in cell:
                found.unread.setdefault(spelt(name), unreadable(sidecar.path, f"{name}: {cell}"))
                name, cell = spelt(name), spelt(cell)
            found.columns.setdefault(name, {})[image] = cell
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
