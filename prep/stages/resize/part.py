"""What a worker does: read some originals, and pack the resized images into one part."""

import socket
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest, xxh3_128_digest

from prep.errors import PrepError
from prep.format.files import replacing
from prep.format.tar import TarWriter
from prep.images import Conventions, PixelSettings, Prepared, Undecodable, picture_bytes
from prep.locks import file_lock
from prep.sources.entries import DamagedMember, Entry, ReadAhead
from prep.stages.resize.guard import Decode, Job, Quarantine, TimedOut, decode_here

MOST_FILE_BYTES = 4 << 30
_HUGE_FILE_BYTES = 256 << 20
_HUGE_LOCK = f"huge-image-{socket.gethostname()}.lock"  # a machine holds one huge image at a time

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
    conventions: Conventions
    timeout: int
    lock_folder: Path

    @cached_property
    def name(self) -> str:
        return self.path.stem

    @cached_property
    def huge_lock(self) -> Path:
        return self.lock_folder / _HUGE_LOCK


def resize_part(part: Part) -> list[Outcome]:
    started = part.path.with_suffix(".started")
    files = (entry for original in part.originals for entry in original[:2] if entry)
    with ExitStack() as stack:
        # An attempt that left its mark died, perhaps of one of these files.
        decode = stack.enter_context(closing(Quarantine())).decode if started.exists() else decode_here
        started.touch()
        stack.callback(started.unlink, missing_ok=True)
        reader = stack.enter_context(closing(ReadAhead(files)))
        temporary = stack.enter_context(replacing(part.path, "content"))  # its receipt syncs the folder
        tar = TarWriter(stack.enter_context(temporary.open("wb", buffering=1 << 20)))
        outcomes = []
        for number, original in enumerate(part.originals):
            try:
                outcomes.append(_resize(original, part, reader, decode, tar, b"%06d" % number))
            except MemoryError:
                raise out_of_memory(original) from None
        tar.finish()
    return outcomes


def _resize(
    original: Original, part: Part, reader: ReadAhead, decode: Decode, tar: TarWriter, name: bytes
) -> Outcome:
    if reason := too_large(original):
        return _unread(original, reason)
    lock, huge = part.huge_lock, original.image.size > _HUGE_FILE_BYTES
    with file_lock(lock) if huge else nullcontext():
        try:
            data = reader.read(original.image)
            mask = reader.read(original.mask) if original.mask else None
        except DamagedMember as error:
            return _unread(original, str(error))
        digest, content = digests(data, mask)
        if content == original.known_content:
            return {"content": content}
        try:
            prepared = decode(
                Job(data, mask, part.settings, part.timeout, None if huge else lock, part.conventions)
            )
        except Undecodable as error:
            timeout = part.timeout if isinstance(error, TimedOut) else None
            return {"content": content, "decoded": False, "reason": str(error), "timeout": timeout}

    stored = store(prepared, data, tar, name, part.settings)
    if stored["traits"]:
        stored["treatment"] = part.conventions.treatment(prepared.traits)
    return {**stored, "content": content, "reason": prepared.warning, "digest": digest, "part": part.name}


def too_large(original: Original) -> str | None:
    """Why the image is rejected unread, if it is."""
    if any(entry and entry.size > MOST_FILE_BYTES for entry in original[:2]):
        return f"the file is over {MOST_FILE_BYTES >> 30} GiB"
    return None


def digests(data: bytes, mask: bytes | None) -> tuple[bytes, bytes]:
    """Of the image alone, and of its content, which includes the mask."""
    digest = xxh3_128_digest(data)
    return digest, digest if mask is None else xxh3_128_digest(digest + xxh3_128_digest(mask))


def out_of_memory(original: Original) -> PrepError:
    return PrepError(
        f"Memory ran out while decoding {original.image.path}; free some, or reject such images "
        "with a lower --max-pixels."
    )


def store(prepared: Prepared, data: bytes, tar: TarWriter, name: bytes, settings: PixelSettings) -> Outcome:
    """Add what was made of the original `data` to a part, and say what and where it is."""
    outcome: Outcome = {
        "decoded": True,
        "traits": prepared.traits.to_text(),
        "original_bytes": picture_bytes(data),
        "original_width": prepared.original_width,
        "original_height": prepared.original_height,
        "lossless": prepared.lossless,
        "width": prepared.width,
        "height": prepared.height,
        "offset": tar.add(b"%b.%b" % (name, settings.encode.encode()), prepared.image),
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
