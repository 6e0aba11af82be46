"""fsspec's HTTP file system, with retries, proxies, no limit on a download's duration, and accurate errors."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from errno import ENOENT
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import aiohttp
from fsspec.asyn import sync, sync_wrapper
from fsspec.implementations.http import HTTPFileSystem
from tenacity import AsyncRetrying, Retrying
from yarl import URL

from pipeline.errors import StorageError
from pipeline.io.retries import create_retrying
from pipeline.io.urls import redact_url

MAX_ATTEMPTS = 5
INITIAL_DELAY_SECONDS = 0.5
IDLE_TIMEOUT_SECONDS = 60
CHUNK_BYTES = 2**20
GZIP_SUFFIXES = (".gz", ".tgz", ".svgz")
_REQUEST_ERRORS = (aiohttp.ClientError, TimeoutError)


def get_http_options() -> dict[str, Any]:
    """Return fsspec's storage options. By default aiohttp ends every response after 300 s and ignores proxies."""
    timeout = aiohttp.ClientTimeout(total=None, sock_connect=IDLE_TIMEOUT_SECONDS, sock_read=IDLE_TIMEOUT_SECONDS)
    return {"client_kwargs": {"timeout": timeout, "trust_env": True, "headers": {"Accept-Encoding": "identity"}}}


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, aiohttp.ClientResponseError):
        is_server_error = error.status >= 500 and error.status != HTTPStatus.NOT_IMPLEMENTED
        return is_server_error or error.status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
    return isinstance(error, _REQUEST_ERRORS) and not isinstance(error, aiohttp.InvalidURL | aiohttp.ClientSSLError)


def _create_http_retrying() -> Retrying:
    return create_retrying(_is_transient, MAX_ATTEMPTS, INITIAL_DELAY_SECONDS)


@contextmanager
def _translate_errors(url: str) -> Iterator[None]:
    """Raise `FileNotFoundError` for 404 and 410, and `StorageError` for any other failure of a request."""
    try:
        yield
    except aiohttp.ClientResponseError as error:
        status = f"HTTP {error.status} {error.message}"
        if error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
            raise FileNotFoundError(ENOENT, f"no such file ({status})", redact_url(url)) from None
        raise StorageError(f"{redact_url(url)}: the server returned {status}") from None
    except _REQUEST_ERRORS as error:
        cause = str(error).replace(url, redact_url(url)) or type(error).__name__
        raise StorageError(f"{redact_url(url)}: the request failed ({cause})") from None


class RetryingHttpFileSystem(HTTPFileSystem):  # type: ignore[misc]
    """Overrides the coroutines from which fsspec derives `info`, `ls`, `exists`, `find`, `glob` and `cat_file`."""

    def encode_url(self, url: str) -> URL:
        """Keep the percent-encoding of the query string, which a signature may cover."""
        base, separator, query = url.partition("#")[0].partition("?")
        encoded_query = quote(query, safe="%/?:@!$&'()*+,;=")
        return URL(f"{URL(base)}{separator}{encoded_query}", encoded=True)

    def stream_content(self, url: str, offset: int = 0) -> Iterator[bytes]:
        """Yield the bytes of a file from `offset`. After a transient error, the download resumes where it stopped."""
        etags: set[str | None] = set()
        with _translate_errors(url):
            for attempt in _create_http_retrying():
                with attempt:
                    for chunk in self._stream_response(url, offset, etags):
                        offset += len(chunk)
                        yield chunk

    def _stream_response(self, url: str, offset: int, etags: set[str | None]) -> Iterator[bytes]:
        response = sync(self.loop, self._request_content, url, offset)
        try:
            if response.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # the file ends at or before offset
                return
            response.raise_for_status()
            etags.add(response.headers.get("ETag"))
            if len(etags) > 1:
                raise StorageError(f"{redact_url(url)}: the file changed on the server during the download")
            skip_count = 0 if response.status == HTTPStatus.PARTIAL_CONTENT else offset
            while chunk := sync(self.loop, response.content.read, CHUNK_BYTES):
                yield chunk[skip_count:]
                skip_count = max(0, skip_count - len(chunk))
        finally:
            self.loop.call_soon_threadsafe(response.release)

    async def _request_content(self, url: str, offset: int) -> aiohttp.ClientResponse:
        # Servers label a .gz file "Content-Encoding: gzip", but its reader expects the compressed bytes.
        should_decode = not redact_url(url).lower().endswith(GZIP_SUFFIXES)
        session = await self.set_session()
        request = partial(session.get, self.encode_url(url), auto_decompress=should_decode)
        response = await request(headers={"Range": f"bytes={offset}-"} if offset else {})
        if offset and should_decode and "Content-Encoding" in response.headers:  # ranges count encoded bytes
            response.release()
            return await request()
        return response

    async def _call_with_retries(self, url: str, request: Callable[[], Awaitable[Any]]) -> Any:
        policy = _create_http_retrying()
        with _translate_errors(url):
            async for attempt in AsyncRetrying(retry=policy.retry, stop=policy.stop, wait=policy.wait, reraise=True):
                with attempt:
                    result = await request()
        return result

    async def _info(self, url: str, **options: Any) -> dict[str, Any]:
        async def request_info() -> dict[str, Any]:
            try:
                return await HTTPFileSystem._info(self, url, **options)
            except FileNotFoundError as error:  # fsspec reports every failure as a missing file
                raise error.__cause__ or error from None

        return await self._call_with_retries(url, request_info)

    async def _exists(self, path: str, **options: Any) -> bool:
        try:
            await self._info(path)
        except FileNotFoundError:
            return False
        return True

    async def _cat_file(self, url: str, start: int | None = None, end: int | None = None, **options: Any) -> bytes:
        return await self._call_with_retries(url, partial(super()._cat_file, url, start, end, **options))

    async def _ls(self, url: str, detail: bool = True, **options: Any) -> list[Any]:
        return await self._call_with_retries(url, partial(super()._ls, url, detail, **options))

    ls = sync_wrapper(_ls)

    def _walk(self, path: str, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
        """By default fsspec treats a directory that cannot be listed as empty."""

        def raise_unless_missing(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        return super()._walk(path, *arguments, **options | {"on_error": raise_unless_missing})
