"""fsspec's HTTP file system, made fit for signed URLs, long downloads and servers that ignore ranges."""

import errno
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import aiohttp
import yarl
from fsspec.implementations.http import HTTPFileSystem

# Without ranges, each read fetches all that lies before it, which only a small file can afford.
MOST_SKIPPED = 64 << 20
_SILENT_SECONDS = 60


async def _client(**options: Any) -> aiohttp.ClientSession:
    """A session that gives a file's own bytes, and gives up on silence rather than after five minutes."""
    return aiohttp.ClientSession(
        **{
            "timeout": aiohttp.ClientTimeout(sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS),
            "headers": {"Accept-Encoding": "identity"},
            "auto_decompress": False,
            "trust_env": True,
            **options,
        }
    )


class WebFileSystem(HTTPFileSystem):  # type: ignore[misc]
    def __init__(self, **options: Any) -> None:
        super().__init__(get_client=_client, **options)

    def encode_url(self, url: str) -> yarl.URL:
        """A signature covers the URL as it is spelt, so what is already escaped stays so."""
        return yarl.URL(quote(url, safe="%!#$&'()*+,/:;=?@[]"), encoded=True)

    async def _info(self, url: str, **options: Any) -> Any:
        try:
            return await super()._info(url, **options)
        except FileNotFoundError as error:  # which stands for any failure here
            raise error.__cause__ or error from None

    async def _cat_file(self, url: str, start: int | None = None, end: int | None = None) -> bytes:
        if start is None or end is None:
            whole: bytes = await super()._cat_file(url)
            return whole
        headers = {**self.kwargs.get("headers", {}), "Range": f"bytes={start}-{end - 1}"}
        session = await self.set_session()
        async with session.get(self.encode_url(url), **{**self.kwargs, "headers": headers}) as answer:
            answer.raise_for_status()
            if answer.status != HTTPStatus.PARTIAL_CONTENT:
                if start > MOST_SKIPPED:
                    raise OSError(errno.ESPIPE, "the server does not serve ranges, so download the files")
                await answer.content.readexactly(start)
            data: bytes = await answer.content.readexactly(end - start)
            return data
