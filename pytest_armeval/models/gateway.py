"""The sandbox's only way out: a server on a unix socket that holds the keys and the limits."""

import asyncio
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from aiohttp import web

from pytest_armeval.errors import ArmevalError
from pytest_armeval.models import gateway_mcp, loop
from pytest_armeval.models.gateway_relay import Relay, target_of
from pytest_armeval.models.models import Models
from pytest_armeval.models.server import listen
from pytest_armeval.models.upstream import BODY_LIMIT
from pytest_armeval.models.usage import TrialUsage
from pytest_armeval.records import Endpoint, GatewayPass, Tool

_LONGEST_SOCKET_PATH = 100


class Gateway:
    """The server through which a run's programs call their models. Thread-safe."""

    def __init__(self, models: Models, scratch: Path) -> None:
        self._models = models
        self._clients: dict[str, Relay] = {}
        fits = len(os.fsencode(scratch / "tmp12345678" / "gateway")) <= _LONGEST_SOCKET_PATH
        self._folder = tempfile.mkdtemp(dir=scratch if fits else "/tmp")
        self._socket = os.path.join(self._folder, "gateway")
        self._server = loop.run(listen(self._serve, BODY_LIMIT, self._socket))

    def open_pass(
        self,
        endpoint: Endpoint,
        usage: TrialUsage,
        max_turns: int,
        tools: Sequence[Tool],
        call_tool: gateway_mcp.CallTool,
        subscription: bool,
    ) -> GatewayPass:
        """A token for one prompt. `subscription`: a Claude Code token will do as the key."""
        with usage.waiting():
            route = self._models.route(endpoint, subscription=subscription)
        token = secrets.token_hex(24)
        self._clients[token] = Relay(
            self._models, route, endpoint, usage, max_turns, tools, call_tool
        )
        return GatewayPass(
            self._socket, token, route.provider, route.model, route.subscription, route.wires
        )

    def fault(self, token: str, *, out_of_time: bool = False) -> ArmevalError | None:
        """Why it refused. For a trial that is `out_of_time`, a provider that hangs is a fault."""
        if not (client := self._clients.get(token)):
            return None
        return client.fault or (client.hang() if out_of_time else None)

    def revoke(self, token: str) -> None:
        """Its requests in flight are cut off, and are charged when this returns."""
        loop.run(self._dismiss([token]))

    def close(self) -> None:
        loop.run(self._dismiss(list(self._clients)))
        loop.run(self._server.cleanup())
        shutil.rmtree(self._folder, ignore_errors=True)

    async def _dismiss(self, tokens: Sequence[str]) -> None:
        clients = filter(None, [self._clients.pop(token, None) for token in tokens])
        requests = [task for client in clients for task in client.requests]
        for task in requests:
            task.cancel()
        await asyncio.gather(*requests, return_exceptions=True)

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        headers = request.headers
        offered = [headers.get(name, "") for name in ("x-api-key", "x-goog-api-key")]
        offered.append(headers.get("authorization", "").removeprefix("Bearer "))
        client = next(filter(None, map(self._clients.get, offered)), None)
        if not client:
            return _error(401, "unknown token")
        if client.fault:
            return _error(400, "the trial has ended")
        task = asyncio.current_task()
        assert task
        client.requests.add(task)
        try:
            return await self._answer(request, client)
        except ArmevalError as error:
            client.fault = client.fault or error
            if request.writer.output_size and request.transport:
                request.transport.close()
            return _error(400, "the trial has ended")
        finally:
            client.requests.remove(task)

    async def _answer(self, request: web.Request, client: Relay) -> web.StreamResponse:
        target = target_of(request.path)
        if not target and request.path != "/mcp":
            return _error(404, "the gateway does not serve this path")
        try:
            body = json.loads(await request.read())
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            return _error(400, "the body must be a JSON object")
        if target:
            return await client.forward(request, target, body)
        return await gateway_mcp.answer(body, client.tools, client.call_tool)


def _error(status: int, message: str) -> web.Response:
    error = {"type": "invalid_request_error", "code": status, "message": message}
    return web.json_response({"type": "error", "error": error}, status=status)
