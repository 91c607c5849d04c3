"""Bytes into text, for tables, captions, JSON and the names of files.

A byte that cannot be read does not stop the decoding, since it may lie in a column that nobody uses. It
leaves a mark instead, and whoever uses a value first checks that it has none.
"""

import codecs
import re

import webencodings

from prep.errors import PrepError, UsageError
from prep.text import harmless

UNREAD = "\ufdd0"
"""Stands before the two hexadecimal digits of such a byte. Unicode keeps it out of all real text."""

_MARKING = "shardprep.mark"
_SPELT_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")


def codec(name: str | None) -> webencodings.Encoding:
    """The encoding of this name in Python or on the web.

    Where both know it, it is read as a browser would: `latin-1` as cp1252 and `shift_jis` as cp932, which
    are the supersets that Windows saves under those names.
    """
    try:
        known = codecs.lookup(name or "utf-8")
        b"\0\0\0\0".decode(known.name)  # refuses the likes of `hex`
    except (LookupError, ValueError):
        known = None
    web = webencodings.lookup(known.name if known else name)
    if web and web.name != "replacement":
        return web
    if known is None:
        raise UsageError(
            f"--encoding {name} is no encoding; give one such as cp1252, cp1251, cp932, gbk or utf-16."
        )
    return webencodings.Encoding(known.name, known)


def decode(data: bytes, encoding: str | None) -> str:
    """The text, by its byte order mark or else in `encoding`, which is UTF-8 unless given."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):  # marks that the web does not know
        return data.decode("utf-32", _MARKING)
    text: str = webencodings.decode(data, codec(encoding) if encoding else webencodings.UTF8, _MARKING)[0]
    # One option covers all files, and must not garble those in UTF-8. Misread, they come out longer.
    if encoding and UNREAD not in (plain := decode(data, None)) and len(plain) < len(text):
        return plain
    return text


def decode_name(name: str, encoding: str | None) -> str:
    """A file's name or path, with the bytes that it spells as `\\xe9` read in `encoding`."""
    if "\\x" not in name:
        return name
    parts = (
        _SPELT_BYTE.sub(lambda byte: bytes([int(byte[1], 16)]), part.encode()) for part in name.split("/")
    )
    return "/".join(decode(part, encoding) for part in parts)


def spelt(text: str) -> str:
    """Text to show or store, with each byte that could not be read as `\\xe9`."""
    return text.replace(UNREAD, "\\x")


def unreadable(where: str, text: str) -> PrepError:
    at = max(0, text.find(UNREAD) - 30)
    shown = harmless(spelt(text[at : at + 60]))
    return PrepError(
        f"{where} cannot be read as text ('{shown}'); name its encoding with --encoding, "
        "such as cp1252 (Western), cp1251 (Cyrillic), cp932 (Japanese) or gbk (Chinese)."
    )


def _mark(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "".join(f"{UNREAD}{byte:02x}" for byte in error.object[error.start : error.end]), error.end


codecs.register_error(_MARKING, _mark)
