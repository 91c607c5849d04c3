"""List zips and tars. Nothing is unpacked: members are read where they lie, and their names are only text."""

import bz2
import gzip
import logging
import lzma
import posixpath
import re
import shutil
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from prep.errors import PrepError
from prep.format.files import fingerprint, replacing
from prep.sources.entries import DANGLING, IN_TAR, IN_ZIP, Entry, open_file, printable, read_entry
from prep.sources.folders import HIDDEN, is_hidden

ARCHIVE_SUFFIX = re.compile(r"\.(?:zip|tar|tgz|tbz2|txz|tar\.(?:gz|bz2|xz))$", re.IGNORECASE)

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ZIP_ENCRYPTED, _ZIP_UTF8 = 0x1, 0x800

log = logging.getLogger(__name__)


def list_archive(archive: Entry, spool: Path, skipped: Counter[str]) -> list[Entry]:
    """The files in a zip or tar, with paths relative to it. Its content decides which it is.

    A compressed tar allows no seeking, so it is decompressed once into a single plain tar in `spool`.
    """
    head = read_entry(archive, tarfile.BLOCKSIZE)
    decompress = next((opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic)), None)
    if head[257:262] == b"ustar" or not (decompress or head.startswith(b"PK")):
        members = _tar_members(archive, archive.file, archive.position)
    elif decompress:
        members = _tar_members(archive, _spooled(archive, decompress, spool), 0)
    else:
        members = _zip_members(archive)

    found: dict[str, Entry] = {}
    for member in members:
        names = [name for name in member.path.split("/") if name not in ("", ".", "..")]
        if not names or any(map(is_hidden, names)):
            skipped[HIDDEN] += 1
            continue
        path = printable("/".join(names))
        if path in found:  # as unpacking would
            skipped["replaced by a later member of the same name"] += 1
        found[path] = member._replace(path=path)
    return list(found.values())


def _zip_members(archive: Entry) -> Iterator[Entry]:
    try:
        with open_file(archive.file) as file, zipfile.ZipFile(file) as opened:
            members = opened.infolist()
    except (zipfile.BadZipFile, UnicodeDecodeError, NotImplementedError) as error:
        raise _damaged(archive, error) from None
    for number, member in enumerate(members):
        if member.flag_bits & _ZIP_ENCRYPTED:
            raise PrepError(f"{archive.file} needs a password; unpack it and give the folder.")
        if member.compress_type not in _ZIP_METHODS:
            raise PrepError(
                f"{archive.file} uses compression method {member.compress_type}, which Python cannot read; "
                "unpack it and give the folder."
            )
        name = member.filename
        if not member.flag_bits & _ZIP_UTF8:
            with suppress(UnicodeError):  # macOS and Linux write UTF-8 without saying so
                name = name.encode("cp437").decode("utf-8")
        name = name.replace("\\", "/")
        if not name.endswith("/"):
            yield Entry(name, IN_ZIP, archive.file, number, member.file_size, member.CRC, archive.stamp)


def _tar_members(archive: Entry, file: str, start: int) -> Iterator[Entry]:
    """The members of the tar that begins at `start` in `file`. Links read as their targets."""
    entries: dict[str, Entry] = {}
    links: dict[str, str] = {}
    for member in _tar_headers(archive, file, start):
        name = posixpath.normpath(member.name)
        if member.issparse():
            raise PrepError(f"{archive.file} stores {name} as a sparse file; unpack it and give the folder.")
        if member.isreg():
            stamp = hash((archive.stamp, member.offset_data))
            entries[name] = Entry(name, IN_TAR, file, member.offset_data, member.size, stamp)
            yield entries[name]
        elif member.islnk() or member.issym():
            base = posixpath.dirname(name) if member.issym() else ""
            links[name] = posixpath.normpath(posixpath.join(base, member.linkname))
    for name, target in links.items():
        entry = entries.get(links.get(target, target))
        yield entry._replace(path=name) if entry else Entry(name, DANGLING, file, 0, 0, 0)


def _tar_headers(archive: Entry, file: str, start: int) -> Iterator[tarfile.TarInfo]:
    with open_file(file) as opened:
        opened.seek(start)
        try:
            with tarfile.TarFile(fileobj=opened, encoding="utf-8") as tar:
                while member := tar.next():
                    tar.members.clear()  # type: ignore[attr-defined]  # or it would keep every header
                    yield member
                opened.seek(tar.offset)
        except tarfile.TarError as error:
            raise _damaged(archive, error) from None
        # tarfile takes a cut between members, and a damaged header, for the end.
        if opened.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise _damaged(archive, "no end marker follows the last readable member")


def _spooled(archive: Entry, decompress: Callable[[IO[bytes]], Any], spool: Path) -> str:
    plain = spool / f"{fingerprint([archive.file, archive.size, archive.stamp])}.tar"
    if not plain.exists():
        log.info("Decompressing %s into %s, until its images are read.", archive.file, spool)
        spool.mkdir(parents=True, exist_ok=True)
        with (
            open_file(archive.file) as packed,
            replacing(plain) as temporary,
            temporary.open("wb") as target,
        ):
            try:
                shutil.copyfileobj(decompress(packed), target, 1 << 20)
            except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
                if getattr(error, "errno", None):  # the system's complaint, not the decompressor's
                    raise
                raise _damaged(archive, error) from None
    return str(plain)


def _damaged(archive: Entry, cause: object) -> PrepError:
    name = f"{archive.path} in {archive.file}" if archive.kind == IN_TAR else archive.file
    return PrepError(
        f"{name} is cut short, damaged, or neither a zip nor a tar ({cause}); "
        "give a folder of images or a whole archive."
    )
