"""Claude Code."""

import json
from collections.abc import Iterator
from typing import Any

from pytest_armeval.agents.programs.log import Log, Outcome, Step, json_lines
from pytest_armeval.agents.programs.profile import (
    SERVER,
    SYSTEM_FILE,
    CommandLine,
    Program,
    ProgramStart,
)


def _launch(run: ProgramStart) -> CommandLine:
    servers = {SERVER: {"type": "http", **run.mcp, "alwaysLoad": True}} if run.has_tools else {}
    arguments = [
        *("--print", "--output-format=stream-json", "--verbose", f"--model={run.model}"),
        *("--dangerously-skip-permissions", "--disallowedTools=WebSearch"),
        f"--mcp-config={run.home}/.agent/mcp.json",
        *([f"--append-system-prompt-file={run.home}/{SYSTEM_FILE}"] if run.has_system else []),
        *([f"--effort={run.reasoning_effort}"] if run.reasoning_effort else []),
        *(["--continue"] if run.resume else []),
    ]
    env = {
        "ANTHROPIC_BASE_URL": run.url,
        "CLAUDE_CODE_OAUTH_TOKEN" if run.subscription else "ANTHROPIC_API_KEY": run.token,
        **{f"ANTHROPIC_DEFAULT_{size}_MODEL": run.model for size in ("HAIKU", "SONNET", "OPUS")},
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        # Without this, it refuses to skip permissions for root.
        "IS_SANDBOX": "1",
    }
    if run.reasoning_effort:
        # It would drop the setting for a model that it does not know.
        env["CLAUDE_CODE_ALWAYS_ENABLE_EFFORT"] = "1"
    return CommandLine(arguments, env, {".agent/mcp.json": json.dumps({"mcpServers": servers})})


def _read(event: Any, log: Log) -> None:
    match event:
        case {"type": "result", "is_error": True}:
            log.failure = str(event.get("result") or event.get("errors"))
        case {"type": "result", "modelUsage": dict(used)} if not used:
            # It took the prompt for one of its own slash commands.
            log.failure = f"it answered without the model: {event.get('result')}"
        case {"type": "result"}:
            # While a subagent works in the background, there are interim results.
            log.ended, log.failure, log.final = True, None, event.get("result") or ""
        case {"parent_tool_use_id": str()}:
            pass  # A subagent's own steps. Its report comes back as a tool's result.
        case {"type": "assistant" | "user" as role, "message": {"content": list(blocks)}}:
            for block in blocks:
                match block:
                    case {"type": "text", "text": text} if role == "assistant":
                        log.go_on(text, event["message"].get("id"))
                    case {"type": "tool_use", "id": id, "name": name, "input": arguments}:
                        log.call(id, name, arguments)
                    case {"type": "tool_result", "tool_use_id": id}:
                        log.result(id, block.get("content"))


def steps_in(event: Any) -> Iterator[Step | Outcome]:
    """Of an event of a session file, or of the output."""
    match event:
        case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
            for block in blocks:
                match block:
                    case {"type": "tool_use", "id": str(id), "name": str(name), "input": arguments}:
                        yield Step(id, name, arguments, str(event.get("cwd") or ""))
                    case {"type": "tool_result", "tool_use_id": str(id)}:
                        yield Outcome(id, _worked(block, event.get("toolUseResult")))


def _worked(result: dict[str, Any], details: object) -> bool | None:
    match details:
        case {"backgroundTaskId": str()}:
            return None
        case {"returnCodeInterpretation": str()}:
            return False  # An exit code that it excuses, such as that of grep with no match.
    return not result.get("is_error")


PROGRAM = Program(
    name="claude-code",
    executable="claude",
    package="@anthropic-ai/claude-code",
    wires=("messages",),
    loads="CLAUDE.md, and AGENTS.md only where there is no CLAUDE.md",
    settings_files=("**/.claude", ".mcp.json"),
    efforts=("low", "medium", "high", "xhigh", "max"),
    skills=".claude/skills",
    takes_subscription=True,
    launch=_launch,
    read=_read,
    sessions=json_lines(".claude/projects/**/*.jsonl"),
    steps_in=steps_in,
)
