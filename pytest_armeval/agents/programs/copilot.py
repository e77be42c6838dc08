"""GitHub Copilot CLI, on the cell's provider in place of GitHub's."""

import json
from collections.abc import Iterator
from typing import Any

from pytest_armeval.agents.programs.log import Log, Outcome, Step, json_lines
from pytest_armeval.agents.programs.profile import SERVER, CommandLine, Program, ProgramStart


def _launch(run: ProgramStart) -> CommandLine:
    servers = {SERVER: {"type": "http", **run.mcp, "tools": ["*"]}} if run.has_tools else {}
    arguments = [
        *("--output-format=json", "--allow-all", "--no-ask-user"),
        *([f"--reasoning-effort={run.reasoning_effort}"] if run.reasoning_effort else []),
        *(["--continue"] if run.resume else []),
    ]
    anthropic = run.wire == "messages"
    env = {
        "COPILOT_OFFLINE": "true",
        "COPILOT_AUTO_UPDATE": "false",
        "COPILOT_MODEL": run.model,
        "COPILOT_PROVIDER_TYPE": "anthropic" if anthropic else "openai",
        "COPILOT_PROVIDER_WIRE_API": "responses" if run.wire == "responses" else "completions",
        "COPILOT_PROVIDER_BASE_URL": run.url if anthropic else f"{run.url}/v1",
        "COPILOT_PROVIDER_API_KEY": run.token,
    }
    return CommandLine(
        arguments, env, {".copilot/mcp-config.json": json.dumps({"mcpServers": servers})}
    )


def _read(event: Any, log: Log) -> None:
    match event:
        case {"agentId": str()} | {"data": {"parentToolCallId": str()}}:
            pass  # A subagent's own steps. Its report comes back as a tool's result.
        case {"type": "assistant.message", "data": {"content": text}}:
            log.say(text)
        case {"type": "tool.execution_start", "data": {"toolCallId": id, "toolName": name} as data}:
            log.call(id, name, data.get("arguments"))
        case {"type": "tool.execution_complete", "data": {"toolCallId": id} as data}:
            log.result(id, data.get("result") or data.get("error"))
        case {"type": "session.error", "data": {"message": message}}:
            log.failure = message
        case {"type": "result"}:
            log.ended = True


def _steps_in(event: Any) -> Iterator[Step | Outcome]:
    match event:
        case {"type": "tool.execution_start", "data": {"toolCallId": str(id)} as data}:
            yield Step(id, str(data.get("toolName")), data.get("arguments"))
        case {"type": "tool.execution_complete", "data": {"toolCallId": str(id)} as data}:
            yield Outcome(id, _worked(data))


def _worked(result: dict[str, Any]) -> bool | None:
    match result:
        case {"shellExecution": {"exitCode": int(code)}}:
            return code == 0
        case {"success": True, "toolTelemetry": {"properties": {"executionMode": _}}}:
            return None  # A command that goes on in the background.
    return bool(result.get("success"))


PROGRAM = Program(
    name="copilot",
    executable="copilot",
    package="@github/copilot",
    wires=("messages", "responses", "chat"),
    loads="AGENTS.md, CLAUDE.md, GEMINI.md and .github/copilot-instructions.md",
    settings_files=(".github", ".claude", ".mcp.json"),
    efforts=("none", "minimal", "low", "medium", "high", "xhigh", "max"),
    skills=".agents/skills",
    system_file=".copilot/copilot-instructions.md",
    launch=_launch,
    read=_read,
    sessions=json_lines(".copilot/session-state/*/events.jsonl"),
    steps_in=_steps_in,
)
