"""What the runner must know of a program."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_armeval.agents.programs.log import Log, StepReader
from pytest_armeval.records import GatewayPass, Wire
from pytest_armeval.workspace.workspace import Workspace

# Where the runner writes the arm's system text, unless a program has a file of its own for that.
SYSTEM_FILE = ".agent/instructions.md"
# The name of the MCP server that holds the arm's tools. The model sees it, so it is neutral.
SERVER = "tools"


@dataclass(frozen=True, kw_only=True)
class ProgramStart(GatewayPass):
    """What one start of the program needs. Paths and URLs are as the program sees them."""

    wire: Wire
    url: str
    home: str
    workspace: str
    reasoning_effort: str | None
    has_system: bool
    has_tools: bool
    resume: bool

    @property
    def mcp(self) -> dict[str, Any]:
        """The way to the arm's tools, in the keys that most programs use."""
        return {"url": f"{self.url}/mcp", "headers": {"Authorization": f"Bearer {self.token}"}}


@dataclass(frozen=True)
class CommandLine:
    """`files` are written under the scratch home first. The prompt comes on stdin."""

    arguments: Sequence[str]
    env: Mapping[str, str]
    files: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class Program:
    """`skills` and `system_file` are under the home. `quote` keeps the text in the latter intact.

    `read` enters one event of the output in the log. `steps_in` gives the tool calls in one event
    of its `sessions`. `efforts` are the values of `reasoning_effort` that it takes; None is any.
    """

    name: str
    executable: str
    package: str
    wires: tuple[Wire, ...]
    loads: str
    settings_files: tuple[str, ...]
    efforts: tuple[str, ...] | None
    skills: str
    launch: Callable[[ProgramStart], CommandLine]
    read: Callable[[Any, Log], None]
    sessions: Callable[[Workspace], Iterable[Iterable[Any]]]
    steps_in: StepReader
    system_file: str = SYSTEM_FILE
    quote: Callable[[str], str] = str
    needs_ripgrep: bool = False
    takes_subscription: bool = False

    @property
    def install(self) -> str:
        return f"npm install -g --allow-scripts={self.package} {self.package}"
