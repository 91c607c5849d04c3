"""A tar, whose members are stretches of bytes in a file. Links read as their targets."""

import posixpath
import tarfile
from collections.abc import Iterator

from prep.errors import PrepError
from prep.format import remote
from prep.sources.stores.spool import DECOMPRESSORS, decompressed
from prep.sources.stores.store import Archive, Entry, Visit, damaged, open_file


class Tar(Archive):
    name = "tar"
    noun = "tar members"
    suffixes = (".tar", ".tgz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz")

    def owns(self, head: bytes) -> bool:
        return True  # the oldest tars have no mark

    def can_open(self, archive: Entry) -> bool:
        return archive.suffix == ".tar"

    def members(self, archive: Entry, held: Entry, head: bytes, visit: Visit) -> Iterator[Entry]:
        opener = next((opener for magic, opener in DECOMPRESSORS.items() if head.startswith(magic)), None)
        is_plain = head[257:262] == b"ustar"  # whatever its first member's name begins with
        plain = decompressed(archive, held, opener, visit.spool) if opener and not is_plain else held
        entries: dict[str, Entry] = {}
        links: dict[str, str] = {}
        for member in _headers(archive, plain):
            name = posixpath.normpath(member.name)
            if member.issparse():
                raise PrepError(
                    f"{archive.file} stores {name} as a sparse file; unpack it and give the folder."
                )
            if member.isreg():
                at, stamp = member.offset_data, hash((archive.stamp, member.offset_data))
                entries[name] = Entry(name, self.name, plain.file, at, member.size, stamp, plain.file_stamp)
                yield entries[name]
            elif member.islnk() or member.issym():
                base = posixpath.dirname(name) if member.issym() else ""
                links[name] = posixpath.normpath(posixpath.join(base, member.linkname))
        for name, target in links.items():
            entry = entries.get(links.get(target, target))
            yield entry._replace(path=name) if entry else Entry(name, self.name, plain.file, dangling=True)

    def read(self, entry: Entry, most: int | None) -> bytes:
        wanted = entry.size if most is None else min(most, entry.size)
        if remote.is_url(entry.file):
            return remote.read_range(entry.file, entry.position, wanted)
        with open(entry.file, "rb") as file:
            file.seek(entry.position)
            if len(data := file.read(wanted)) != wanted:
                raise OSError(f"it ends inside {entry.path}")
        return data


def _headers(archive: Entry, plain: Entry) -> Iterator[tarfile.TarInfo]:
    with open_file(plain.file) as opened:
        opened.seek(plain.position)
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
