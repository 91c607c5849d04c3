"""Reading the samples of one WebDataset shard, from front to back, and noticing where it is damaged."""

import errno
import io
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any, Self

import numpy as np
from PIL import Image

from loaders.pixels.pictures import FORMATS, Decoded
from prep.format import UNLABELLED, Field, Schema, ShardError, remote, without_secrets

SCHEMA = Schema(
    (
        Field("image", "image", "jpg"),
        Field("label", "class", "cls"),
        Field("text", "text", "txt"),
        Field("mask", "mask", "mask.png"),
    )
)
"""What WebDataset's conventions let a sample have."""

_EXTENSIONS = SCHEMA.members
_IMAGES = ("jpg", "jpeg", "png", "webp")
_READ_AHEAD = 8 << 20
_PIPE = "pipe:"


def shown(url: str) -> str:
    """A shard's address without its secrets. Of a command, that is the program and its tars."""
    if not url.startswith(_PIPE):
        return without_secrets(url)
    program, *words = (without_secrets(word.strip("'\"")) for word in url.split())
    return " ".join([program.partition("=")[0], "...", *filter(is_tar, words)])


def is_tar(url: str) -> bool:
    return without_secrets(url).endswith((".tar", ".tar.gz", ".tgz"))


def read_shard(url: str) -> Iterator["TarRecord"]:
    from webdataset.tariterators import group_by_keys

    try:
        with _open(url) as stream:
            yield from map(TarRecord, group_by_keys(_members(stream, shown(url))))
    except Exception as error:  # whatever tarfile, gzip or a download raises
        if url.startswith(_PIPE) and isinstance(error, OSError):
            cause = "its command failed"  # which the error quotes in full
        else:
            cause = getattr(error, "strerror", None) or str(error.args[0] if error.args else error)
        raise ShardError(f"Cannot read {shown(url)} ({cause}): fetch the shard again.") from None


def _open(url: str) -> IO[bytes]:
    if url.startswith(_PIPE):
        from webdataset import gopen

        return gopen(url)  # type: ignore[no-any-return]
    if remote.is_web(url) and not _is_read_in_ranges(url):
        from prep.format.web import WebFileSystem

        return WebFileSystem().open(url, block_size=0)  # type: ignore[no-any-return]
    if remote.is_url(url):
        return remote.open_object(url, _READ_AHEAD)
    return open(url.removeprefix("file:"), "rb")


def _is_read_in_ranges(url: str) -> bool:
    """Ranges can be retried, so only a large shard on a server without them comes in one request."""
    from prep.format.web import MOST_SKIPPED  # late, since aiohttp is slow to import

    try:
        if (last := remote.size(url) - 1) > MOST_SKIPPED:
            remote.read_range(url, last, 1)
    except OSError as error:
        if error.errno != errno.ESPIPE:
            raise
        return False
    return True


class _Header(tarfile.TarInfo):
    """`tarfile` takes any header that it cannot read, and a missing one, for the end of the archive."""

    @classmethod
    def fromtarfile(cls, tar: Any) -> Self:
        try:
            return super().fromtarfile(tar)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            while rest := tar.fileobj.read(tarfile.RECORDSIZE):
                if any(rest):
                    raise tarfile.ReadError(f"a blank header at byte {tar.offset:,}") from None
            raise
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(f"{error} at byte {tar.offset:,}") from None


def _members(stream: IO[bytes], url: str) -> Iterator[dict[str, Any]]:
    """As webdataset's `tar_file_expander` gives them, which has no way to take another kind of header."""
    with tarfile.open(fileobj=stream, mode="r|*", tarinfo=_Header) as tar:
        while member := tar.next():
            top = member.name.partition("/")[0]
            is_about_the_shard = top.startswith("__") and top.endswith("__")
            if member.isreg() and not is_about_the_shard and (file := tar.extractfile(member)):
                yield {"fname": member.name, "data": file.read(), "__url__": url}
            tar.members.clear()  # type: ignore[attr-defined]


@dataclass
class TarRecord:
    members: dict[str, Any]

    def has(self, name: str) -> bool:
        return _EXTENSIONS[name] in self.members

    def picture(self) -> Decoded:
        # With no checksum to vouch for the bytes, Pillow decodes all of them, and strictly.
        return Decoded(np.array(self._image(_IMAGES).convert("RGB")))

    def opened(self, name: str) -> Image.Image:
        return self._image([_EXTENSIONS[name]])

    def member(self, name: str, default: bytes) -> bytes:
        return bytes(self.members.get(_EXTENSIONS[name], default))

    def number(self, name: str) -> int:
        return int(self.members.get(_EXTENSIONS[name], UNLABELLED))

    def path(self) -> str:
        return str(self.members["__key__"])

    def _image(self, extensions: Sequence[str]) -> Image.Image:
        data = next(filter(None, map(self.members.get, extensions)), None)
        if data is None:
            raise self.error(f"has no {' or '.join(extensions)}")
        try:
            image = Image.open(io.BytesIO(data), formats=FORMATS)
            image.load()
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise self.error(f"cannot be decoded ({error})") from error
        return image

    def error(self, what: str) -> ShardError:
        return ShardError(
            f"Sample {self.members['__key__']} in {self.members['__url__']} {what}: "
            "mend the shard, or pass it through `prep run`."
        )
