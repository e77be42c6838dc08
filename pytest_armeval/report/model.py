"""The report, as its renderers and the JSON file have it. Renderers compute nothing."""

from dataclasses import dataclass, field
from typing import Literal

from pytest_armeval.config.options import GateName
from pytest_armeval.config.settings import Settings
from pytest_armeval.records import RuleOutcome, Status
from pytest_armeval.text import one_line

Verdict = Literal["better", "worse", "better-here", "worse-here", "inconclusive", "identical"]
Interval = tuple[float, float]
Tone = Literal["good", "neutral", "warn", "bad"]
# Of the JSON report. Fields may be added under one number.
FORMAT = 1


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
    """`label` is the one name that a reader sees.

    `changes` are its distinct diffs against the baseline, the most common first. `text` is what
    it adds that is no file: system text, skills and tools.
    """

    name: str
    given: str
    rev: RevRow | None = None
    patch: PatchRow | None = None
    label: str = ""
    changes: tuple[str, ...] = ()
    text: str = ""


@dataclass(frozen=True)
class CellRow:
    """`always_passed` and `never_passed` count the tasks that scored 1, or 0, in every trial."""

    name: str
    model: str | None
    harness: str | None
    plugins: tuple[str, ...]
    version: str | None
    tasks: int
    repeats: int
    always_passed: int = 0
    never_passed: int = 0


@dataclass(frozen=True, kw_only=True)
class TrialRow:
    """`cost_usd` includes the judge and `agent_cost_usd` does not. None: a price is unknown."""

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
    agent_cost_usd: float | None = None
    rules: dict[str, RuleOutcome] = field(default_factory=dict)
    cut_off: int = 0
    restored: tuple[str, ...] = ()
    needed_network: tuple[str, ...] = ()
    parts: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class TaskRow:
    id: str
    digest: str
    category: str | None
    difficulty: str | None
    metadata: dict[str, str]
    scored: bool = True
    prompt: str | None = None
    reference: str | None = None


@dataclass(frozen=True)
class RuleRow:
    """`says` is the rule's line of the guidance, and `objection` how it fails the gate."""

    id: str
    says: str | None
    objection: str | None = None

    @property
    def failure(self) -> str | None:
        """For its JUnit case, which fails exactly when the gate fails on the rule."""
        says = f" The guidance says: {self.says}" if self.says else ""
        return self.objection and one_line(f"{self.objection}.{says}")


@dataclass(frozen=True)
class RuleCounts:
    """Trials, by their outcome on one rule."""

    kept: int = 0
    broken: int = 0
    not_applicable: int = 0

    @property
    def trials(self) -> int:
        return self.kept + self.broken + self.not_applicable


@dataclass(frozen=True, kw_only=True)
class Summary:
    """One arm in one cell. `groups` has scores by "category: x" and "difficulty: y".

    `judge_score` covers only the `judged` trials. `cut_off` counts replies.
    """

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
    judged: int = 0
    rules: dict[str, RuleCounts] = field(default_factory=dict)
    cut_off: int = 0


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
    It covers the `tasks` on which both sides have it.
    """

    metric: str
    before: float
    after: float
    delta: float
    ci: Interval | None
    tasks: int = 0


@dataclass(frozen=True)
class Side:
    """The compared trials of one side that have a score, and the mean over their tasks."""

    passed: int = 0
    scored: int = 0
    score: float | None = None
    pass_fail: bool = True


@dataclass(frozen=True, kw_only=True)
class Tested:
    """What the tests on one metric found. `ci` is the interval of its change."""

    ci: Interval | None = None
    p: float | None = None
    p_adjusted: float | None = None
    p_here: float | None = None
    p_here_adjusted: float | None = None
    verdict: Verdict | None = None


@dataclass(frozen=True, kw_only=True)
class RuleChange(Tested):
    """`before` and `after` are the shares of trials that broke it.

    It is `not-compared` if only one side is held to it.
    """

    id: str
    before: float | None
    after: float | None
    state: Literal["tested", "never-broken", "not-exercised", "not-compared"]
    counts_before: RuleCounts
    counts_after: RuleCounts


@dataclass(frozen=True)
class TaskCost:
    """The agent's mean cost of one trial of a task."""

    task: str
    before: float
    after: float


