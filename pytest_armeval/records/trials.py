"""A trial: its key, its result, and the bulky details that are stored apart."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from pytest_armeval import shell
from pytest_armeval.errors import TrialError
from pytest_armeval.records.calls import Message, Usage
from pytest_armeval.records.rules import Evidence, RuleOutcome

Status = Literal["passed", "failed", "error", "skipped"]
# The trials of one task, cell and repeat, under all arms. Only they are compared with each other.
Block = tuple[str, str, int]
ActionKind = Literal["command", "read", "edit", "skill", "tool"]


@dataclass(frozen=True)
class Action:
    """`text` is a command line, a path from the top of the workspace, or a skill's or tool's name.

    `ok` says whether it worked, and is None if that is unknown.
    """

    kind: ActionKind
    text: str
    ok: bool | None = None


def recorded(actions: tuple[Action, ...] | None) -> tuple[Action, ...]:
    """No record must not pass for a record of nothing, which would keep every `never` rule."""
    if actions is None:
        raise TrialError(
            "there is no record of the agent's actions; have the harness call its model through "
            "the gateway, or look at the diff instead"
        )
    return actions


@dataclass(frozen=True, order=True)
class TrialKey:
    """Task id, pinned arm name, cell name, and the repeat, counted from 1."""

    task: str
    arm: str
    cell: str
    repeat: int

    @property
    def block(self) -> "Block":
        return self.task, self.cell, self.repeat


@dataclass(frozen=True)
class Answer:
    """What `agent.run` gives. `transcript` is the conversation up to this answer."""

    text: str
    prompt: str = ""
    usage: Usage = Usage()
    transcript: tuple[Message, ...] = ()
    _actions: tuple[Action, ...] | None = ()

    def __str__(self) -> str:
        return self.text

    @property
    def actions(self) -> tuple[Action, ...]:
        """What the agent has done so far."""
        return recorded(self._actions)

    def ran(self, words: str | Iterable[str]) -> bool:
        """Whether the agent ran a command that starts with these words, as in a rule's `ran`."""
        lines = [each.text for each in self.actions if each.kind == "command"]
        choices = [words] if isinstance(words, str) else words
        return any(shell.ran(line, each) for each in choices for line in lines)


@dataclass(frozen=True)
class Judgement:
    """What `judge.score` gives, all from 0 to 1. A panel's `members` hold each one's score."""

    score: float
    criteria: dict[str, float | None]
    reasoning: str
    members: dict[str, float] = field(default_factory=dict)

    @property
    def spread(self) -> float:
        return max(self.members.values(), default=0) - min(self.members.values(), default=0)


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One line of a stored run.

    `usage` is the agent's and `judge_usage` the judge's, whichever run paid for them; `paid_usd`
    (None if unknown) and `charged_usd` (as the budget counts it) are what this run paid. `error`
    says why it failed, broke or was skipped. `answer_digest` is equal for equal answers and diffs.
    `metrics` holds recorded ones, and `tools_called`, `skill_opened` and `judge_spread`. `cut_off`
    counts the agent's replies that a token limit or filter ended. `restored` are the agent's files
    that were put back before grading, and `needed_network` its commands that failed without one.
    """

    key: TrialKey
    status: Status
    score: float | None = None
    judge_score: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    usage: Usage = Usage()
    judge_usage: Usage = Usage()
    paid_usd: float | None = 0.0
    charged_usd: float = 0.0
    seconds: float = 0.0
    error: str | None = None
    delivered: bool | None = None
    cut_guidance: bool = False
    answer_digest: str | None = None
    model_version: str | None = None
    judge_version: str | None = None
    fingerprint: str = ""
    judged_by: str | None = None
    finished: float = 0.0
    reused_from: str | None = None
    workspace: str | None = None
    rules: dict[str, RuleOutcome] = field(default_factory=dict)
    cut_off: int = 0
    translated: bool = False
    restored: tuple[str, ...] = ()
    needed_network: tuple[str, ...] = ()

    @property
    def complete(self) -> bool:
        """Whether it ran to its end and is a measurement, even if its task has no score."""
        return self.status in ("passed", "failed")


@dataclass(frozen=True)
class Turn:
    """One prompt and its answer. It ended after so many of the trial's `messages` and `actions`."""

    prompt: str
    text: str
    usage: Usage
    messages: int
    actions: int = 0


@dataclass(frozen=True, kw_only=True)
class Details:
    """A trial's text. `actions` is None if the harness keeps no record of them.

    `failure` is why the trial had failed, if the judge of a rule then left it unfinished.
    """

    turns: tuple[Turn, ...] = ()
    transcript: tuple[Message, ...] = ()
    diff: str = ""
    judgements: tuple[Judgement, ...] = ()
    output: str = ""
    actions: tuple[Action, ...] | None = None
    evidence: dict[str, Evidence] = field(default_factory=dict)
    failure: str | None = None
