"""Gemini CLI."""

import json
import re
from typing import Any

from pytest_armeval.agents.programs.log import Log
from pytest_armeval.agents.programs.profile import SERVER, Job, Launch, Program


def _launch(job: Job) -> Launch:
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        # Both run at the provider, which would be a way around the sandbox.
        "tools": {"exclude": ["google_web_search", "web_fetch"]},
        "mcpServers": {SERVER: {"type": "http", **job.mcp}} if job.has_tools else {},
    }
    arguments = [
        *("--output-format=stream-json", "--approval-mode=yolo", f"--model={job.model}"),
        *(["--resume=latest"] if job.resume else []),
    ]
    env = {
        "GOOGLE_GEMINI_BASE_URL": job.url,
        "GEMINI_API_KEY": job.token,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        # Otherwise it starts twice, to enlarge its heap.
        "GEMINI_CLI_NO_RELAUNCH": "true",
    }
    return Launch(arguments, env, {".gemini/settings.json": json.dumps(settings)})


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


PROGRAM = Program(
    name="gemini",
    executable="gemini",
    package="@google/gemini-cli",
    wires=("gemini",),
    loads="GEMINI.md",
    skills=".agents/skills",
    system_file=".gemini/GEMINI.md",
    quote=_quote,
    launch=_launch,
    read=_read,
)
