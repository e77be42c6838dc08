"""The way out: a request goes to its server as it is, or else through the translator."""

import json
import os
import ssl
from collections.abc import AsyncGenerator, AsyncIterator
from functools import cache
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import certifi

from pytest_armeval.models.failures import CUT, UNREACHABLE, UNUSABLE, ProviderError, retry_after
from pytest_armeval.models.reading import ReplyParser
from pytest_armeval.models.request import Request
from pytest_armeval.models.translator import Translator, job_for

BODY_LIMIT = 64 << 20
_CONNECT_SECONDS = 10


class Upstream:
    """The HTTP client for all providers and the translator. It lives on the loop."""

    def __init__(self, translator: Translator) -> None:
        self._translator = translator
        self._proxy, self._trust = cache(_proxy), cache(_trust)
        # A call's place in the run is its only limit, and the trial's clock its only deadline.
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def pieces(
        self, request: Request, reading: ReplyParser, original: ReplyParser
    ) -> AsyncGenerator[bytes]:
        """The reply's bytes, each read before it is given: whole lines of a stream, or one body.

        `original` reads the provider's own reply to a translated request. Raises ProviderError.
        """
        try:
            async with await self._post(request) as reply:
                if reply.status != 200:
                    wait = retry_after(reply.headers.get("retry-after", ""))
                    raise ProviderError(reply.status, await reply.text(errors="replace"), wait)
                reading.streamed = reply.content_type == "text/event-stream"
                async for piece in _chunks(reply, reading.streamed):
                    if request.translate:
                        piece = _read_translated(piece, reading, original)
                    elif reading.streamed:
                        _read_events(piece, reading)
                    else:
                        reading.feed(piece)
                    yield piece
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise ProviderError(UNREACHABLE, str(error)) from None
        except aiohttp.ClientHttpProxyError as error:
            raise ProviderError(UNREACHABLE, f"the proxy answered {error.status}") from None
        except aiohttp.ClientError:
            if not reading.finished:
                raise ProviderError(CUT, "its reply was cut off") from None

    async def close(self) -> None:
        await self._client.close()

    async def _post(self, request: Request) -> aiohttp.ClientResponse:
        if request.translate:
            headers = {"authorization": self._translator.token}
            job = json.dumps(job_for(request))
            return await self._client.post(self._translator.url, headers=headers, data=job)
        url = request.route.url(request.path)
        headers = {"content-type": "application/json", **request.headers}
        return await self._client.post(
            url,
            params=request.query,
            headers=headers | request.route.credentials(),
            data=request.data,
            allow_redirects=False,
            proxy=None if request.route.provider == "local" else self._proxy(url),
            ssl=self._trust() if url.startswith("https") else True,
        )


def _proxy(url: str) -> str | None:
    """aiohttp's own `trust_env` would also sign requests from ~/.netrc."""
    server = urlsplit(url)
    proxy = None if proxy_bypass(server.netloc) else getproxies().get(server.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _trust() -> ssl.SSLContext:
    """As litellm has it, so that one setting serves both ways to a model."""
    context, verify = ssl.create_default_context(), os.environ.get("SSL_VERIFY", "")
    if verify.strip().lower() == "false":
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        # Some builds of Python find no certificates of their own.
        context.load_verify_locations(verify if os.path.isfile(verify) else certifi.where())
        if own := os.environ.get("SSL_CERTIFICATE"):
            context.load_cert_chain(own)
    except OSError as error:
        raise ProviderError(UNREACHABLE, f"SSL_VERIFY or SSL_CERTIFICATE: {error}") from None
    return context


async def _chunks(reply: aiohttp.ClientResponse, by_lines: bool) -> AsyncIterator[bytes]:
    held = bytearray()
    async for chunk in reply.content.iter_any():
        end = chunk.rfind(b"\n") + 1 if by_lines else 0
        if end:
            yield bytes(held + chunk[:end])
            held.clear()
        held += chunk[end:]
        if len(held) > BODY_LIMIT:
            raise ProviderError(UNUSABLE, f"its reply is longer than {BODY_LIMIT >> 20} MB")
    if held:
        yield bytes(held)


def _read_events(lines: bytes, reading: ReplyParser) -> None:
    for line in lines.splitlines():
        if line.startswith(b"data:"):
            reading.feed(line.removeprefix(b"data:"))


def _read_translated(lines: bytes, reading: ReplyParser, original: ReplyParser) -> bytes:
    """The part that is the reply. `litellm_server.py` describes the tags."""
    kept = []
    for line in lines.splitlines(keepends=True):
        match line.partition(b":"):
            case b"raw", _, data:
                original.feed(data)
            case b"stream", _, _:
                original.streamed = True
            case b"whole", _, data:
                reading.streamed = False
                reading.feed(data)
                kept.append(data)
            case b"error", _, data:
                status, message, wait = json.loads(data)
                raise ProviderError(status, message, retry_after(wait))
            case _:
                _read_events(line, reading)
                kept.append(line)
    return b"".join(kept)
