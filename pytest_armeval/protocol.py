"""All that passes between the controller and the processes that run trials.

A worker calls these methods through pytest_side/channel.py, which sends their arguments and
results as JSON. In a serial run they are plain calls.
"""

from dataclasses import dataclass
from typing import Any, Protocol

from pytest_armeval.records import (
    Call,
    Details,
    GatewayPass,
    Plan,
    Reply,
    Schedule,
    Task,
    ToolCall,
    Trial,
    TrialKey,
    Usage,
)


@dataclass(frozen=True)
class WorkerInput:
    """What a worker starts with. `paths` are the test paths, from `rootdir`.

    A worker on another machine gets no `scratch`, and finds the project in its own rootdir.
    """

    plan: Plan
    rootdir: str
    scratch: str | None
    paths: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Collected:
    """The selected tasks and trials, and every task file's path from the root.

    `code` is a digest of the project's Python modules that pytest has loaded.
    """

    tasks: tuple[Task, ...]
    trials: tuple[TrialKey, ...]
    files: tuple[str, ...]
    code: str
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Assignment:
    """The schedule, and those of its trials that pytest is to run, in order."""

    schedule: Schedule
    trials: tuple[TrialKey, ...]


@dataclass(frozen=True)
class Admission:
    """The reply to `begin`. If it is empty, the trial runs.

    A stored `result` stands in for the trial, unless its `answers` come too, to be judged again.
    """

    result: Trial | None = None
    answers: Details | None = None


class MeterProtocol(Protocol):
    """One running trial's way to models and tools. Any method may raise one of our errors."""

    def complete(self, call: Call) -> Reply:
        """Call the cell's model, or a judge."""

    def call_tool(self, name: str, arguments: dict[str, Any]) -> str:
        """Run one of the arm's tools."""

    def passages(self, prompt: str) -> str:
        """What the arm retrieves for a prompt."""

    def gateway(self) -> GatewayPass:
        """Open the gateway for one prompt, with a fresh count of turns."""

    def tool_calls(self) -> tuple[ToolCall, ...]:
        """Those that the gateway has seen in the model's replies."""

    def end_at_skill(self, names: tuple[str, ...]) -> None:
        """Allow the agent only a few model calls, and none once it has opened such a skill."""

    def end_turn(self) -> Usage:
        """Close the gateway, and give what the agent used since the last turn."""

    def remaining(self) -> float:
        """The trial's seconds left."""

    def start_clock(self) -> None:
        """Only the first call counts. Setups and fixtures come before it."""

    def renew_timeout(self) -> None:
        """Give the trial its whole timeout again."""


class ControllerProtocol(Protocol):
    def schedule(self, collected: Collected) -> Assignment:
        """Every worker asks with the same tasks. Raises UsageError."""

    def refuse(self, message: str) -> None:
        """End the run with a usage error that collection found."""

    def begin(self, key: TrialKey, worker: str) -> Admission:
        """Wait until the trial may start. Raises NotRun if it may not."""

    def meter(self, key: TrialKey) -> MeterProtocol:
        """Of a trial that has begun."""

    def finish(self, trial: Trial, details: Details | None) -> Trial:
        """Add what the controller measured, and store it."""

    def check_judge(self, call: Call) -> Reply:
        """A judge's call that belongs to no trial."""

    def docs_for(self, query: str) -> str:
        """What all the run's docs hold on a query: the same for each arm, as the judge is blind."""
