"""Claude Code."""

import json
from typing import Any

from pytest_armeval.agents.programs.log import Log
from pytest_armeval.agents.programs.profile import SERVER, SYSTEM_FILE, Job, Launch, Program


def _launch(job: Job) -> Launch:
    servers = {SERVER: {"type": "http", **job.mcp, "alwaysLoad": True}} if job.has_tools else {}
    arguments = [
        *("--print", "--output-format=stream-json", "--verbose", f"--model={job.model}"),
        *("--dangerously-skip-permissions", "--disallowedTools=WebSearch"),
        f"--mcp-config={job.home}/.agent/mcp.json",
        *([f"--append-system-prompt-file={job.home}/{SYSTEM_FILE}"] if job.system else []),
        *(["--continue"] if job.resume else []),
    ]
    env = {
        "ANTHROPIC_BASE_URL": job.url,
        "CLAUDE_CODE_OAUTH_TOKEN" if job.subscription else "ANTHROPIC_API_KEY": job.token,
        **{f"ANTHROPIC_DEFAULT_{size}_MODEL": job.model for size in ("HAIKU", "SONNET", "OPUS")},
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        # Without this, it refuses to skip permissions for root.
        "IS_SANDBOX": "1",
    }
    return Launch(arguments, env, {".agent/mcp.json": json.dumps({"mcpServers": servers})})


def _read(event: Any, log: Log) -> None:
    match event:
        case {"type": "result", "is_error": True}:
            log.failure = str(event.get("result") or event.get("errors"))
        case {"type": "result", "modelUsage": dict(used)} if not used:
            # It took the prompt for one of its own slash commands.
            log.failure = f"it answered without the model: {event.get('result')}"
        case {"type": "result"}:
            log.ended = True
        case {"parent_tool_use_id": str()}:
            pass  # A subagent's own steps. Its report comes back as a tool's result.
        case {"type": "assistant" | "user" as role, "message": {"content": list(blocks)}}:
            for block in blocks:
                match block:
                    case {"type": "text", "text": text} if role == "assistant":
                        log.go_on(text)
                    case {"type": "tool_use", "id": id, "name": name, "input": arguments}:
                        log.call(id, name, arguments)
                    case {"type": "tool_result", "tool_use_id": id}:
                        log.result(id, block.get("content"))


PROGRAM = Program(
    name="claude-code",
    executable="claude",
    package="@anthropic-ai/claude-code",
    wires=("messages",),
    loads="CLAUDE.md, and AGENTS.md only where there is no CLAUDE.md",
    skills=".claude/skills",
    takes_subscription=True,
    launch=_launch,
    read=_read,
)
