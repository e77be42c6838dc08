"""`mcp:<name>`: the tools and instructions of the server in `[mcp.<name>]`."""

import os
import re
import threading
from collections.abc import Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_armeval.arms.kind import ArmKind, Context, Pinned, Service, pinned_name
from pytest_armeval.arms.mcp_secrets import VARIABLE, Secrets
from pytest_armeval.arms.reading import read_file, read_tree
from pytest_armeval.config.settings import McpServer
from pytest_armeval.errors import TrialError, UsageError, suggest
from pytest_armeval.records import Part

if TYPE_CHECKING:
    from pytest_armeval.arms.mcp_connection import Connection

MAX_OUTPUT = 50_000
MAX_MEGABYTES = 50
# Providers allow 64 characters, and coding agents put a prefix of their own in front.
MAX_TOOL_NAME = 48


class Server(Service):
    """A running server; starting it raises UsageError.

    What one trial tells a server must not reach another. So each trial that calls a tool gets a
    process or session of its own, unless the server declares all of its tools read-only.
    """

    def __init__(self, name: str, context: Context, default: McpServer | None = None) -> None:
        entry = context.settings.mcp.get(name, default)
        if entry is None:
            choices = suggest(name, context.settings.mcp)
            raise UsageError(f"the config has no [mcp.{name}] table; {choices}")
        if not find_spec("mcp"):
            raise UsageError(f"MCP server {name} needs an extra: pip install 'pytest-armeval[mcp]'")
        self.name = name
        folder = (context.folder / (entry.cwd or "")).resolve()
        self._secrets = Secrets(name, replace(entry, cwd=str(folder)))
        content = _local_content(entry, folder, context)
        self._lock = threading.Lock()
        self._connections: dict[Hashable, Connection] = {}
        self._closed = False
        try:
            listing = self._connection(None).listing()
        except BaseException as error:
            self.close()
            if not isinstance(error, TrialError):
                raise
            raise UsageError(f"{error}; check [mcp.{name}]") from None
        if not listing.tools:
            self.close()
            raise UsageError(f"MCP server {name} lists no tools; check [mcp.{name}]")
        self._shared = listing.read_only
        self._real_names = _valid_names(tool.name for tool in listing.tools)
        pairs = zip(self._real_names, listing.tools, strict=True)
        self.tools = tuple(replace(tool, name=valid) for valid, tool in pairs)
        self.instructions = listing.instructions
        self.identity = (
            _portable(entry, folder),
            list(content.values()),
            [(tool.name, tool.description, tool.parameters) for tool in self.tools],
            (listing.instructions, listing.version),
        )

    def call(self, tool: str, arguments: dict[str, Any], trial: Hashable = None) -> str:
        text, failed = self.ask(tool, arguments, None if self._shared else trial)
        return f"Error: {text}" if failed else text

    def ask(self, tool: str, arguments: dict[str, Any], trial: Hashable = None) -> tuple[str, bool]:
        """A tool's output, and whether it is a complaint."""
        if tool not in self._real_names:
            return f"there is no tool {tool!r}; {suggest(tool, self._real_names)}", True
        text, failed = self._connection(trial).call(self._real_names[tool], arguments)
        if len(text) > MAX_OUTPUT:
            text = f"{text[:MAX_OUTPUT]}\n[cut: {len(text) - MAX_OUTPUT:,} more characters]"
        return text, failed

    def release(self, trial: Hashable) -> None:
        """End the process or session of a finished trial."""
        with self._lock:
            connection = self._connections.pop(trial, None)
        if connection:
            connection.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            trials = [*self._connections]
        # Each server may take seconds to give way.
        with ThreadPoolExecutor(len(trials) or 1) as pool:
            pool.map(self.release, trials)

    def _connection(self, trial: Hashable) -> "Connection":
        from pytest_armeval.arms.mcp_connection import Connection

        with self._lock:
            if self._closed:
                raise TrialError(f"MCP server {self.name} was closed")
            old = self._connections.get(trial)
            if old is None or old.lost:
                self._connections[trial] = Connection(self.name, self._secrets)
            connection = self._connections[trial]
        if old and old is not connection:
            old.close()
        return connection


def _valid_names(names: Iterable[str]) -> dict[str, str]:
    """From a name that every provider takes to the server's own."""
    valid: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"^(?![A-Za-z_])|[^A-Za-z0-9_-]", "_", name)[:MAX_TOOL_NAME]
        choice, count = stem, 1
        while choice in valid:
            count += 1
            choice = f"{stem[: MAX_TOOL_NAME - 5]}_{count}"
        valid[choice] = name
    return valid


def _local_content(entry: McpServer, folder: Path, context: Context) -> dict[Path, object]:
    """The files and subfolders that the command names: the server's code, or what it serves."""
    content: dict[Path, object] = {}
    for position, word in enumerate(entry.command):
        path = Path(os.path.realpath(folder / word))
        # Most words are not paths, and what is too large to read is too large to pin.
        with suppress(UsageError):
            if os.path.isdir(path) and folder in path.parents:
                tree = read_tree(path, context, lambda _: True, MAX_MEGABYTES)
                content[path] = [(str(file.relative_to(path)), data) for file, data in tree.items()]
            elif position or "/" in word:
                data = read_file(path, MAX_MEGABYTES)
                # An interpreter differs between machines; a script does not.
                if position or (data.startswith(b"#!") and path.is_relative_to(folder)):
                    content[path] = data
    return content


def _portable(entry: McpServer, folder: Path) -> object:
    """The entry as it is on any machine: without its secrets, and with no absolute path."""

    def relative(text: str) -> str:
        flag, equals, path = text.replace(f"{folder}/", "").rpartition("=")
        is_absolute = path.startswith("/") and os.path.exists(os.path.dirname(path))
        return flag + equals + (os.path.basename(path) if is_absolute else path)

    tables = [
        {key: relative(value) for key, value in table.items() if not VARIABLE.search(value)}
        for table in (entry.env, entry.headers)
    ]
    return [relative(word) for word in entry.command], entry.url, tables


def _pin(name: str, context: Context) -> Pinned:
    server = Server(name, context)
    pinned = pinned_name("mcp", name, server.identity)
    part = Part(pinned, system=server.instructions, tools=server.tools)
    return Pinned(part, server)


KINDS = (ArmKind("mcp", ("mcp:<name>",), _pin),)
