"""One prompt's requests: each is counted, sent to the cell's model and streamed back."""

import asyncio
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from aiohttp import web

from pytest_armeval.errors import ArmevalError, LimitReached, TrialError
from pytest_armeval.models.catalog import without_options
from pytest_armeval.models.failures import ErrorKind, HandedBack, ProviderError
from pytest_armeval.models.gateway_mcp import CallTool
from pytest_armeval.models.models import Models
from pytest_armeval.models.reading import ReplyParser
from pytest_armeval.models.request import Request
from pytest_armeval.models.routes import Route
from pytest_armeval.models.usage import TrialUsage
from pytest_armeval.records import Endpoint, Tool, Wire

# A program may recover from a failure that it is shown, but not from so many in a row.
SETBACKS = 6
_PASSED_HEADERS = (
    *("user-agent", "originator", "version", "session", "thread-id", "openai-beta", "anthropic-"),
    *("x-app", "x-claude-code-", "x-client-request-id", "x-codex-", "x-goog-api-client"),
    *("x-openai-", "x-stainless-"),
)
# The paths that the gateway serves, whatever the provider.
_PATHS: dict[Wire, re.Pattern[str]] = {
    "messages": re.compile(r"/v1(?P<path>/messages(?P<free>/count_tokens)?)"),
    "responses": re.compile(r"/v1(?P<path>/responses)"),
    "chat": re.compile(r"/v1(?P<path>/chat/completions)"),
    "gemini": re.compile(
        r"/v1beta/models/(?P<model>.+)"
        r"(?P<path>:(?:generateContent|streamGenerateContent|(?P<free>countTokens)))"
    ),
}


@dataclass(frozen=True)
class GatewayPath:
    """A path that is served. A `free` one only asks for a token count; Gemini's has a `model`."""

    wire: Wire
    path: str
    free: bool
    model: str | None


def target_of(path: str) -> GatewayPath | None:
    for wire, pattern in _PATHS.items():
        if match := pattern.fullmatch(path):
            parts = match.groupdict()
            return GatewayPath(wire, match["path"], bool(parts.get("free")), parts.get("model"))
    return None


class _Stream:
    """The Listener that streams a reply to the program. Its headers wait for the first byte."""

    def __init__(self, incoming: web.Request) -> None:
        self.heard: float | None = None
        self.response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        self._incoming = incoming

    async def write(self, data: bytes) -> None:
        if not self.response.prepared:
            await self.response.prepare(self._incoming)
        await self.response.write(data)


@dataclass(eq=False)
class Relay:
    """The gateway's session for one `agent.run`, with its turn limit. A `fault` ends it."""

    _models: Models
    _route: Route
    _endpoint: Endpoint
    _usage: TrialUsage
    _max_turns: int
    tools: Sequence[Tool]
    call_tool: CallTool

    def __post_init__(self) -> None:
        self.fault: ArmevalError | None = None
        self.requests: set[asyncio.Task[object]] = set()
        self._turns = self._setbacks = 0
        self._streams: set[_Stream] = set()
        # The names by which the program has asked for the cell's model.
        self._names = {self._route.model, without_options(self._route.model)}
        self._answered = self._offered_tools = False

    def hang(self) -> TrialError | None:
        """The provider's fault, if it has been silent for too long on a request in flight."""
        heard = min(filter(None, (stream.heard for stream in list(self._streams))), default=None)
        hung = heard and self._usage.hung(time.monotonic() - heard)
        return TrialError(f"the provider {hung}") if hung else None

    async def forward(
        self, incoming: web.Request, target: GatewayPath, body: dict[str, Any]
    ) -> web.StreamResponse:
        """Raises LimitReached, NotRun or TrialError when the trial cannot go on."""
        request = self._request(incoming, target, body, await incoming.read())
        if target.free:
            return await self._count_tokens(request)
        if self._turns >= self._max_turns:
            raise LimitReached(f"no answer after {self._max_turns} model calls")
        if self._usage.before_call:
            self._usage.before_call()
        self._turns += 1
        self._streams.add(stream := _Stream(incoming))
        try:
            done = await self._models.send(request, self._usage, listener=stream)
            self._setbacks = 0
            self._answered |= not request.aside
            self._offered_tools |= bool(body.get("tools"))
            if not done.reading.streamed:
                return web.json_response(body=bytes(done.rest))
            await stream.write(bytes(done.rest))
        except HandedBack as failure:
            self._turns -= 1
            self._count_setback(failure.error)
            if not stream.response.prepared:
                return self._shown(failure.error)
            if incoming.transport:
                # A clean end would pass off a part of the reply as the whole.
                incoming.transport.close()
        except ConnectionError:
            pass  # The program has hung up.
        finally:
            self._streams.remove(stream)
        return stream.response

    def _request(
        self, incoming: web.Request, target: GatewayPath, body: dict[str, Any], raw: bytes
    ) -> Request:
        endpoint, route, path = self._endpoint, self._route, target.path
        translate = target.wire not in route.wires
        asked = str(target.model or body.get("model"))
        if not (self._answered or target.free):
            self._names.add(asked)
        own = translate or asked in self._names or not self._answered
        # Gemini CLI puts a variant or the successor in a model's place, for its own users too.
        upgraded = asked.startswith("gemini-") and route.provider == "gemini" and not translate
        model = asked if upgraded or not own else without_options(route.model)
        if model.removesuffix("-customtools") != without_options(route.model):
            route = replace(route, model=model)
            price = endpoint.price if own else None
            endpoint = replace(endpoint, model=f"{route.provider}/{model}", price=price)
        if target.model:
            path = f"/models/{quote(model, safe='')}{path}"
        elif model != asked:
            body, raw = body | {"model": model}, b""
        query = {name: incoming.query[name] for name in ("alt", "beta") if name in incoming.query}
        headers = {name.lower(): value for name, value in incoming.headers.items()}
        request = Request(
            endpoint=endpoint,
            route=route,
            body=body,
            translate=translate,
            wire=target.wire,
            path=path,
            query=query,
            headers={
                k: v for k, v in headers.items() if k.startswith(_PASSED_HEADERS) or k == "accept"
            },
            raw=raw,
            stream=body.get("stream") is True or "streamGenerate" in target.path,
            cache_prompt=True,
            from_program=True,
        )
        chore = request.max_tokens == 1 or (self._offered_tools and not body.get("tools"))
        return replace(request, aside=chore or not own)

    async def _count_tokens(self, request: Request) -> web.Response:
        if request.translate:
            name = "totalTokens" if request.wire == "gemini" else "input_tokens"
            return web.json_response({name: request.prompt_tokens})
        try:
            reply = self._models.upstream.pieces(request, ReplyParser(), ReplyParser())
            return web.json_response(body=b"".join([piece async for piece in reply]))
        except ProviderError as error:
            return self._shown(error)

    def _count_setback(self, error: ProviderError) -> None:
        self._setbacks += 1
        if self._setbacks >= SETBACKS:
            said = " ".join(self._models.scrub(error.message).split())[:300]
            kind = LimitReached if error.cause is ErrorKind.CONTEXT else TrialError
            raise kind(f"{self._endpoint.model} failed {SETBACKS} times in a row: {said}")

    def _shown(self, error: ProviderError) -> web.Response:
        status = error.status if error.status >= 400 else 502
        return web.json_response(text=self._models.scrub(error.message), status=status)
