"""Names of files and folders that are not UTF-8.

Such a name keeps a fixed spelling in `path`, so it only needs reading where it is a class or must match a
table's row. A zip's is the exception: it is read at once if `--encoding` is given.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from zipfile import ZipInfo

from prep.decoding import UNREAD, decode, decode_name

_ZIP_UTF8 = 0x800
# Japanese and Chinese characters may end in the byte of a backslash.
_SURE_BACKSLASH = re.compile(r"(?<![^\0-\x7f])\\")


@dataclass
class LegacyNames:
    encoding: str | None
    _unread: dict[str, str] = field(default_factory=dict)
    """The names in zips that could not be read, by their spelling in `path`."""

    def in_zip(self, members: Collection[ZipInfo]) -> list[str]:
        """The path of each member, with `/`. What cannot be read is spelt in cp437, as the format has it."""
        names = [member.filename for member in members]
        unread = []
        for at, member in enumerate(members):
            # Python reads a name without the flag as cp437, unless the zip gives it in Unicode as well.
            is_legacy = not member.flag_bits & _ZIP_UTF8 and names[at] == member.orig_filename
            if is_legacy and not names[at].isascii():
                if UNREAD in (text := decode(names[at].encode("cp437"), self.encoding)):
                    unread.append(at)
                else:
                    names[at] = text
        paths = [name.replace("\\", "/") for name in names]
        parts_with_backslash = any(map(_SURE_BACKSLASH.search, names)) and not any("/" in n for n in names)
        for at in unread:
            paths[at] = paths[at] if parts_with_backslash else _SURE_BACKSLASH.sub("/", names[at])
            for name in paths[at].split("/"):
                if not name.isascii():
                    self._unread[name] = decode(name.encode("cp437"), self.encoding)
        return paths

    def read(self, path: str) -> str:
        """A name or path as its author meant it, with `UNREAD` where that is not known."""
        if self._unread and not path.isascii():
            return "/".join(self._unread.get(name, name) for name in path.split("/"))
        return decode_name(path, self.encoding)
