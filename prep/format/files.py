"""Files that appear whole or not at all, and their checksums."""

import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

import xxhash

_TEMPORARY = re.compile(r"\..+\.[0-9a-f]{12}\.tmp")
_CHUNK = 1 << 20

Synced = Literal["all", "content", "nothing"]
"""What is sure to outlast a power cut. Each sync stalls the other writers to the disk too.

With `content`, the file may vanish until its folder is next synced, but is whole if it is there.
With `nothing`, its reader must be able to tell that it is damaged.
"""


@contextmanager
def replacing(path: Path, synced: Synced = "all") -> Iterator[Path]:
    """Yield a temporary name to write to; on success, sync that file and rename it to `path`.

    The name is unique, so two processes may write the same file at once.
    """
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(6)}.tmp")
    try:
        yield temporary
        if synced != "nothing":
            sync(temporary)
        temporary.replace(path)
        if synced == "all":
            sync(path.parent)
    except OSError as error:
        # A failed write names no file, or the temporary one.
        if error.errno and error.filename in (None, str(temporary)):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise
    finally:
        temporary.unlink(missing_ok=True)


def json_bytes(value: object) -> bytes:
    return json.dumps(value, indent=1).encode("ascii") + b"\n"


def write_json(path: Path, value: object) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(json_bytes(value))


def is_temporary(name: str) -> bool:
    """Whether this is what a killed `replacing` leaves behind."""
    return _TEMPORARY.fullmatch(name) is not None


def remove_temporaries(folder: Path) -> None:
    """Remove what killed writers left in `folder`. No writer may be at work there."""
    for path in folder.glob(".*.tmp"):
        if is_temporary(path.name):
            path.unlink(missing_ok=True)


def file_checksum(path: Path) -> str:
    """The file's XXH3-64 in hexadecimal, as `xxhsum -H3` prints it."""
    with path.open("rb", buffering=0) as file:
        return stream_checksum(file)


def stream_checksum(file: IO[bytes]) -> str:
    state = xxhash.xxh3_64()
    while chunk := file.read(_CHUNK):
        state.update(chunk)
    return state.hexdigest()


def fingerprint(value: object) -> str:
    """A short name for a JSON value."""
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())[:24]


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
