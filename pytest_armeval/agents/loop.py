"""The `chat` and `builtin` harnesses: one tool loop, with and without the workspace's tools."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pytest_armeval.agents.actions import actions_of
from pytest_armeval.agents.guidance import ScopedGuidance, paragraphs, top_level_text
from pytest_armeval.agents.harness import Briefing, Harness, Preflight
from pytest_armeval.agents.skills import SkillCatalog, skill_files, skills_in
from pytest_armeval.agents.tools import (
    FENCED_INSTRUCTIONS,
    INSTRUCTIONS,
    TOOLS,
    Output,
    cut,
    fenced_calls,
    use_tool,
)
from pytest_armeval.errors import LimitReached, TrialError, UsageError
from pytest_armeval.models.catalog import calls_tools
from pytest_armeval.records import Action, Call, Endpoint, Reply, Tool, ToolCall
from pytest_armeval.workspace.globs import matcher

_SKILLS_FOLDER = ".agents/skills"
# How Ollama, OpenRouter, vLLM and llama.cpp refuse a request that offers tools.
_NO_TOOLS = re.compile(
    r"does not support tools|support tool use|enable-auto-tool-choice|tools param requires"
)

Handler = Callable[[dict[str, Any]], Output]


class Loop:
    """Calls the model, and the tools that it asks for, until it answers."""

    def __init__(self, briefing: Briefing, *, coding: bool) -> None:
        self._briefing = briefing
        self._workspace = workspace = briefing.workspace if coding else None
        is_guidance = matcher(briefing.settings.guidance_globs)
        self._guidance = top_level_text(briefing.guidance, is_guidance)
        self._scoped = ScopedGuidance(briefing.guidance if coding else (), is_guidance)
        skills = skills_in(briefing.guidance)[0] if coding else {}
        if workspace:
            workspace.install(skill_files(_SKILLS_FOLDER, briefing.skills))
        home = f"{workspace.inside_home}/{_SKILLS_FOLDER}" if workspace else ""
        skills |= {f"{home}/{skill.name}": skill for skill in briefing.skills}
        self._skills = SkillCatalog(skills, on_disk=coding)
        self._tools: dict[str, tuple[Tool, str, Handler]] = {}
        self._offer(self._skills.tools, self._skills.call)
        if workspace:
            self._offer(TOOLS, partial(use_tool, workspace))
        self._offer(briefing.tools, self._call_arm_tool, prefix="mcp__tools__")
        # A question may bring a system message of its own, and some providers take only one.
        transcript = briefing.transcript
        has_system = transcript and transcript[0]["role"] == "system"
        self._own_system = transcript[0]["content"] if has_system else ""
        self._set_mode(fenced_commands=coding and not calls_tools(Endpoint.of(briefing.cell)))

    def __call__(self, prompt: str) -> str:
        transcript, limit = self._briefing.transcript, self._briefing.settings.max_iterations
        transcript.append({"role": "user", "content": prompt})
        for _ in range(limit):
            reply = self._complete()
            transcript.append(reply.message)
            if self._fenced and (written := fenced_calls(reply.text)):
                transcript.append({"role": "user", "content": self._use(written[0])})
            elif not reply.tool_calls:
                return reply.text
            for call in reply.tool_calls:
                output = self._use(call)
                transcript.append({"role": "tool", "tool_call_id": call.id, "content": output})
        raise LimitReached(f"no answer after {limit} model calls")

    def _set_mode(self, *, fenced_commands: bool) -> None:
        self._fenced = fenced_commands
        instructions = FENCED_INSTRUCTIONS if fenced_commands else INSTRUCTIONS
        system = paragraphs(
            instructions if self._workspace else "",
            self._guidance,
            self._scoped.listing,
            self._briefing.system,
            self._skills.system(tools=not fenced_commands),
        )
        own, transcript = self._own_system, self._briefing.transcript
        if transcript and transcript[0]["role"] == "system":
            del transcript[0]
        if system := own if own.startswith(system) else paragraphs(system, own):
            transcript.insert(0, {"role": "system", "content": system})

    def _complete(self) -> Reply:
        briefing = self._briefing
        tools = () if self._fenced else tuple(tool for tool, _, _ in self._tools.values())
        call = Call(
            Endpoint.of(briefing.cell),
            tuple(briefing.transcript),
            tools=tools,
            temperature=briefing.cell.temperature,
            seed=briefing.seed,
            max_tokens=briefing.cell.max_tokens,
            cache_prompt=bool(tools),
        )
        try:
            return briefing.line.complete(call)
        except TrialError as error:
            # An arm's own tools have no command to stand in for them.
            if briefing.tools or not (tools and self._workspace and _NO_TOOLS.search(str(error))):
                raise
        self._set_mode(fenced_commands=True)
        return self._complete()

    def _offer(
        self, tools: Sequence[Tool], use: Callable[[str, dict[str, Any]], Output], prefix: str = ""
    ) -> None:
        """`prefix` marks a tool's name in the record, so that it is not taken for one of ours."""
        for tool in tools:
            # Many MCP servers have a `read_file` of their own.
            name = f"mcp_{tool.name}"[:64] if tool.name in self._tools else tool.name
            handler = partial(use, tool.name)
            self._tools[name] = replace(tool, name=name), prefix + tool.name, handler

    def _call_arm_tool(self, name: str, arguments: dict[str, Any]) -> Output:
        text = self._briefing.line.call_tool(name, arguments)
        return Output(text, not text.startswith("Error: "))

    def _use(self, call: ToolCall) -> str:
        if call.name not in self._tools:
            self._briefing.actions.append(Action("tool", call.name, False))
            return f"Error: there is no tool {call.name!r}."
        _, recorded_as, handler = self._tools[call.name]
        ok = None
        try:
            text, ok = _run(handler, call.arguments)
        finally:
            top = self._workspace.inside if self._workspace else ""
            actions = actions_of(recorded_as, call.arguments, ok, top)
            self._briefing.actions.extend(actions)
        touched = [action.text for action in actions if action.kind in ("read", "edit")]
        return paragraphs(cut(text), self._scoped.text_for(touched))


def _run(handler: Handler, text: str) -> Output:
    try:
        arguments = json.loads(text or "{}")
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        return Output.error("the arguments must be one JSON object.")
    return handler(arguments)


def _check(preflight: Preflight, *, coding: bool) -> None:
    cell = preflight.cell
    for arm in () if calls_tools(Endpoint.of(cell)) else preflight.arms:
        skills = SkillCatalog({skill.name: skill for skill in arm.skills}, on_disk=coding)
        if arm.tools or (skills.tools and not coding):
            raise UsageError(f"arm {arm.given} needs tools, which {cell.model} cannot call")


HARNESSES = tuple(
    Harness(
        name=name,
        start=partial(Loop, coding=coding),
        check=partial(_check, coding=coding),
        runs_commands=coding,
        records_actions=lambda _: True,
        loads="the top-level guidance files and what they import",
        settings_files=(),
    )
    for name, coding in (("chat", False), ("builtin", True))
)
