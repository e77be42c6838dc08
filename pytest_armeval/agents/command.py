"""`[harness.<name>]`: any program, with the prompt on stdin and the answer on stdout."""

import json
import os
import re
from collections.abc import Container, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from pytest_armeval.agents.actions import actions_of
from pytest_armeval.agents.guidance import paragraphs
from pytest_armeval.agents.harness import Briefing, Harness, Preflight
from pytest_armeval.agents.skills import skill_files
from pytest_armeval.config.settings import CustomHarness
from pytest_armeval.errors import TrialError, UsageError
from pytest_armeval.records import Action, File, GatewayPass, Wire, digest
from pytest_armeval.text import redact

# By naming one of these in `env`, an entry says that its command reads it.
SYSTEM, HISTORY = "ARMEVAL_SYSTEM_FILE", "ARMEVAL_HISTORY_FILE"
SKILLS, MCP = "ARMEVAL_SKILLS_DIR", "ARMEVAL_MCP_URL"
_IN_HOME = {SYSTEM: ".agent/system.md", SKILLS: ".agent/skills", HISTORY: ".agent/history.json"}
# What each protocol's client library reads: its key, its address, and the end of that address.
_CLIENTS: dict[Wire, tuple[str, str, str]] = {
    "messages": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", ""),
    "chat": ("OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", ""),
}
_SCRIPTS = (".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")
_SECRET = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)


def custom_harness(name: str, entry: CustomHarness) -> Harness:
    return Harness(
        name=name,
        start=lambda briefing: partial(_ask, name, entry, briefing, len(briefing.actions)),
        check=partial(_check, name, entry),
        needs_model=False,
        uses_gateway=True,
        records_actions=lambda cell: bool(cell.model),
        loads="only the files that its command reads",
    )


def _check(name: str, entry: CustomHarness, preflight: Preflight) -> str:
    """The version is a digest, so that reuse ends with an edited script or variable."""
    where, provided = f"[harness.{name}]", {*_IN_HOME, MCP}
    preflight.refuse_settings()
    if preflight.provider:
        preflight.sandbox().check_gateway()
        provided |= set(_gateway_env(GatewayPass("", "", preflight.provider, ""), ""))
    if unset := [key for key in entry.env if key not in provided and key not in os.environ]:
        raise UsageError(f"{where}: env names {unset[0]}, which is not set; set it or remove it")
    for arm in preflight.arms:
        for what, given, variable in (("skills", arm.skills, SKILLS), ("tools", arm.tools, MCP)):
            if given and variable not in entry.env:
                raise UsageError(
                    f"{where} would not get the {what} of arm {arm.given}; have its command read "
                    f"${variable}, and name that in its env"
                )
        if arm.tools and not preflight.provider:
            raise UsageError(
                f"{where}: the tools of arm {arm.given} come through the gateway; "
                f"give cell {preflight.cell.name} a model"
            )
    command, scripts = _resolve(entry)
    if Path(command[0]) in scripts:
        if not os.access(command[0], os.X_OK):
            raise UsageError(f"{where}: {command[0]} is not executable; run chmod +x on it")
    # A relative path is in the workspace, and a setup may install the program.
    elif not preflight.sandbox().which(command[0]) and not re.match(r"[^/]+/", command[0]):
        raise UsageError(
            f"{where}: the sandbox has no program {command[0]!r}; install it, or correct command"
        )
    values = {key: os.environ[key] for key in entry.env if key not in provided}
    modes = {key: value for key, value in values.items() if not _is_secret(key, value)}
    return digest(entry.command, entry.env, modes, [path.read_bytes() for path in scripts])[:12]


def _resolve(entry: CustomHarness, workspace: Path | None = None) -> tuple[list[str], list[Path]]:
    """The command, with the first script that lies beside the config named by its full path.

    Other files, and a script that the workspace has too, are left to the workspace: the
    checkout's copy would bypass the arm.
    """
    command = list(entry.command)
    for index, word in enumerate(command):
        path = Path(entry.cwd or ".", word)
        on_path = index == 0 and "/" not in word and path.suffix not in _SCRIPTS
        if not on_path and os.path.isfile(path) and _is_script(path):
            if workspace and not os.path.isabs(word) and os.path.isfile(workspace / word):
                break
            command[index] = os.path.abspath(path)
            return command, [Path(command[index])]
    return command, []


def _is_script(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix in _SCRIPTS or file.read(2) == b"#!"


def _gateway_env(granted: GatewayPass, url: str, own: Container[str] = ()) -> dict[str, str]:
    """The gateway serves any client library, but for another provider's with its `own` key."""
    env = {"ARMEVAL_MODEL": granted.model, "ARMEVAL_TOKEN": granted.token}
    for wire, (key, address, version) in _CLIENTS.items():
        if key not in own or wire == granted.choose([*_CLIENTS]):
            env |= {key: granted.token, address: url + version}
    return env


def _ask(name: str, entry: CustomHarness, briefing: Briefing, replayed: int, prompt: str) -> str:
    """`replayed` counts the actions of stored turns, which this trial's gateway never saw."""
    workspace, transcript = briefing.workspace, briefing.transcript
    assert workspace, "a harness that runs commands is given a workspace"
    if transcript and HISTORY not in entry.env:
        raise TrialError(
            f"[harness.{name}] cannot continue a conversation; have its command read "
            f"${HISTORY}, and name that in its env"
        )
    own = {key: os.environ[key] for key in entry.env if key in os.environ}
    hide = partial(redact, stand_ins={v: "[key]" for k, v in own.items() if _is_secret(k, v)})
    env = own | {k: f"{workspace.inside_home}/{v}" for k, v in _IN_HOME.items() if k in entry.env}
    texts = {SYSTEM: briefing.system, HISTORY: json.dumps(transcript)}
    files = [File(_IN_HOME[k], v.encode(errors="replace")) for k, v in texts.items() if k in env]
    workspace.install(files + skill_files(_IN_HOME[SKILLS], briefing.skills))
    granted = briefing.line.gateway() if briefing.cell.model else None
    if granted:
        env |= _gateway_env(
            granted, workspace.gateway_url, own if workspace.sandbox.network else ()
        )
        env |= {MCP: f"{workspace.gateway_url}/mcp"} if briefing.tools else {}
    message = prompt if SYSTEM in entry.env else paragraphs(briefing.system, prompt)
    transcript.append({"role": "user", "content": message})
    command, scripts = _resolve(entry, workspace.path)
    try:
        socket = granted.socket if granted else None
        result = workspace.run(command, stdin=message, env=env, gateway=socket, readable=scripts)
    finally:
        if granted:
            actions = _actions_at_gateway(briefing, workspace.inside)
            briefing.actions[replayed:] = (replace(a, text=hide(a.text)) for a in actions)
    briefing.line.remaining()
    if not result.ok:
        said = hide(result.gist)
        raise TrialError(f"[harness.{name}] failed with exit code {result.exit_code}: {said}")
    answer = hide(result.stdout.strip())
    transcript.append({"role": "assistant", "content": answer})
    return answer


def _actions_at_gateway(briefing: Briefing, top: str) -> Iterator[Action]:
    """The gateway sees what the model asks for, but not how it went."""
    arm_tools = {tool.name for tool in briefing.tools}
    for call in briefing.line.tool_calls():
        name = f"mcp__tools__{call.name}" if call.name in arm_tools else call.name
        yield from actions_of(name, call.arguments, None, top)


def _is_secret(name: str, value: str) -> bool:
    """A shorter value is a placeholder or a count, as in MAX_TOKENS=100."""
    return bool(_SECRET.search(name)) and len(value) >= 8
