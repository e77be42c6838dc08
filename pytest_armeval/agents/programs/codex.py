"""Codex."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from pytest_armeval.agents.programs.log import Log, Outcome, Step, json_lines
from pytest_armeval.agents.programs.profile import SERVER, CommandLine, Program, ProgramStart

# On the command line, as the repository's .codex/config.toml outranks the one in the home.
_FIXED = {
    "model_provider": "gateway",
    "approval_policy": "never",
    "sandbox_mode": "danger-full-access",
    "web_search": "disabled",
}
_CONFIG = """\
check_for_update_on_startup = false
analytics.enabled = false

[projects.{workspace}]
trust_level = "trusted"

[model_providers.gateway]
name = "gateway"
base_url = "{url}/v1"
env_key = "GATEWAY_TOKEN"
wire_api = "responses"
"""
# A deferred tool stays unseen unless the model happens to search for it.
_SERVER = """
[mcp_servers.{name}]
url = "{url}"
bearer_token_env_var = "GATEWAY_TOKEN"
required = true
omit_tools_from = ["deferred"]
"""


def _launch(run: ProgramStart) -> CommandLine:
    # A JSON string is a TOML string.
    config = _CONFIG.format(url=run.url, workspace=json.dumps(run.workspace, ensure_ascii=False))
    fixed = {**_FIXED, "model_reasoning_effort": run.reasoning_effort}
    if run.has_tools:
        config += _SERVER.format(name=SERVER, url=run.mcp["url"])
    arguments = [
        *("exec", "resume", "--last")[: 3 if run.resume else 1],
        *(f"--config={key}={json.dumps(value)}" for key, value in fixed.items() if value),
        *("--json", "--skip-git-repo-check", f"--model={run.model}", "-"),
    ]
    return CommandLine(arguments, {"GATEWAY_TOKEN": run.token}, {".codex/config.toml": config})


def _read(event: Any, log: Log) -> None:
    match event:
        case {"type": "turn.completed"}:
            log.ended = True
        case {"type": "turn.failed", "error": {"message": message}}:
            log.failure = message
        case {"type": "item.completed", "item": {"id": id} as item}:
            match item:
                case {"type": "agent_message", "text": text}:
                    log.say(text)
                case {"type": "command_execution", "command": command}:
                    log.call(id, "shell", {"command": command})
                    log.result(id, item.get("aggregated_output"))
                case {"type": "file_change", "changes": changes}:
                    log.call(id, "apply_patch", {"changes": changes})
                    log.result(id, item.get("status"))
                case {"type": "mcp_tool_call", "tool": name, "arguments": arguments}:
                    log.call(id, name, arguments)
                    log.result(id, item.get("result") or item.get("error"))


def steps_in(event: Any) -> Iterator[Step | Outcome]:
    """Of an event of a session file, or of the output."""
    match event:
        case {"type": "response_item", "payload": dict(item)}:
            yield from _requested(str(item.get("call_id")), item)
        case {"type": "item.started", "item": dict(item)}:
            yield Outcome(str(item.get("id")), None, _performed(item))
        case {"type": "event_msg", "payload": {"type": "item_completed", "item": dict(item)}} | {
            "type": "item.completed",
            "item": dict(item),
        }:
            ok = item.get("status") == "completed" and not item.get("exit_code")
            yield Outcome(str(item.get("id")), ok if "status" in item else None, _performed(item))


def _requested(id: str, item: dict[str, Any]) -> Iterator[Step]:
    match item:
        case {"type": "function_call", "name": str(name), "arguments": arguments}:
            space = str(item.get("namespace"))
            yield Step(id, f"{space}__{name}" if space.startswith("mcp__") else name, arguments)
        case {"type": "custom_tool_call", "name": str(name), "input": text}:
            yield Step(id, "" if name == "exec" else name, text)
        case {"type": "local_shell_call", "action": action}:
            yield Step(id, "shell", action)
        case {"type": "web_search_call"}:
            yield Step(id, "web_search", {})


def _performed(item: dict[str, Any]) -> list[Step]:
    """Newer models call their tools from a script, `exec`, and then only these items show them."""
    id = str(item.get("id"))
    match item:
        case {"type": "CommandExecution" | "command_execution", "command": command}:
            folder = unquote(str(item.get("cwd") or "").removeprefix("file://"))
            return [Step(id, "shell", {"command": command}, folder)]
        case {"type": "FileChange", "changes": dict(changes)}:
            return [Step(id, "edit", {"path": path}) for path in changes]
        case {"type": "file_change", "changes": list(changes)}:
            return [Step(id, "edit", change) for change in changes]
        case {"type": "McpToolCall" | "mcp_tool_call", "tool": name}:
            return [Step(id, f"mcp__{SERVER}__{name}", {})]
    return []


PROGRAM = Program(
    name="codex",
    executable="codex",
    package="@openai/codex",
    wires=("responses",),
    loads="AGENTS.md",
    settings_files=("**/.codex",),
    efforts=None,
    skills=".agents/skills",
    system_file=".codex/AGENTS.md",
    launch=_launch,
    read=_read,
    sessions=json_lines(".codex/sessions/**/*.jsonl"),
    steps_in=steps_in,
)
