"""The `chat` and `builtin` harnesses: one tool loop, with and without the workspace's tools."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pytest_armeval.agents.guidance import paragraphs, top_level_text
from pytest_armeval.agents.harness import Briefing, Harness, Preflight
from pytest_armeval.agents.skills import Shelf, skills_in
from pytest_armeval.agents.tools import INSTRUCTIONS, TOOLS, cut, use_tool
from pytest_armeval.errors import LimitReached, UsageError
from pytest_armeval.records import Call, Endpoint, Tool, ToolCall
from pytest_armeval.workspace.globs import matcher

Handler = Callable[[str, dict[str, Any]], str]


class Loop:
    """Calls the model, and the tools that it asks for, until it answers."""

    def __init__(self, briefing: Briefing, *, coding: bool) -> None:
        self._briefing = briefing
        workspace = briefing.workspace if coding else None
        shelf = Shelf([*(skills_in(briefing.guidance) if coding else ()), *briefing.skills])
        self._tools: dict[str, tuple[Tool, Callable[[dict[str, Any]], str]]] = {}
        self._offer(shelf.tools, shelf.call)
        if workspace:
            self._offer(TOOLS, partial(use_tool, workspace))
        self._offer(briefing.tools, briefing.line.call_tool)
        guidance = top_level_text(briefing.guidance, matcher(briefing.settings.guidance_globs))
        system = paragraphs(INSTRUCTIONS if coding else "", guidance, briefing.system, shelf.system)
        # A question may bring a system message of its own, and some providers take only one.
        transcript = briefing.transcript
        own = (
            transcript.pop(0)["content"] if transcript and transcript[0]["role"] == "system" else ""
        )
        if system := own if own.startswith(system) else paragraphs(system, own):
            transcript.insert(0, {"role": "system", "content": system})

    def __call__(self, prompt: str) -> str:
        briefing, cell, transcript = self._briefing, self._briefing.cell, self._briefing.transcript
        transcript.append({"role": "user", "content": prompt})
        for _ in range(briefing.settings.max_iterations):
            call = Call(
                Endpoint.of(cell),
                tuple(transcript),
                tools=tuple(tool for tool, _ in self._tools.values()),
                temperature=cell.temperature,
                seed=briefing.seed,
                max_tokens=cell.max_tokens,
                cache_prompt=bool(self._tools),
            )
            reply = briefing.line.complete(call)
            transcript.append(reply.message)
            if not reply.tool_calls:
                return reply.text
            for wanted in reply.tool_calls:
                output = cut(self._use(wanted))
                transcript.append({"role": "tool", "tool_call_id": wanted.id, "content": output})
        raise LimitReached(f"no answer after {briefing.settings.max_iterations} model calls")

    def _offer(self, tools: tuple[Tool, ...], handler: Handler) -> None:
        for tool in tools:
            # Many MCP servers have a `read_file` of their own.
            name = f"mcp_{tool.name}"[:64] if tool.name in self._tools else tool.name
            self._tools[name] = replace(tool, name=name), partial(handler, tool.name)

    def _use(self, wanted: ToolCall) -> str:
        if wanted.name not in self._tools:
            return f"Error: there is no tool {wanted.name!r}."
        try:
            arguments = json.loads(wanted.arguments or "{}")
        except (ValueError, RecursionError):
            arguments = None
        if not isinstance(arguments, dict):
            return "Error: the arguments must be one JSON object."
        return self._tools[wanted.name][1](arguments)


def _check_chat(preflight: Preflight) -> None:
    for arm in preflight.arms:
        if preflight.provider == "local" and (arm.tools or Shelf(arm.skills).tools):
            raise UsageError(f"arm {arm.given} needs tools, which a local/ model cannot call")


def _check_builtin(preflight: Preflight) -> None:
    if preflight.provider == "local":
        raise UsageError(
            f"cell {preflight.cell.name}: a local/ model cannot call the builtin harness's tools; "
            "pass --armeval-harness=chat or choose another model"
        )


_LOADS = "the top-level guidance files and what they import"
HARNESSES = (
    Harness(
        name="chat",
        start=lambda briefing: Loop(briefing, coding=False),
        check=_check_chat,
        runs_commands=False,
        loads=_LOADS,
    ),
    Harness(
        name="builtin",
        start=lambda briefing: Loop(briefing, coding=True),
        check=_check_builtin,
        loads=_LOADS,
    ),
)
