"""Gemini CLI."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pytest_armeval.agents.programs.log import Log, Outcome, Step, json_lines
from pytest_armeval.agents.programs.profile import SERVER, CommandLine, Program, ProgramStart

# How the text for the model ends, once a command has. It names an exit code only if that is not 0.
_END = re.compile(r"(\\n(?:Exit Code|Signal): -?\w+)?(?:\\nBackground [^\\]+)?\\nProcess Group")


def _launch(run: ProgramStart) -> CommandLine:
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        # Both run at the provider, which would be a way around the sandbox.
        "tools": {"exclude": ["google_web_search", "web_fetch"]},
        "mcpServers": {SERVER: {"type": "http", **run.mcp}} if run.has_tools else {},
    }
    arguments = [
        *("--output-format=stream-json", "--approval-mode=yolo", f"--model={run.model}"),
        *(["--resume=latest"] if run.resume else []),
    ]
    env = {
        "GOOGLE_GEMINI_BASE_URL": run.url,
        "GEMINI_API_KEY": run.token,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        # Otherwise it starts twice, to enlarge its heap.
        "GEMINI_CLI_NO_RELAUNCH": "true",
    }
    return CommandLine(arguments, env, {".gemini/settings.json": json.dumps(settings)})


def _quote(text: str) -> str:
    """Outside a code block, it would replace `@word` with a note on a failed import."""
    if not re.search(r"(?<!\S)@", text):
        return text
    fence = "```" + max(re.findall("`*", text), key=len)
    return f"{fence}\n{text}\n{fence}"


def _read(event: Any, log: Log) -> None:
    match event:
        case {"type": "message", "role": "assistant", "content": text}:
            log.go_on(text, joint="")
        case {"type": "tool_use", "tool_id": id, "tool_name": name}:
            log.call(id, name, event.get("parameters"))
        case {"type": "tool_result", "tool_id": id}:
            log.result(id, event.get("output") or event.get("error"))
        case {"type": "result", "status": "success"}:
            log.ended = True
        case {"type": "result", "error": {"message": message}}:
            log.failure = message


def _steps_in(event: Any) -> Iterator[Outcome]:
    """A message is written again, with all its calls, whenever one of them changes."""
    match event:
        case {"type": "gemini", "toolCalls": list(calls)}:
            for call in calls:
                match call:
                    case {"id": str(id), "name": str(name), "args": arguments}:
                        step = Step(f"{event.get('id')}/{id}", name, arguments)
                        yield Outcome(step.id, _worked(call), [step])


def _worked(call: dict[str, Any]) -> bool | None:
    match call:
        case {"args": {"is_background": True}, "status": "success"}:
            return None
        case {"name": "run_shell_command", "status": "success"}:
            end = _END.search(json.dumps(call.get("result"))[-400:])
            return not end[1] if end else None
    return {"success": True, "error": False}.get(str(call.get("status")))


PROGRAM = Program(
    name="gemini",
    executable="gemini",
    package="@google/gemini-cli",
    wires=("gemini",),
    loads="GEMINI.md",
    settings_files=(".gemini",),
    efforts=(),
    skills=".agents/skills",
    system_file=".gemini/GEMINI.md",
    quote=_quote,
    launch=_launch,
    read=_read,
    sessions=json_lines(".gemini/tmp/*/chats/**/*.jsonl"),
    steps_in=_steps_in,
)
