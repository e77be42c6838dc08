"""The report, as its renderers and the JSON file have it. Renderers compute nothing."""

from dataclasses import dataclass, field
from typing import Literal

from pytest_armeval.config.settings import GateName, Settings
from pytest_armeval.records import Status

Verdict = Literal["better", "worse", "better-here", "worse-here", "inconclusive", "identical"]
Interval = tuple[float, float]


@dataclass(frozen=True)
class RevRow:
    rev: str
    sha: str
    removed: tuple[str, ...]


@dataclass(frozen=True)
class PatchRow:
    path: str
    sha256: str


@dataclass(frozen=True)
class ArmRow:
    name: str
    given: str
    rev: RevRow | None = None
    patch: PatchRow | None = None


@dataclass(frozen=True)
class CellRow:
    name: str
    model: str | None
    harness: str | None
    plugins: tuple[str, ...]
    version: str | None
    tasks: int
    repeats: int


@dataclass(frozen=True, kw_only=True)
class TrialRow:
    """`cost_usd` includes the judge, and is None if a price is unknown."""

    task: str
    arm: str
    cell: str
    repeat: int
    status: Status
    score: float | None
    judge_score: float | None
    metrics: dict[str, float]
    arm_files: tuple[str, ...]
    delivered: bool | None
    cost_usd: float | None
    tokens: int
    turns: int
    seconds: float
    error: str | None
    reused: bool
    workspace: str | None


@dataclass(frozen=True, kw_only=True)
class TaskRow:
    id: str
    digest: str
    category: str | None
    difficulty: str | None
    metadata: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Summary:
    """One arm in one cell. `groups` has scores by "category: x" and "difficulty: y"."""

    cell: str
    arm: str
    baseline: bool
    passed: int
    scored: int
    errors: int
    skipped: int
    reused: int
    score: float | None
    judge_score: float | None
    cost_per_trial: float | None
    metrics: dict[str, float] = field(default_factory=dict)
    groups: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class TaskChange:
    """A task whose score moved. `before` and `after` read like "3/3" or "0.71"."""

    task: str
    delta: float
    before: str
    after: str


@dataclass(frozen=True)
class Measure:
    """A metric that gets an interval but no verdict: the baseline's mean, the arm's, the change.

    `metric` is pass_rate, judge_score, cost_usd, tokens, seconds, turns, or a recorded one.
    """

    metric: str
    before: float
    after: float
    delta: float
    ci: Interval | None


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """An arm against the baseline in one cell.

    With no `verdict`, `problem` says why. `missing` counts tasks that could not be paired,
    `left_out` those whose answer an arm spells out. `detectable` is the smallest effect that this
    run could have found. `conclusion` is the result in a sentence or two. `changes` go from the
    largest drop to the largest gain. `objection` says why it fails the gate.
    """

    cell: str
    arm: str
    baseline: str
    metric: str = "score"
    tasks: int
    missing: int
    delta: float | None
    ci: Interval | None
    p: float | None
    p_adjusted: float | None
    p_here: float | None
    p_here_adjusted: float | None
    verdict: Verdict | None
    conclusion: str
    passes_gate: bool
    objection: str | None = None
    problem: str | None = None
    detectable: float | None = None
    stopped_early: bool = False
    left_out: tuple[str, ...] = ()
    changes: tuple[TaskChange, ...] = ()
    measures: tuple[Measure, ...] = ()


@dataclass(frozen=True)
class Gate:
    """`message` is the closing sentence: why it failed, or what it could not have seen."""

    name: GateName
    passed: bool
    message: str


@dataclass(frozen=True)
class Scorecard:
    """The end of a subject file's run."""

    id: str
    kind: str
    arm: str
    subject_digest: str
    suite_digest: str


@dataclass(frozen=True, kw_only=True)
class Report:
    """`cost_usd` is what this run spent, None if unknown; `charged_usd` is the budget's count."""

    format: int
    run: str
    started: float
    config: Settings
    arms: tuple[ArmRow, ...]
    cells: tuple[CellRow, ...]
    judges: tuple[str, ...]
    tasks: tuple[TaskRow, ...]
    trials: tuple[TrialRow, ...]
    summaries: tuple[Summary, ...]
    comparisons: tuple[Comparison, ...]
    gate: Gate
    cost_usd: float | None
    charged_usd: float
    exit_code: int
    stopped: str | None = None
    scorecard: Scorecard | None = None
    notes: tuple[str, ...] = ()
