"""Codex."""

import json
from typing import Any

from pytest_armeval.agents.programs.log import Log
from pytest_armeval.agents.programs.profile import SERVER, Job, Launch, Program

_CONFIG = """\
model_provider = "gateway"
approval_policy = "never"
sandbox_mode = "danger-full-access"
web_search = "disabled"
check_for_update_on_startup = false
analytics.enabled = false
{instructions}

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


def _launch(job: Job) -> Launch:
    # A JSON string is a TOML string, but for DEL.
    quoted = json.dumps(job.system, ensure_ascii=False).replace("\x7f", r"\u007f")
    instructions = f"developer_instructions = {quoted}" if job.system else ""
    config = _CONFIG.format(url=job.url, instructions=instructions)
    if job.has_tools:
        config += _SERVER.format(name=SERVER, url=job.mcp["url"])
    arguments = [
        *("exec", "resume", "--last")[: 3 if job.resume else 1],
        *("--json", "--skip-git-repo-check", f"--model={job.model}", "-"),
    ]
    return Launch(arguments, {"GATEWAY_TOKEN": job.token}, {".codex/config.toml": config})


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


PROGRAM = Program(
    name="codex",
    executable="codex",
    package="@openai/codex",
    wires=("responses",),
    loads="AGENTS.md",
    skills=".agents/skills",
    launch=_launch,
    read=_read,
)
