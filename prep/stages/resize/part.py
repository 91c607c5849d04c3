"""What a worker does: read some originals, and pack the resized images into one part."""

import socket
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from xxhash import xxh3_64_intdigest, xxh3_128_digest

from prep.errors import PrepError
from prep.format.files import replacing
from prep.format.tar import TarWriter
from prep.images import Conventions, Encoded, PixelSettings, Prepared, Undecodable, picture_bytes
from prep.images.formats import identify
from prep.images.frame import Follower
from prep.locks import file_lock
from prep.sources.entries import DamagedMember, Entry, ReadAhead, digest_of
from prep.stages.resize.guard import Decode, Job, Quarantine, TimedOut, decode_here

MOST_FILE_BYTES = 4 << 30
_HUGE_FILE_BYTES = 256 << 20
_HUGE_LOCK = f"huge-image-{socket.gethostname()}.lock"  # a machine holds one huge image at a time

Outcome = dict[str, Any]
"""A row of a receipt; see `prep.stages.resize.receipts`."""


class Original(NamedTuple):
    image: Entry
    followers: tuple[Entry | None, ...]
    """One for each of the part's."""
    known_content: bytes | None
    """The content of an earlier file that this one may turn out to equal, and then needs no decoding."""

    @property
    def files(self) -> list[Entry]:
        return [self.image, *filter(None, self.followers)]


class Following(NamedTuple):
    """A field whose file is given its image's geometry."""

    name: str
    follow: Follower
    extension: str
    place: tuple[str, ...]
    """The columns for its offset, length and checksum."""


@dataclass(frozen=True)
class Part:
    path: Path
    originals: list[Original]
    followers: list[Following]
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
    with ExitStack() as stack:
        # An attempt that left its mark died, perhaps of one of these files.
        decode = stack.enter_context(closing(Quarantine())).decode if started.exists() else decode_here
        started.touch()
        stack.callback(started.unlink, missing_ok=True)
        temporary = stack.enter_context(replacing(part.path, "content"))  # its receipt syncs the folder
        return list(pack(part, decode, stack.enter_context(temporary.open("wb", buffering=1 << 20))))


def pack(part: Part, decode: Decode, file: BinaryIO) -> Generator[Outcome, None, None]:
    """Write the part to `file`, one original at a time."""
    tar = TarWriter(file)
    with closing(ReadAhead(entry for original in part.originals for entry in original.files)) as reader:
        for number, original in enumerate(part.originals):
            try:
                yield _resize(original, part, reader, decode, tar, b"%06d" % number)
            except MemoryError:
                raise PrepError(
                    f"Memory ran out while decoding {original.image.path}; free some, or reject such images "
                    "with a lower --max-pixels."
                ) from None
    tar.finish()


def _resize(
    original: Original, part: Part, reader: ReadAhead, decode: Decode, tar: TarWriter, name: bytes
) -> Outcome:
    if any(entry.size > MOST_FILE_BYTES and entry.inside is None for entry in original.files):
        return _unread(original, f"the file is over {MOST_FILE_BYTES >> 30} GiB")
    lock, huge = part.huge_lock, original.image.size > _HUGE_FILE_BYTES
    with file_lock(lock) if huge else nullcontext():
        try:
            data = reader.picture(original.image)
            others = [entry and reader.picture(entry) for entry in original.followers]
        except (DamagedMember, Undecodable) as error:
            return _unread(original, str(error))
        digest, content = _digests(data, others, [field.name for field in part.followers])
        if content == original.known_content:
            return {"content": content}
        followers = [
            (field.name, field.follow, other)
            for field, other in zip(part.followers, others, strict=True)
            if other is not None
        ]
        try:
            prepared = decode(
                Job(data, followers, part.settings, part.timeout, None if huge else lock, part.conventions)
            )
        except Undecodable as error:
            timeout = part.timeout if isinstance(error, TimedOut) else None
            return {"content": content, "decoded": False, "reason": str(error), "timeout": timeout}

    traits = prepared.traits.to_text()
    return {
        "content": content,
        "decoded": True,
        "reason": prepared.warning,
        "digest": digest,
        "traits": traits,
        "treatment": part.conventions.treatment(prepared.traits) if traits else None,
        "original_bytes": picture_bytes(data) if isinstance(data, bytes) else original.image.size,
        "original_width": prepared.original_width,
        "original_height": prepared.original_height,
        "lossless": prepared.lossless,
        "original_format": identify(data) if isinstance(data, bytes) else None,
        "original_mode": prepared.mode,
        "measures": prepared.measures,
        "counts": prepared.counts,
        "orientation": prepared.orientation,
        "width": prepared.width,
        "height": prepared.height,
        **_store(prepared, part, tar, name),
    }


def _digests(data: Encoded, followers: Sequence[Encoded | None], names: Sequence[str]) -> tuple[bytes, bytes]:
    """Of the image alone, and of its content, which includes the files that follow it."""
    content = digest = digest_of(data)
    for name, follower in zip(names, followers, strict=True):
        if follower is not None:
            role = b"" if name == "mask" else name.encode()  # a mask's is as the first receipts spelt it
            content = xxh3_128_digest(content + digest_of(follower) + role)
    return digest, content


def _store(prepared: Prepared, part: Part, tar: TarWriter, name: bytes) -> Outcome:
    """Add the image and its followers to the part, and say where they are."""
    outcome: Outcome = {
        "part": part.name,
        "offset": tar.add(b"%b.%b" % (name, part.settings.encode.encode()), prepared.image),
        "length": len(prepared.image),
        "checksum": xxh3_64_intdigest(prepared.image),
    }
    for field in part.followers:
        if (stored := prepared.followers.get(field.name)) is not None:
            offset = tar.add(b"%b.%b" % (name, field.extension.encode()), stored)
            outcome |= zip(field.place, (offset, len(stored), xxh3_64_intdigest(stored)), strict=True)
    return outcome


def _unread(original: Original, reason: str) -> Outcome:
    """A reject whose content is unknown. It gets one that nothing else has."""
    content = xxh3_128_digest(ascii(original.files).encode())
    return {"content": content, "decoded": False, "reason": reason}
