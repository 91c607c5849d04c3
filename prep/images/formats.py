"""Tell what a file is from its first bytes.

Content decides the format, never the name. Kinds that we recognise but do not decode are listed too, so that
such a file ends as a rejected row that says what it is, and is not passed over as "not an image".
"""

import re
from dataclasses import dataclass

from prep.images.model import Undecodable

_HEAD = 64


@dataclass(frozen=True)
class _Kind:
    name: str
    signature: bytes
    suffixes: str
    decoded: bool = False


def _brand(names: bytes) -> bytes:
    """An ISO media file that lists one of these brands, as its major brand or a compatible one."""
    return rb"\0\0..ftyp(?:....){0,13}?(?:" + names + b")"


# First match wins: raw files borrow TIFF's signature, and AVIF files also list HEIF's brands.
_KINDS = (
    _Kind("JPEG", rb"\xff\xd8\xff", "jpg jpeg jpe jfif jif pjpeg pjp mpo", decoded=True),
    _Kind("PNG", rb"\x89PNG\r\n\x1a\n", "png apng", decoded=True),
    _Kind("WebP", rb"RIFF....WEBP", "webp", decoded=True),
    _Kind("GIF", rb"GIF8[79]a", "gif", decoded=True),
    _Kind("BMP", rb"BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\0\0\0", "bmp", decoded=True),
    _Kind("PNM", rb"P[1-6f]\s+(?:#|\d+\s+[\d#])", "pnm pbm pgm ppm pfm", decoded=True),
    _Kind(
        "camera raw",
        rb"II\*\0....CR\x02|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD-RAW|FOVb|\0MRM|II....HEAPCCDR|" + _brand(b"crx "),
        "cr2 cr3 crw nef nrw arw sr2 srf dng orf rw2 raf pef srw x3f mrw 3fr erf kdc iiq rwl",
    ),
    _Kind("TIFF", rb"II[*+]\0|MM\0[*+]", "tif tiff", decoded=True),
    _Kind("AVIF", _brand(b"avi[fs]"), "avif avifs", decoded=True),
    _Kind("HEIF", _brand(b"he[iv][cxms]|mif1|msf1"), "heic heif hif heics heifs", decoded=True),
    _Kind("JPEG XL", rb"\xff\x0a|\0\0\0\x0cJXL \r\n\x87\n", "jxl"),
    _Kind("JPEG 2000", rb"\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51", "jp2 j2k j2c jpf jpx"),
    _Kind("JPEG XR", rb"II\xbc\x01", "jxr wdp"),
    _Kind("Photoshop", rb"8BPS\0[\x01\x02]", "psd psb"),
    _Kind("OpenEXR", rb"v/1\x01", "exr"),
    # .hdr is also the text header of ENVI and Analyze data.
    _Kind("Radiance HDR", rb"#\?(?:RADIANCE|RGBE)", ""),
    _Kind("colour PFM", rb"PF\s+\d+\s+\d", ""),
    _Kind("PAM", rb"P7\n(?:#|WIDTH|HEIGHT)", "pam"),
    _Kind("QOI", rb"qoif", "qoi"),
    _Kind("DirectDraw", rb"DDS \x7c\0\0\0", "dds"),
    # .ico files are folder litter more than data.
    _Kind("icon", rb"\0\0\x01\0[\x01-\x20]\0...\0[\0\x01]\0", ""),
    _Kind("SVG", rb"\s*<svg[\s>]", "svg"),
)
_SIGNATURES = [(re.compile(kind.signature, re.DOTALL), kind) for kind in _KINDS]

IMAGE_SUFFIXES = frozenset(f".{suffix}" for kind in _KINDS for suffix in kind.suffixes.split()) | {
    ".tga",
    ".pcx",
}

_IMPOSTORS = (
    (rb"version https://git-lfs", "a Git LFS pointer, not the image; run `git lfs pull`"),
    (rb"(?is).*?<svg[\s>]", "SVG files are not read; convert it to PNG or JPEG"),
    (rb"(?is).*?<(?:!doctype html|html|head|body)", "a web page, not an image; download it again"),
    (rb"\0{64}", "the file starts with nothing but zero bytes; copy it again"),
)


def _kind(head: bytes) -> _Kind | None:
    return next((kind for signature, kind in _SIGNATURES if signature.match(head, 0, _HEAD)), None)


def looks_like_image(head: bytes) -> bool:
    """Whether a file that starts with these 64 bytes is an image, of a kind that we decode or not."""
    return _kind(head) is not None


def identify(data: bytes) -> str:
    """The name of the file's format. Raises `Undecodable` unless it is one that we decode."""
    if not data:
        raise Undecodable("the file is empty")
    kind = _kind(data)
    if kind is None:
        for signature, reason in _IMPOSTORS:
            if re.match(signature, data[:1024]):
                raise Undecodable(reason)
        raise Undecodable("not a JPEG, PNG, WebP, AVIF, HEIF, TIFF, BMP, GIF or PNM image")
    if not kind.decoded:
        raise Undecodable(f"{kind.name} files are not read; convert it to PNG or JPEG")
    return kind.name
