"""What a harness is, and what a trial gives it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pytest_armeval.config.settings import Cell, Settings
from pytest_armeval.errors import UsageError
from pytest_armeval.protocol import MeterProtocol
from pytest_armeval.records import Action, Arm, File, Message, Skill, Tool
from pytest_armeval.workspace.sandbox import Sandbox
from pytest_armeval.workspace.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Briefing:
    """`system` is the arm's and the cell plugins' text; `guidance` is the workspace's. All calls to
    models and to the arm's tools go through `line`, which meters them.

    `transcript` starts with any earlier conversation. The harness adds to it and to `actions` even
    if it then raises, so that a trial that is cut short still has its record.
    """

    cell: Cell
    settings: Settings
    seed: int | None
    system: str
    skills: tuple[Skill, ...]
    tools: tuple[Tool, ...]
    guidance: tuple[File, ...]
    workspace: Workspace | None
    line: MeterProtocol
    transcript: list[Message]
    actions: list[Action] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Preflight:
    """What a harness may inspect before any spending. `provider` is litellm's name for it."""

    cell: Cell
    provider: str | None
    arms: Sequence[Arm]
    settings: Settings
    sandbox: Callable[[], Sandbox]

    def refuse_settings(self, efforts: tuple[str, ...] | None = ()) -> None:
        """Refuse what a program would never see. `efforts` are those it takes; None is any."""
        cell, effort = self.cell, self.cell.reasoning_effort
        given = {"temperature": cell.temperature, "seed": cell.seed, "max_tokens": cell.max_tokens}
        unusable = {"reasoning_effort": effort} if efforts == () else {}
        for name, value in (given | unusable).items():
            if value is not None:
                raise UsageError(
                    f"cell {cell.name}: harness {cell.harness} chooses its own sampling and "
                    f"cannot take {name}; set it only in cells that use chat or builtin"
                )
        if effort and efforts and effort not in efforts:
            raise UsageError(
                f"cell {cell.name}: harness {cell.harness} has no reasoning_effort {effort!r}; "
                f"choose from {', '.join(efforts)}"
            )


@dataclass(frozen=True, kw_only=True)
class Harness:
    """`start` gives the function that takes each prompt of one trial and returns the answer.

    `check` raises UsageError, or returns the program's version. `loads` says which guidance files
    it reads by itself, for the message about guidance that never arrived, and
    `settings_files` are globs of the programs' settings that it reads, such as .mcp.json.
    `records_actions` says whether, in this cell, it keeps `Briefing.actions`.
    """

    name: str
    start: Callable[[Briefing], Callable[[str], str]]
    check: Callable[[Preflight], str | None] = lambda _: None
    runs_commands: bool = True
    needs_model: bool = True
    uses_gateway: bool = False
    takes_subscription: bool = False
    records_actions: Callable[[Cell], bool] = lambda _: False
    loads: str = ""
    settings_files: tuple[str, ...] = ("**",)
