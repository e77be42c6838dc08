"""A trial: its key, its result, and the bulky details that are stored apart."""

from dataclasses import dataclass, field
from typing import Literal

from pytest_armeval.records.calls import Message, Usage

Status = Literal["passed", "failed", "error", "skipped"]


@dataclass(frozen=True, order=True)
class TrialKey:
    """Task id, pinned arm name, cell name, and the repeat, counted from 1."""

    task: str
    arm: str
    cell: str
    repeat: int


@dataclass(frozen=True)
class Answer:
    """What `agent.run` gives. `transcript` is the conversation up to this answer."""

    text: str
    prompt: str = ""
    usage: Usage = Usage()
    transcript: tuple[Message, ...] = ()

    def __str__(self) -> str:
        return self.text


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
    `metrics` holds recorded ones, and `tools_called`, `skill_opened` and `judge_spread`.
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


@dataclass(frozen=True)
class Turn:
    """One prompt and its answer, with its change to the workspace as a binary patch.

    It is `lossy` if there was work that no patch holds: on ignored files or on git's history.
    """

    prompt: str
    text: str
    usage: Usage
    messages: int
    changes: bytes = b""
    lossy: bool = False


@dataclass(frozen=True, kw_only=True)
class Details:
    """A trial's text. Each turn's `messages` says how much of `transcript` stood at its end."""

    turns: tuple[Turn, ...] = ()
    transcript: tuple[Message, ...] = ()
    diff: str = ""
    judgements: tuple[Judgement, ...] = ()
    output: str = ""
