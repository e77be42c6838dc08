"""opencode."""

import json
from typing import Any

from pytest_armeval.agents.programs.log import Log
from pytest_armeval.agents.programs.profile import SERVER, SYSTEM_FILE, Job, Launch, Program

# Under a provider's own name, opencode knows the limits and options of its models.
_PROVIDERS = {
    "messages": ("anthropic", "@ai-sdk/anthropic", "v1"),
    "responses": ("openai", "@ai-sdk/openai", "v1"),
    "chat": ("gateway", "@ai-sdk/openai-compatible", "v1"),
    "gemini": ("google", "@ai-sdk/google", "v1beta"),
}


def _launch(job: Job) -> Launch:
    name, package, version = _PROVIDERS[job.wire]
    options = {"baseURL": f"{job.url}/{version}", "apiKey": job.token}
    config = {
        "share": "disabled",
        "snapshot": False,
        "small_model": f"{name}/{job.model}",
        "provider": {name: {"npm": package, "options": options, "models": {job.model: {}}}},
        "instructions": [f"{job.home}/{SYSTEM_FILE}"] if job.system else [],
        "mcp": {SERVER: {"type": "remote", **job.mcp, "oauth": False}} if job.has_tools else {},
    }
    arguments = [
        *("run", "--format=json", "--auto", "--pure", f"--model={name}/{job.model}"),
        "--continue" if job.resume else "--title=task",
    ]
    env = {f"OPENCODE_DISABLE_{x}": "1" for x in ("MODELS_FETCH", "AUTOUPDATE", "LSP_DOWNLOAD")}
    return Launch(arguments, env, {".config/opencode/opencode.json": json.dumps(config)})


def _read(event: Any, log: Log) -> None:
    match event:
        case {"type": "text", "part": {"text": text}}:
            log.go_on(text)
        case {"type": "tool_use", "part": {"callID": id, "tool": name, "state": dict(state)}}:
            log.call(id, name, state.get("input"))
            log.result(id, state.get("output") or state.get("error"))
        case {"type": "step_finish"}:
            log.ended, log.failure = True, None
        case {"type": "error", "error": {"data": {"message": error}} | error}:
            log.failure = str(error)


PROGRAM = Program(
    name="opencode",
    executable="opencode",
    package="opencode-ai",
    wires=("messages", "responses", "chat", "gemini"),
    loads="AGENTS.md, and CLAUDE.md only where there is no AGENTS.md",
    skills=".agents/skills",
    # It would download one, and without it can neither search nor open a skill.
    needs_ripgrep=True,
    launch=_launch,
    read=_read,
)
