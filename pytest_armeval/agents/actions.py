"""From a tool call, as any coding agent makes it, to the actions that it stands for."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pytest_armeval import shell
from pytest_armeval.records import Action, ActionKind
from pytest_armeval.shell.commands import MAY_READ, files_read
from pytest_armeval.shell.grammar import Words

# The tools of builtin and of the coding agents, in lower case.
_TOOLS: dict[ActionKind, str] = {
    "command": "bash shell local_shell shell_command exec_command run_command run_shell_command",
    "read": "read view read_file view_image",
    "edit": "edit multiedit notebookedit write create replace str_replace edit_file write_file "
    "apply_patch",
    "skill": "skill open_skill activate_skill",
}
_KINDS = {name: kind for kind, names in _TOOLS.items() for name in names.split()}
# Anthropic's editor is one tool, whose `command` is named like one of the above.
_EDITORS = ("str_replace_editor", "str_replace_based_edit_tool")
_PATH = ("file_path", "filePath", "path", "notebook_path", "absolute_path")
# Claude Code and Codex; Gemini CLI; opencode and Copilot, for the server of an arm's tools.
_MCP_PREFIX = re.compile(r"^(?:mcp__.+?__|mcp_[^_]+_|tools[_-])(?=.)")
_WRAPPED = re.compile(r"\S*sh -")
_EXPANDS = re.compile(r"[$`*?{]|^[<>]\(")
_HOME = re.compile(r"^\$(?:HOME|\{HOME\})/")
_PATCHES = re.compile(r"(?:cd (\S+) && )?apply_patch ")
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(\S.*?)\r?$", re.M)
_SKILL_FILE = re.compile(r"(?:^|/)skills/(?:.*/)?([^/]+)/(?i:SKILL\.md)$")


def actions_of(
    name: str, arguments: object, ok: bool | None = None, top: str = "", folder: str = ""
) -> list[Action]:
    """`arguments` is a mapping, its JSON text, or the plain text that some tools take.

    `top` is the workspace's absolute path, as the agent sees it, and `folder` where its shell is.
    A call that is not understood is an action of the kind `tool`.
    """
    given = _as_mapping(arguments)
    kind = _KINDS.get(name.lower())
    if name in _EDITORS:
        kind = "read" if given.get("command") == "view" else "edit"
    elif name == "read_skill_file" and given.get("path") == "SKILL.md":
        kind = "skill"
    found: list[Action] = []
    if kind == "command":
        found = _command(
            given, ok, top, posixpath.join(folder, _text(given, "workdir", "dir_path"))
        )
    elif kind == "read" and (path := _text(given, *_PATH)):
        found = _read(_from_top(path, top, folder), ok)
    elif kind == "edit":
        found = _edits(given, ok, top, folder)
    elif kind == "skill" and (skill := _text(given, "skill", "name", "command")):
        found = [Action("skill", skill.strip().removeprefix("/"), ok)]
    return found or [Action("tool", _MCP_PREFIX.sub("", name), ok)]


def _as_mapping(arguments: object) -> Mapping[str, Any]:
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments)
        except (ValueError, RecursionError):
            return {"input": arguments}
    return arguments if isinstance(arguments, Mapping) else {"input": arguments}


def _text(given: Mapping[str, Any], *keys: str) -> str:
    return next((value for key in keys if isinstance(value := given.get(key), str) and value), "")


def _from_top(path: str, top: str, folder: str = "") -> str:
    """A path outside the workspace stays absolute."""
    if path.startswith("~") or (folder.startswith("~") and not path.startswith("/")):
        return posixpath.normpath(path if path.startswith("~") else f"{folder}/{path}")
    whole = posixpath.normpath(posixpath.join(top, folder, path))
    return whole.removeprefix(top.rstrip("/") + "/") if top else whole


def _read(path: str, ok: bool | None) -> list[Action]:
    """Codex has no skill tool: it opens a skill by reading its file."""
    read = Action("read", path, ok)
    if not (skill := _SKILL_FILE.search(path)):
        return [read]
    opened = Action("skill", skill[1], ok)
    return [opened] if path.startswith(("/", "~")) else [read, opened]


def _edits(given: Mapping[str, Any], ok: bool | None, top: str, folder: str) -> list[Action]:
    paths = [_text(given, *_PATH), *_PATCHED.findall(_text(given, "input", "patch", "patchText"))]
    return [Action("edit", _from_top(path, top, folder), ok) for path in paths if path]


def _command(given: Mapping[str, Any], ok: bool | None, top: str, folder: str) -> list[Action]:
    line = _text(given, "command", "cmd", "input")
    if isinstance(words := given.get("command"), list):
        line = shlex.join(map(str, words))
    # Codex wraps each command in a shell, also one that the model has wrapped itself.
    while _WRAPPED.match(line) and (script := shell.unwrap(line)) != line:
        line = script
    # Codex takes this for a call of its own tool, and starts no shell.
    if patch := _PATCHES.match(line):
        place = posixpath.join(folder, (patch[1] or "").strip("'\""))
        return _edits({"patch": line}, ok, top, place) or [Action("command", line, ok)]
    if not line:
        return []
    commands = (shell.commands(line) or ()) if MAY_READ.search(line) else ()
    # The exit status of a longer line says nothing of one command in it.
    read_ok = ok if len(commands) == 1 else None
    paths = dict.fromkeys(_paths_read(commands, top, folder, has_subshell="(" in line))
    return [Action("command", line, ok), *(each for path in paths for each in _read(path, read_ok))]


def _paths_read(
    commands: Sequence[Words], top: str, start: str, *, has_subshell: bool
) -> Iterator[str]:
    """A path that cannot be known without running the line is left out."""
    folder: str | None = start
    for command in commands:
        program, *words = command
        if program in ("cd", "pushd", "popd"):
            known = len(words) == 1 and words[0] != "-" and not _EXPANDS.search(words[0])
            lost = has_subshell or not known or folder is None
            folder = None if lost else _from_top(words[0], top, folder or "")
        for operand in files_read(command):
            path = _HOME.sub("~/", operand)
            if not _EXPANDS.search(path) and (folder is not None or path.startswith(("/", "~"))):
                yield _from_top(path, top, folder or "")
