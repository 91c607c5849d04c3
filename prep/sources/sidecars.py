"""The small files that describe one image each: captions, JSON, WebDataset classes and YOLO boxes."""

import json
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice

from prep.decoding import UNREAD, decode, spelt, unreadable
from prep.errors import PrepError
from prep.sources.entries import DANGLING, DamagedMember, Entry, ReadAhead
from prep.sources.layout import IMAGE_FOLDERS
from prep.sources.listing import Listing, sample_stem

MOST_BYTES = 64 << 20
MOST_COLUMNS = 500
MOST_CLASS_ID = 1_000_000

_TRIED_FOR_BOXES = 100
_SUFFIXES = (".txt", ".json", ".cls")
_NUMBER = r"-?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_BOX_LINE = re.compile(rf"\s*\d+(?:\.0*)?(?:\s+{_NUMBER}){{4,}}\s*")
_IMAGES_FOLDER = re.compile(
    rf"(.*(?:^|/))(?:{'|'.join(sorted(IMAGE_FOLDERS))})(/.*)", re.IGNORECASE | re.DOTALL
)


@dataclass
class Sidecars:
    """What the sidecars say, by the image's path."""

    texts: dict[str, str] = field(default_factory=dict)
    class_ids: dict[str, int] = field(default_factory=dict)
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    """By column, then by path."""
    unread: dict[str, PrepError] = field(default_factory=dict)
    """The columns that could not be decoded, with the error that publishing each would be."""
    broken: dict[str, str] = field(default_factory=dict)
    """Why an image's JSON cannot be parsed."""
    used: set[str] = field(default_factory=set)
    """The paths of the sidecars themselves."""
    from_labels_tree: bool = False
    """Whether the texts came from a `labels` tree beside the `images` tree."""
    are_boxes: bool = False
    """Whether the texts are YOLO rows: a class number and at least four more numbers."""
    are_in_pixels: bool = False


def read_sidecars(
    listing: Listing, images: Sequence[Entry], tables: frozenset[str], encoding: str | None
) -> Sidecars:
    """Read the sidecars of these images. The files named in `tables` are label tables, and no sidecars."""
    available = {
        (posixpath.splitext(path)[0], entry.suffix): entry
        for path, (entry, _) in listing.others.items()
        if entry.suffix in _SUFFIXES and entry.file not in tables and entry.kind != DANGLING
    }
    found = Sidecars()
    pairs = []
    for image in images if available else ():
        stems = list(_stems(image.path, in_shard=listing.shard_of(image.path) is not None))
        for suffix in _SUFFIXES:
            in_tree = list(_in_labels_tree(stems[0])) if suffix == ".txt" else []
            stem = next((stem for stem in (*in_tree, *stems) if (stem, suffix) in available), None)
            found.from_labels_tree |= stem in in_tree
            if stem is not None:
                pairs.append((image.path, available[stem, suffix]))
    with closing(ReadAhead(entry for _, entry in pairs)) as reader:
        for path, entry in pairs:
            found.used.add(entry.path)
            _absorb(found, path, entry, _read(entry, reader), encoding)
    found.are_boxes, found.are_in_pixels = judge_texts(found.texts.values())
    found.are_boxes |= found.from_labels_tree and not any(map(str.strip, found.texts.values()))
    return found


def boxes_outside(root: str, images: Iterable[Entry]) -> str | None:
    """A text in a `labels` tree outside `root`, as when that is the `images/train` of a data.yaml."""
    for image in islice(images, _TRIED_FOR_BOXES):
        for stem in _in_labels_tree(posixpath.splitext(f"{root}/{image.path}")[0]):
            if not stem.startswith(f"{root}/") and os.path.isfile(f"{stem}.txt"):
                return f"{stem}.txt"
    return None


def judge_texts(texts: Iterable[str]) -> tuple[bool, bool]:
    """Whether they are YOLO rows, and whether they seem to hold coordinates in pixels."""
    rows = [text.strip().partition("\n")[0] for text in texts if text.strip()]
    return _most(rows, _BOX_LINE.fullmatch), _most(rows, _holds_pixels)


def _most(rows: Sequence[str], holds: Callable[[str], object]) -> bool:
    return 2 * sum(bool(holds(row)) for row in rows) > len(rows)


def _holds_pixels(row: str) -> bool:
    """Whether a row is mostly numbers, and after any class some are too large for shares of a side."""
    fields = re.split(r"[\s,;]+", row)
    numbers = [float(field) for field in fields[1:] if re.fullmatch(_NUMBER, field)]
    return len(numbers) >= max(3, len(fields) / 2) and max(map(abs, numbers)) > 2


def _stems(path: str, *, in_shard: bool) -> Iterator[str]:
    yield posixpath.splitext(path)[0]
    yield path  # photo.jpg.json
    if in_shard:
        yield sample_stem(path)


def _in_labels_tree(stem: str) -> Iterator[str]:
    if match := _IMAGES_FOLDER.fullmatch(stem):
        yield from (f"{match[1]}{name}{match[2]}" for name in ("labels", "Labels", "LABELS"))


def _absorb(found: Sidecars, path: str, sidecar: Entry, data: bytes, encoding: str | None) -> None:
    text = decode(data, encoding).replace("\r\n", "\n")
    if sidecar.suffix == ".txt":
        if UNREAD in text or "\0" in (text := text.rstrip("\0")):  # as UTF-16 without its mark does
            raise unreadable(sidecar.path, text)
        found.texts[path] = text
    elif sidecar.suffix == ".cls":
        if not re.fullmatch(r"-1|[0-9]{1,7}", text.strip()) or int(text) > MOST_CLASS_ID:
            raise PrepError(
                f"{sidecar.path} holds {text[:40]!r} where a class number up to {MOST_CLASS_ID:,} belongs; "
                "mend it, or leave its image out with --exclude."
            )
        found.class_ids[path] = int(text)
    else:
        _absorb_json(found, path, sidecar, text)


def _absorb_json(found: Sidecars, path: str, sidecar: Entry, text: str) -> None:
    try:
        content = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        cause = "it may need --encoding" if UNREAD in text or "\0" in text else error
        found.broken[path] = f"{posixpath.basename(sidecar.path)} is not valid JSON ({cause})"
        return
    for key, value in (content if isinstance(content, dict) else {"json": content}).items():
        if key != "imageData" and value is not None:  # LabelMe embeds the whole original there
            cell = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            name, cell = _valid(key), _valid(cell)
            if UNREAD in name or UNREAD in cell:
                found.unread.setdefault(spelt(name), unreadable(sidecar.path, f"{name}: {cell}"))
                name, cell = spelt(name), spelt(cell)
            found.columns.setdefault(name, {})[path] = cell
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
