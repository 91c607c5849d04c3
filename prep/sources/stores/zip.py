"""A zip, whose members are read where they lie."""

import lzma
import zipfile
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO

from prep.errors import PrepError
from prep.sources.stores.store import Archive, DamagedMember, Entry, Visit, changed, damaged, open_file

_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ENCRYPTED = 0x1
_READ_AHEAD = 1 << 10  # enough for a member's header: the next one that is wanted may lie anywhere
_FIRST_PIECE, _LARGEST_PIECE = 64 << 10, 4 << 20


class Zip(Archive):
    name = "zip"
    noun = "zip members"
    suffixes = (".zip",)
    reads_at_once = seeks = False

    def owns(self, head: bytes) -> bool:
        return head.startswith(b"PK") and head[257:262] != b"ustar"  # a tar begins with any member's name

    def can_open(self, archive: Entry) -> bool:
        return False

    def members(self, archive: Entry, held: Entry, head: bytes, visit: Visit) -> Iterator[Entry]:
        members = _directory(archive, held)
        for number, name in enumerate(visit.names.in_zip(members)):
            member = members.popleft()  # larger than its entry, which takes its room
            if member.flag_bits & _ENCRYPTED:
                raise PrepError(f"{archive.file} needs a password; unpack it and give the folder.")
            if member.compress_type not in _METHODS:
                raise PrepError(
                    f"{archive.file} uses compression method {member.compress_type}, which Python cannot "
                    "read; unpack it and give the folder."
                )
            if not name.endswith("/"):
                yield Entry(name, self.name, held.file, number, member.file_size, member.CRC, held.stamp)

    def read(self, entry: Entry, most: int | None) -> bytes:
        with _member(entry) as file:
            return file.read(-1 if most is None else most)

    def pieces(self, entry: Entry, start: int) -> Iterator[bytes]:
        with _member(entry) as file:
            file.seek(start)
            while piece := file.read(min(max(file.tell(), _FIRST_PIECE), _LARGEST_PIECE)):
                yield piece


@contextmanager
def _member(entry: Entry) -> Iterator[IO[bytes]]:
    try:
        archive = _opened(entry.file, entry.file_stamp)
        member = archive.infolist()[entry.position]
    except (zipfile.BadZipFile, IndexError):
        raise changed(entry) from None
    if (member.CRC, member.file_size) != (entry.stamp, entry.size):
        raise changed(entry)
    try:
        with archive.open(member) as file:
            yield file
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeError, OSError) as error:
        if getattr(error, "errno", None):  # the system's complaint: bz2's has no number
            raise
        raise DamagedMember(f"damaged inside the zip ({error})") from None


def _directory(archive: Entry, held: Entry) -> deque[zipfile.ZipInfo]:
    try:
        with open_file(held.file) as file, zipfile.ZipFile(file) as opened:
            return deque(opened.infolist())
    except (zipfile.BadZipFile, UnicodeDecodeError, NotImplementedError) as error:
        raise damaged(archive, error) from None


@lru_cache(maxsize=4)
def _opened(file: str, _stamp: int) -> zipfile.ZipFile:
    """Opening reads the whole directory, so a process does it once."""
    return zipfile.ZipFile(open_file(file, _READ_AHEAD))
