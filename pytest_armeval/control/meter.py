"""The controller's side of one running trial: its model calls, tools, gateway and clock."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from pytest_armeval.agents.actions import actions_of
from pytest_armeval.agents.delivery import RequestSearch, lines_of
from pytest_armeval.agents.guidance import paragraphs
from pytest_armeval.agents.tools import fenced_calls
from pytest_armeval.arms.parse import Pinner
from pytest_armeval.config.settings import Cell
from pytest_armeval.errors import LimitReached, NotRun, TrialError
from pytest_armeval.models.models import Models
from pytest_armeval.records import (
    Arm,
    Call,
    Endpoint,
    GatewayPass,
    Reply,
    ToolCall,
    Trial,
    Usage,
    from_fields,
)
from pytest_armeval.rules.skills import TRIGGER_CALLS

if TYPE_CHECKING:
    from pytest_armeval.models.gateway import Gateway


def to_judge(call: Call, judges: Sequence[Endpoint]) -> Call:
    """A worker only says which of the run's judges it means, and never where a key goes."""
    for judge in judges:
        if judge.model == call.endpoint.model:
            return replace(call, endpoint=judge, judging=True)
    raise TrialError(f"{call.endpoint.model} is not a judge of this run")


@dataclass(kw_only=True, eq=False)
class Meter:
    """A trial's way to its model, judge, tools and gateway, within its timeout.

    `usage` counts each call, and `watch` sees each request of the agent's that was answered.
    """

    arm: Arm
    cell: Cell
    judges: Sequence[Endpoint]
    timeout: float
    max_turns: int
    subscription: bool
    watch: RequestSearch
    rank: int
    models: Models
    pinner: Pinner
    open_gateway: "Callable[[], Gateway]"
    halted: bool = False

    def __post_init__(self) -> None:
        self.usage = self.models.start_trial(self.watch, rank=self.rank)
        self._token: str | None = None
        self._reported = Usage()
        self._tools_called = False
        self._passages: list[str] | None = None
        self._started: float | None = None
        self._renewed = 0.0
        self._ending_skills: tuple[str, ...] | None = None
        self._own_tool_calls: list[ToolCall] = []

    def start_clock(self) -> None:
        if self._started is None:
            self._started = self._renewed = self.usage.worked

    def renew_timeout(self) -> None:
        self._renewed = self.usage.worked

    def remaining(self) -> float:
        if self.halted:
            raise NotRun("the run was stopped")
        left = self.timeout - (self.usage.worked - self._renewed)
        if self._token and (fault := self.open_gateway().fault(self._token, out_of_time=left <= 0)):
            raise self._unless_broken(fault)
        return left

    def complete(self, call: Call) -> Reply:
        if call.judging:
            call, seconds = to_judge(call, self.judges), self.timeout
        elif self.cell.model:
            self._end_if_triggered()
            call, seconds = replace(call, endpoint=Endpoint.of(self.cell)), self.remaining()
        else:
            raise TrialError(f"the harness called a model, but cell {self.cell.name} has none")
        if seconds <= 0:
            raise LimitReached(f"out of time after {self.timeout:g} s")
        try:
            reply = self.models.complete(call, self.usage, timeout=seconds)
        except (TrialError, NotRun) as error:
            raise self._unless_broken(error) from None
        if self._ending_skills is not None:
            self._own_tool_calls += reply.tool_calls if call.tools else fenced_calls(reply.text)
        return reply

    def end_at_skill(self, names: tuple[str, ...]) -> None:
        self._ending_skills = names
        self.usage.before_call = self._end_if_triggered

    def _end_if_triggered(self) -> None:
        if self._ending_skills is None:
            return
        calls = (*self._own_tool_calls, *self.usage.tool_calls)
        actions = (action for call in calls for action in actions_of(call.name, call.arguments))
        opened = any(each.kind == "skill" and each.text in self._ending_skills for each in actions)
        if opened or self.usage.usage.calls >= TRIGGER_CALLS:
            raise LimitReached("the skill rule is decided")

    def passages(self, prompt: str) -> str:
        parts = [part for part in self.arm.parts if part.retrieves]
        text = paragraphs(*(self.pinner.service(part.name).passages(prompt) for part in parts))
        if parts:
            longest = sorted(lines_of(text), key=len)[-1:]
            self._passages = [*(self._passages or ()), *longest]
            self.watch.pending.update(longest)
        return text

    def call_tool(self, name: str, arguments: dict[str, Any]) -> str:
        self._tools_called = True
        part = next(p for p in self.arm.parts if any(tool.name == name for tool in p.tools))
        try:
            return self.pinner.service(part.name).call(name, arguments, self)
        except TrialError as error:
            raise self._unless_broken(error) from None

    def gateway(self) -> GatewayPass:
        self._revoke()
        endpoint, tools = Endpoint.of(self.cell), self.arm.tools
        granted = self.open_gateway().open_pass(
            endpoint, self.usage, self.max_turns, tools, self.call_tool, self.subscription
        )
        self._token = granted.token
        return granted

    def tool_calls(self) -> tuple[ToolCall, ...]:
        return tuple(self.usage.tool_calls)

    def end_turn(self) -> Usage:
        self._revoke()
        before, self._reported = self._reported, self.usage.usage
        return self._reported - before

    def close(self, trial: Trial) -> Trial:
        """The trial with what it used."""
        self._revoke()
        for part in self.arm.parts:
            if part.tools and self._tools_called:
                self.pinner.service(part.name).release(self)
        used = self.usage
        self.models.end_trial(used, complete=trial.complete)
        return from_fields(
            Trial,
            trial,
            used,
            metrics=trial.metrics | self.metrics(),
            paid_usd=(used.usage + used.judge_usage).cost_usd,
            seconds=max(0.0, used.worked - (self._started or 0.0)),
        )

    def metrics(self) -> dict[str, float]:
        return {"tools_called": float(self._tools_called)} if self.arm.tools else {}

    def passages_arrived(self) -> bool | None:
        if self._passages is None or not self.watch.requests:
            return None
        return not self.watch.seen.isdisjoint(self._passages)

    def _revoke(self) -> None:
        token, self._token = self._token, None
        if token:
            self.open_gateway().revoke(token)

    def _unless_broken(self, error: Exception) -> Exception:
        """A wrong key or a stop is the run's, to be told once, and not each trial's."""
        return NotRun("the run was stopped") if self.models.broken or self.halted else error
