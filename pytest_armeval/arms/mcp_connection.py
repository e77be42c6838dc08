"""One process or session of an MCP server, through the official SDK, for synchronous callers."""

import json
import logging
import math
import os
import tempfile
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import anyio
import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from pytest_armeval.arms.mcp_secrets import Secrets
from pytest_armeval.arms.reading import MB
from pytest_armeval.errors import TrialError
from pytest_armeval.records import Tool

START_SECONDS = 60.0
CALL_SECONDS = 120.0
MAX_TOOLS = 500

# The SDK leaves the children of a server that exits by itself. This shell leads the process
# group and ends it after the server, which exits when its input closes: even if we were killed.
_REAPER = '"$@"; kill -s KILL -- -$$'

# These log URLs and a server's stray output, secrets included. Failures reach us as exceptions.
for _logger in ("mcp.client", "mcp.shared", "mcp.os", "client", "httpx2"):
    logging.getLogger(_logger).setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Listing:
    tools: tuple[Tool, ...]
    instructions: str
    version: str
    read_only: bool


class Connection:
    """Connects in the background. Failures are TrialErrors; nothing returned holds a secret."""

    def __init__(self, name: str, secrets: Secrets) -> None:
        self._name, self._secrets = name, secrets
        self._ready: Future[tuple[Client, Listing]] = Future()
        self.lost = False
        self._stack = ExitStack()
        self._stderr = self._stack.enter_context(tempfile.TemporaryFile("a+"))  # noqa: SIM115
        self._portal = self._stack.enter_context(start_blocking_portal())
        self._portal.start_task_soon(self._hold)

    def listing(self) -> Listing:
        return self._ready.result()[1]

    def call(self, tool: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        """The output, and whether it is a complaint."""
        client, _ = self._ready.result()
        try:
            result = self._portal.call(self._call, client, tool, arguments)
        except (ConnectionClosedError, SessionNotFoundError) as error:
            # Over HTTP, one failed request leaves the session, and the calls beside it, intact.
            if self._secrets.entry.command or isinstance(error, SessionNotFoundError):
                self.lost = True
            raise self._failure(f"failed in {tool}", error) from None
        except MCPError as error:
            return self._secrets.scrub(error.message), True
        except Exception as error:
            raise self._failure(f"failed in {tool}", error) from None
        return self._secrets.scrub(_text(result)), result.is_error

    def close(self) -> None:
        with self._stack, suppress(RuntimeError):
            self._portal.call(self._portal.stop, True)

    async def _call(
        self, client: Client, tool: str, arguments: dict[str, Any]
    ) -> types.CallToolResult:
        # A lone surrogate in a model's text cannot be sent, and would end the connection.
        sendable = json.loads(json.dumps(arguments, ensure_ascii=False).encode(errors="replace"))
        with anyio.fail_after(CALL_SECONDS):
            return await client.call_tool(tool, sendable)

    async def _hold(self) -> None:
        """The SDK's contexts must be entered and left by one task."""
        cause: BaseException = ConnectionError("the run ended")
        try:
            with anyio.fail_after(START_SECONDS) as scope:
                transport = self._transport()
                async with Client(transport, cache=None, validate_tool_results=False) as client:
                    self._ready.set_result((client, await self._list(client)))
                    scope.deadline = math.inf
                    await anyio.sleep_forever()
        except Exception as error:
            cause = error
        finally:
            self.lost = True
            if not self._ready.done():
                self._ready.set_exception(self._failure("did not start", cause))

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        entry = self._secrets.entry
        if not entry.url:
            # The SDK adds only HOME, LOGNAME, PATH, SHELL, TERM and USER to `env`.
            words = ["-c", _REAPER, "sh", *entry.command]
            shell = StdioServerParameters(
                command="/bin/sh", args=words, env=entry.env, cwd=entry.cwd
            )
            async with stdio_client(shell, self._stderr) as streams:
                yield streams
            return
        hooks = {"response": [self._check_status]}
        async with (
            httpx2.AsyncClient(headers=entry.headers, timeout=None, event_hooks=hooks) as http,
            streamable_http_client(
                entry.url,
                http_client=http,
                max_sse_event_size=20 * MB,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    async def _check_status(self, response: httpx2.Response) -> None:
        """The SDK reports a refusal or an outage as it does a tool's own complaint."""
        status = response.status_code
        # Some older servers answer the SDK's first, newer greeting with a 500.
        if status in (401, 402, 403, 429) or (status >= 500 and self._ready.done()):
            raise httpx2.RequestError(f"HTTP {status} {response.reason_phrase}")

    async def _list(self, client: Client) -> Listing:
        listed: dict[str, types.Tool] = {}
        cursor = None
        while client.server_capabilities.tools is not None:
            page = await client.list_tools(cursor=cursor)
            listed |= {tool.name: tool for tool in page.tools}
            if len(listed) > MAX_TOOLS:
                raise ValueError(f"it is over the limit of {MAX_TOOLS} tools")
            if not (cursor := page.next_cursor):
                break
        scrub = self._secrets.scrub
        tools = []
        # In order of name: some servers list in another order at each start.
        for name, tool in sorted(listed.items()):
            schema = json.loads(scrub(json.dumps({"properties": {}, **tool.input_schema})))
            tools.append(Tool(scrub(name), scrub(tool.description or ""), schema))
        return Listing(
            tuple(tools),
            scrub(client.instructions or "").strip(),
            client.server_info.version if client.server_info else "",
            all(tool.annotations and tool.annotations.read_only_hint for tool in listed.values()),
        )

    def _failure(self, what: str, error: BaseException) -> TrialError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = "no reply in time" if isinstance(error, TimeoutError) else error.__cause__ or error
        reason = self._secrets.scrub(str(cause) or type(cause).__name__)[:300]
        with suppress(ValueError, OSError):
            log = self._stderr.fileno()
            tail = os.pread(log, MB, max(0, os.fstat(log).st_size - MB)).decode(errors="replace")
            if said := self._secrets.scrub(tail).strip()[-300:]:
                reason += f" (it last printed: {said})"
        return TrialError(" ".join(f"MCP server {self._name} {what}: {reason}".split()))


def _text(result: types.CallToolResult) -> str:
    parts = []
    for block in result.content:
        inner = block.resource if isinstance(block, types.EmbeddedResource) else block
        if isinstance(inner, types.TextContent | types.TextResourceContents):
            parts.append(inner.text)
        elif isinstance(inner, types.ResourceLink):
            parts.append(f"{inner.name}: {inner.uri}")
        else:
            parts.append(f"[{block.type} left out: only text is passed on]")
    if not parts and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(parts)