@dataclass(frozen=True, kw_only=True)
class CostChange:
    """The agent's cost. `ratio` is a typical task's; `before` and `after` are means per trial.

    `withheld` says why a clear change gets no verdict: it comes from `failures`, or the `cache`.
    `tasks` go from the largest rise to the largest fall.
    """

    unit: Literal["usd", "tokens"] = "tokens"
    ratio: float | None = None
    ci: Interval | None = None
    p: float | None = None
    p_adjusted: float | None = None
    verdict: Literal["cheaper", "dearer", "inconclusive"] | None = None
    withheld: Literal["failures", "cache"] | None = None
    before: float | None = None
    after: float | None = None
    total_before: float = 0.0
    total_after: float = 0.0
    tasks: tuple[TaskCost, ...] = ()


@dataclass(frozen=True)
class Shortfall:
    """It takes about `tasks` more tasks, for `usd` dollars, to find a change of size `effect`."""

    metric: str
    effect: float
    tasks: int
    usd: float | None


@dataclass(frozen=True, kw_only=True)
class Comparison(Tested):
    """An arm against the baseline in one `cell` or, if that is None, over all of them.

    With a `baseline_cell`, it is one cell against another. The figures at the top are the score's.

    With no `verdict`, `problem` says why. `missing` counts tasks that could not be paired,
    `left_out` those whose answer an arm spells out. `detectable` is the smallest effect that this
    run could have found. `conclusion` is the result in words, ending in the `caveats`. `changes`
    go from the largest drop to the largest gain. `objection` says why it fails the gate.
    """

    cell: str | None
    arm: str
    baseline: str
    baseline_cell: str | None = None
    metric: str = "score"
    tasks: int
    missing: int
    delta: float | None
    conclusion: str
    passes_gate: bool
    objection: str | None = None
    problem: str | None = None
    detectable: float | None = None
    stopped_early: bool = False
    left_out: tuple[str, ...] = ()
    changes: tuple[TaskChange, ...] = ()
    measures: tuple[Measure, ...] = ()
    before: Side = Side()
    after: Side = Side()
    rules: tuple[RuleChange, ...] = ()
    cost: CostChange = CostChange()
    to_settle: tuple[Shortfall, ...] = ()
    caveats: tuple[str, ...] = ()


@dataclass(frozen=True)
class PartEffect:
    """What holding a part does to `metric`: `score`, `cost` or a rule's id. `text` says it."""

    metric: str
    delta: float
    ci: Interval | None
    verdict: str
    text: str = ""


@dataclass(frozen=True, kw_only=True)
class PartRow:
    """One part of an ablated file. `lead` and `tail` are the text around it that always stays."""

    title: str
    text: str
    tokens: int
    verdict: Literal["helps", "harms", "mixed", "unproven"]
    effects: tuple[PartEffect, ...]
    lead: str = ""
    tail: str = ""


@dataclass(frozen=True)
class Gate:
    """`message` is the closing sentence: why it failed, or what it could not have seen."""

    name: GateName
    passed: bool
    message: str


@dataclass(frozen=True)
class Reason:
    """One plain sentence, and the trials that it is about."""

    text: str
    about: Literal["score", "rule", "cost", "errors", "failures"] | None = None
    cell: str | None = None
    arm: str | None = None
    rule: str | None = None


@dataclass(frozen=True)
class Decision:
    """What to do, in a few words such as "Do not merge", and why."""

    tone: Tone = "neutral"
    headline: str = ""
    reasons: tuple[Reason, ...] = ()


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
    decision: Decision = Decision()
    rules: tuple[RuleRow, ...] = ()
    overall: tuple[Comparison, ...] = ()
    cell_comparisons: tuple[Comparison, ...] = ()
    parts: tuple[PartRow, ...] = ()
    ablated: str | None = None

    @property
    def labels(self) -> dict[str, str]:
        return {arm.name: arm.label for arm in self.arms}

    @property
    def leading(self) -> tuple[Comparison, ...]:
        """One comparison for each arm: over all cells, or in the only one."""
        return self.overall or self.comparisons
