"""List zips and tars. Nothing is unpacked: members are read where they lie, and their names are only text."""

import posixpath
import re
import tarfile
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from prep.errors import PrepError
from prep.format import remote
from prep.sources.entries import (
    DANGLING,
    IN_TAR,
    IN_ZIP,
    LOOSE,
    Entry,
    check_unchanged,
    open_file,
    printable,
    read_entry,
)
from prep.sources.folders import HIDDEN, is_hidden
from prep.sources.names import LegacyNames
from prep.sources.spool import DECOMPRESSORS, damaged, decompressed, downloaded

ARCHIVE_SUFFIX = re.compile(r"\.(?:zip|tar|tgz|tbz2|txz|tar\.(?:gz|bz2|xz))$", re.IGNORECASE)

_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ZIP_ENCRYPTED = 0x1


def list_archive(archive: Entry, spool: Path, skipped: Counter[str], legacy: LegacyNames) -> list[Entry]:
    """The files in a zip or tar, with paths relative to it. Its content decides which it is."""
    # Where its bytes are read from: the archive itself, or a copy in `spool`, which nothing else writes.
    held = downloaded(archive, spool) if remote.is_web(archive.file) else archive
    head = read_entry(held, tarfile.BLOCKSIZE)
    decompress = next((opener for magic, opener in DECOMPRESSORS.items() if head.startswith(magic)), None)
    if head[257:262] == b"ustar" or not (decompress or head.startswith(b"PK")):
        members = _tar_members(archive, held)
    elif decompress:
        members = _tar_members(archive, decompressed(archive, held, decompress, spool))
    else:
        members = _zip_members(archive, held, legacy)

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
    check_unchanged(held)
    return list(found.values())


def _zip_members(archive: Entry, held: Entry, legacy: LegacyNames) -> Iterator[Entry]:
    try:
        with open_file(held.file) as file, zipfile.ZipFile(file) as opened:
            members = opened.infolist()
    except (zipfile.BadZipFile, UnicodeDecodeError, NotImplementedError) as error:
        raise damaged(archive, error) from None
    for number, (member, name) in enumerate(zip(members, legacy.in_zip(members), strict=True)):
        if member.flag_bits & _ZIP_ENCRYPTED:
            raise PrepError(f"{archive.file} needs a password; unpack it and give the folder.")
        if member.compress_type not in _ZIP_METHODS:
            raise PrepError(
                f"{archive.file} uses compression method {member.compress_type}, which Python cannot read; "
                "unpack it and give the folder."
            )
        if not name.endswith("/"):
            yield Entry(name, IN_ZIP, held.file, number, member.file_size, member.CRC, held.stamp)


def _tar_members(archive: Entry, held: Entry) -> Iterator[Entry]:
    """Links read as their targets."""
    file, file_stamp = held.file, held.stamp if held.kind == LOOSE else held.archive_stamp
    entries: dict[str, Entry] = {}
    links: dict[str, str] = {}
    for member in _tar_headers(archive, file, held.position):
        name = posixpath.normpath(member.name)
        if member.issparse():
            raise PrepError(f"{archive.file} stores {name} as a sparse file; unpack it and give the folder.")
        if member.isreg():
            stamp = hash((archive.stamp, member.offset_data))
            entries[name] = Entry(name, IN_TAR, file, member.offset_data, member.size, stamp, file_stamp)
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
            raise damaged(archive, error) from None
        # tarfile takes a cut between members, and a damaged header, for the end.
        if opened.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise damaged(archive, "no end marker follows the last readable member")
