"""What `builtin` can do: its tools or, for a model without any, a shell command in each reply."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from pytest_armeval.records import Tool, ToolCall
from pytest_armeval.text import shorten
from pytest_armeval.workspace.workspace import Workspace

MOST_CHARACTERS = 20_000
COMMAND_SECONDS = 300
INSTRUCTIONS = (
    "You are a coding agent. The current folder is a git repository. Use the tools to inspect "
    "it, change it and run commands. When you are done, reply with your answer and call no tool."
)
FENCED_INSTRUCTIONS = (
    "You are a coding agent. The current folder is a git repository. To run a shell command, "
    "reply with it in one ```bash code block, and you will get its output. When you are done, "
    "reply with your answer and no code block."
)
_SHELLS = ("", "bash", "sh", "shell", "zsh", "console")


class Output(NamedTuple):
    """What a tool tells the model, and whether it worked."""

    text: str
    ok: bool = True

    @classmethod
    def error(cls, reason: object) -> "Output":
        return cls(f"Error: {reason}", ok=False)


def cut(text: str) -> str:
    """Long output keeps its start and its end, where the errors usually are."""
    gap = f"\n[{len(text) - MOST_CHARACTERS} characters left out]\n"
    return (
        text
        if len(text) <= MOST_CHARACTERS + 200
        else shorten(text, MOST_CHARACTERS + len(gap), gap)
    )


def _read_file(workspace: Workspace, path: str, first_line: int = 1) -> Output:
    lines = workspace.read(path).splitlines(keepends=True)[max(first_line, 1) - 1 :]
    text = "".join(lines).encode(errors="replace").decode()
    if len(text) <= MOST_CHARACTERS:
        return Output(text or "(empty)")
    shown = text[:MOST_CHARACTERS]
    after = max(first_line, 1) + max(1, shown.count("\n"))
    return Output(f"{shown}\n[cut; continue with first_line={after}]")


def _write_file(workspace: Workspace, path: str, content: str) -> Output:
    workspace.write(path, content)
    return Output("Written.")


def _edit_file(workspace: Workspace, path: str, old: str, new: str) -> Output:
    text = workspace.read(path)
    if not old or text.count(old) != 1:
        return Output.error(
            f"`old` must occur once in the file, but occurs {text.count(old)} times."
        )
    return _write_file(workspace, path, text.replace(old, new))


def _run_command(workspace: Workspace, command: str) -> Output:
    result = workspace.run(command, timeout=COMMAND_SECONDS, limit=MOST_CHARACTERS)
    end = f"stopped after {COMMAND_SECONDS} s" if result.timed_out else f"exit {result.exit_code}"
    return Output(f"{result.stdout}{result.stderr}\n[{end}]", result.ok)


TOOLS = (
    Tool.of("read_file", "Read a text file.", "path", first_line="integer"),
    Tool.of("write_file", "Create or replace a file.", "path", "content"),
    Tool.of("edit_file", "Replace the one occurrence of `old`.", "path", "old", "new"),
    Tool.of("run_command", "Run a shell command, with no input.", "command"),
)
_FUNCTIONS: tuple[Callable[..., Output], ...] = (_read_file, _write_file, _edit_file, _run_command)
_TOOLS = {tool.name: (tool, function) for tool, function in zip(TOOLS, _FUNCTIONS, strict=True)}


def use_tool(workspace: Workspace, name: str, arguments: dict[str, Any]) -> Output:
    """A mistake of the model's is told to the model."""
    tool, function = _TOOLS[name]
    properties = tool.parameters["properties"]
    given = {key: arguments[key] for key in properties if arguments.get(key) is not None}
    for key, schema in properties.items():
        needed = key in given or key in tool.parameters["required"]
        if needed and type(given.get(key)) is not (str if schema["type"] == "string" else int):
            return Output.error(f"{name} needs `{key}` as {schema['type']}.")
    try:
        return function(workspace, **given)
    except OSError as error:
        return Output.error(error.strerror)
    except UnicodeError:
        return Output.error("the text is not valid Unicode.")


def fenced_calls(reply: str) -> tuple[ToolCall, ...]:
    """The tool call that a reply stands for, if it holds a command."""
    command = fenced_command(reply)
    return (ToolCall("", "run_command", json.dumps({"command": command})),) if command else ()


def fenced_command(reply: str) -> str:
    """The first block of shell, or empty. One that never closes may be half of a command."""
    from markdown_it import MarkdownIt

    for token in MarkdownIt("commonmark").parse(reply):
        if token.type == "fence" and token.map and token.info.strip().lower() in _SHELLS:
            lines = token.content.removesuffix("\n").split("\n")
            if token.map[1] - token.map[0] < len(lines) + 2:
                continue
            # A block written as a terminal session also holds the output that the model expects.
            if lines[0].startswith("$ "):
                lines = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
            return "\n".join(lines).strip()
    return ""
