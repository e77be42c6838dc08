"""opencode."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from pytest_armeval.agents.programs.log import Log, Step, events_in
from pytest_armeval.agents.programs.profile import (
    SERVER,
    SYSTEM_FILE,
    CommandLine,
    Program,
    ProgramStart,
)
from pytest_armeval.workspace.workspace import Workspace

# Under a provider's own name, opencode knows the limits and options of its models.
_PROVIDERS = {
    "messages": ("anthropic", "@ai-sdk/anthropic", "v1"),
    "responses": ("openai", "@ai-sdk/openai", "v1"),
    "chat": ("gateway", "@ai-sdk/openai-compatible", "v1"),
    "gemini": ("google", "@ai-sdk/google", "v1beta"),
}


def _launch(run: ProgramStart) -> CommandLine:
    name, package, version = _PROVIDERS[run.wire]
    options = {"baseURL": f"{run.url}/{version}", "apiKey": run.token}
    model = {"options": _effort(run.wire, run.reasoning_effort)} if run.reasoning_effort else {}
    config = {
        "share": "disabled",
        "snapshot": False,
        "small_model": f"{name}/{run.model}",
        "provider": {name: {"npm": package, "options": options, "models": {run.model: model}}},
        "instructions": [f"{run.home}/{SYSTEM_FILE}"] if run.has_system else [],
        "mcp": {SERVER: {"type": "remote", **run.mcp, "oauth": False}} if run.has_tools else {},
    }
    arguments = [
        *("run", "--format=json", "--auto", "--pure", f"--model={name}/{run.model}"),
        "--continue" if run.resume else "--title=task",
    ]
    env = {f"OPENCODE_DISABLE_{x}": "1" for x in ("MODELS_FETCH", "AUTOUPDATE", "LSP_DOWNLOAD")}
    return CommandLine(arguments, env, {".config/opencode/opencode.json": json.dumps(config)})


def _effort(wire: str, effort: str) -> dict[str, object]:
    """Its --variant would be dropped, unsaid, for a model that it does not know."""
    if wire == "gemini":
        return {"thinkingConfig": {"thinkingLevel": effort}}
    if wire == "messages":
        return {"effort": effort}
    return {"reasoningEffort": effort, **({"forceReasoning": True} if wire == "responses" else {})}


def _read(event: Any, log: Log) -> None:
    match event:
        case {"type": "text", "part": {"text": text} as part}:
            log.go_on(text, part.get("messageID"))
        case {"type": "tool_use", "part": {"callID": id, "tool": name, "state": dict(state)}}:
            log.call(id, name, state.get("input"))
            log.result(id, state.get("output") or state.get("error"))
        case {"type": "step_finish"}:
            log.ended, log.failure = True, None
        case {"type": "error", "error": {"data": {"message": error}} | error}:
            log.failure = str(error)


def _sessions(workspace: Workspace) -> Iterator[list[Any]]:
    """All sessions are in one database, which the agent could have replaced with anything."""
    database = workspace.home / ".local/share/opencode/opencode.db"
    files = database.parent.glob(f"{database.name}*")
    if not all(file.is_file() and file.resolve() == file for file in files):
        return
    uri = f"{database.as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as connection:
        connection.set_progress_handler(lambda: 1, 10**7)
        rows = connection.execute("SELECT CAST(data AS TEXT) FROM part ORDER BY time_created, id")
        yield [*events_in(text or "" for (text,) in rows)]


def _steps_in(part: Any) -> Iterator[Step]:
    match part:
        case {"type": "tool", "callID": str(id), "tool": str(name), "state": dict(state)}:
            ok = {"completed": True, "error": False}.get(str(state.get("status")))
            match state:
                case {"status": "pending"}:
                    return  # Its arguments have not all arrived.
                case {"status": "completed", "metadata": {"exit": code}}:
                    ok = code == 0
            yield Step(id, name, state.get("input"), ok=ok)


PROGRAM = Program(
    name="opencode",
    executable="opencode",
    package="opencode-ai",
    wires=("messages", "responses", "chat", "gemini"),
    loads="AGENTS.md, and CLAUDE.md only where there is no AGENTS.md",
    settings_files=("opencode.json*", ".opencode"),
    efforts=None,
    skills=".agents/skills",
    # It would download one, and without it can neither search nor open a skill.
    needs_ripgrep=True,
    launch=_launch,
    read=_read,
    sessions=_sessions,
    steps_in=_steps_in,
)
