"""What a worker does: read some originals, and pack the resized images into one part."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest, xxh3_128_digest

from prep.errors import PrepError
from prep.format.files import replacing
from prep.format.tar import TarWriter
from prep.images import PixelSettings, Undecodable, prepare
from prep.locks import file_lock
from prep.sources.entries import DamagedMember, Entry, read_entry

MOST_FILE_BYTES = 4 << 30
_HUGE_FILE_BYTES = 256 << 20

Outcome = dict[str, Any]
"""A row of a receipt; see `prep.stages.resize.receipts`."""


class Original(NamedTuple):
    image: Entry
    mask: Entry | None
    known_content: bytes | None
    """The content of an earlier file that this one may turn out to equal, and then needs no decoding."""


@dataclass(frozen=True)
class Part:
    path: Path
    originals: list[Original]
    settings: PixelSettings
    huge_lock: Path
    """Taken for a huge image, so that a machine holds one at a time."""


def resize_part(part: Part) -> list[Outcome]:
    with replacing(part.path) as temporary, temporary.open("wb", buffering=1 << 20) as file:
        tar = TarWriter(file)
        outcomes = []
        for number, original in enumerate(part.originals):
            try:
                outcomes.append(_resize(original, part, tar, b"%06d" % number))
            except MemoryError:
                raise PrepError(
                    f"Memory ran out while decoding {original.image.path}; free some, or reject such images "
                    "with a lower --max-pixels."
                ) from None
        tar.finish()
    return outcomes


def _resize(original: Original, part: Part, tar: TarWriter, name: bytes) -> Outcome:
    if original.image.size > MOST_FILE_BYTES:
        return _unread(original, f"the file is over {MOST_FILE_BYTES >> 30} GiB")
    lock = partial(file_lock, part.huge_lock)
    huge = original.image.size > _HUGE_FILE_BYTES
    whole_time: AbstractContextManager[object] = lock() if huge else nullcontext()
    with whole_time:
        try:
            data = read_entry(original.image)
            mask = read_entry(original.mask) if original.mask else None
        except DamagedMember as error:
            return _unread(original, str(error))
        digest = xxh3_128_digest(data)
        content = digest if mask is None else xxh3_128_digest(digest + xxh3_128_digest(mask))
        if content == original.known_content:
            return {"content": content}
        try:
            prepared = prepare(data, part.settings, mask=mask, exclusive=nullcontext if huge else lock)
        except Undecodable as error:
            return {"content": content, "decoded": False, "reason": str(error)}

    outcome = {
        "content": content,
        "decoded": True,
        "reason": prepared.warning,
        "digest": digest,
        "original_bytes": len(data),
        "original_width": prepared.original_width,
        "original_height": prepared.original_height,
        "lossless": prepared.lossless,
        "width": prepared.width,
        "height": prepared.height,
        "part": part.path.stem,
        "offset": tar.add(b"%b.%b" % (name, part.settings.encode.encode()), prepared.image),
        "length": len(prepared.image),
        "checksum": xxh3_64_intdigest(prepared.image),
    }
    if prepared.mask is not None:
        outcome["mask_offset"] = tar.add(name + b".mask.png", prepared.mask)
        outcome["mask_length"] = len(prepared.mask)
        outcome["mask_checksum"] = xxh3_64_intdigest(prepared.mask)
    return outcome


def _unread(original: Original, reason: str) -> Outcome:
    """A reject whose content is unknown. It gets one that nothing else has."""
    content = xxh3_128_digest(ascii(original[:2]).encode())
    return {"content": content, "decoded": False, "reason": reason}
