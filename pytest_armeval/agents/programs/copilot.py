"""GitHub Copilot CLI, on the cell's provider in place of GitHub's."""

import json
from typing import Any

from pytest_armeval.agents.programs.log import Log
from pytest_armeval.agents.programs.profile import SERVER, Job, Launch, Program


def _launch(job: Job) -> Launch:
    servers = {SERVER: {"type": "http", **job.mcp, "tools": ["*"]}} if job.has_tools else {}
    arguments = [
        *("--output-format=json", "--allow-all", "--no-ask-user"),
        *(["--continue"] if job.resume else []),
    ]
    anthropic = job.wire == "messages"
    env = {
        "COPILOT_OFFLINE": "true",
        "COPILOT_AUTO_UPDATE": "false",
        "COPILOT_MODEL": job.model,
        "COPILOT_PROVIDER_TYPE": "anthropic" if anthropic else "openai",
        "COPILOT_PROVIDER_WIRE_API": "responses" if job.wire == "responses" else "completions",
        "COPILOT_PROVIDER_BASE_URL": job.url if anthropic else f"{job.url}/v1",
        "COPILOT_PROVIDER_API_KEY": job.token,
    }
    return Launch(arguments, env, {".copilot/mcp-config.json": json.dumps({"mcpServers": servers})})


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


PROGRAM = Program(
    name="copilot",
    executable="copilot",
    package="@github/copilot",
    wires=("messages", "responses", "chat"),
    loads="AGENTS.md, CLAUDE.md, GEMINI.md and .github/copilot-instructions.md",
    skills=".agents/skills",
    system_file=".copilot/copilot-instructions.md",
    launch=_launch,
    read=_read,
)
