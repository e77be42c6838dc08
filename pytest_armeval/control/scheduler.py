"""What to do with each trial: one pure function of the schedule, the results and the spend."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from enum import Enum, auto

from pytest_armeval.planning.reuse import StoredTrial
from pytest_armeval.records import Block, Trial, TrialKey


class NextStep(Enum):
    """What `decide` says to do with a trial, unless it says Skip."""

    RUN = auto()
    KEEP = auto()  # its stored result stands
    JUDGE = auto()  # its stored answers stand, and are judged again
    WAIT = auto()  # ask again when another trial has finished
    OUT_OF_MONEY = auto()


@dataclass(frozen=True)
class Skip:
    reason: str


@dataclass(frozen=True, kw_only=True)
class RunState:
    """All that `decide` looks at. `left_out` says why a trial is not needed; `blocks` has the rest.

    `stored` is what earlier processes left, and `results` what this run has taken or made. `queued`
    trials have yet to start, and will whether or not a later one waits for them.
    """

    blocks: Mapping[Block, tuple[TrialKey, ...]]
    left_out: Callable[[TrialKey], str | None]
    stored: Mapping[TrialKey, StoredTrial]
    results: Mapping[TrialKey, Trial]
    queued: Set[TrialKey]
    running: Set[TrialKey]
    money_left: float
    cost_per_trial: float
    stopped: str | None = None


def decide(key: TrialKey, state: RunState) -> NextStep | Skip:
    step = _from_store(key, state)
    if step is NextStep.KEEP:
        return step
    if reason := state.left_out(key) or state.stopped:
        return Skip(reason)
    # A trial starts only if the budget will probably see it and those under way through.
    if (
        step is not NextStep.WAIT
        and (len(state.running) + 1) * state.cost_per_trial > state.money_left
    ):
        return NextStep.WAIT if state.running else NextStep.OUT_OF_MONEY
    return step


def start_order(key: TrialKey, stored: Mapping[TrialKey, StoredTrial]) -> tuple[int, float]:
    """Within a block, the trials that call a model come first: they show its version today.

    Of stored results that disagree on the version, the oldest is then the first to run again.
    """
    if key not in stored:
        return 0, 0.0
    return (2, stored[key].trial.finished) if stored[key].complete else (1, 0.0)


def mixed_blocks(state: RunState) -> set[Block]:
    """Those in which something stored ended up beside another version of a model or judge."""
    mixed = set()
    for key, stored in state.stored.items():
        trial = state.results.get(key, stored.trial)
        models, judges = _other_versions(trial, state)
        same_answer = trial.finished == stored.trial.finished
        if (models and same_answer) or (judges and trial is stored.trial):
            mixed.add(key.block)
    return mixed


def _from_store(key: TrialKey, state: RunState) -> NextStep:
    stored = state.stored.get(key)
    if not stored:
        return NextStep.RUN
    for other in state.blocks[key.block]:
        before = start_order(other, state.stored) < start_order(key, state.stored)
        to_come = other in state.queued and not state.stopped and not state.left_out(other)
        if before and (to_come or other in state.running):
            return NextStep.WAIT
    models, judges = _other_versions(stored.trial, state)
    if stored.complete and not models and not judges:
        return NextStep.KEEP
    return NextStep.JUDGE if stored.replayable and not models else NextStep.RUN


def _other_versions(trial: Trial, state: RunState) -> tuple[bool, bool]:
    """Whether another trial of its block met another version of the model; of the judge."""
    models = judges = False
    for key in state.blocks[trial.key.block]:
        other = state.results.get(key) or (key in state.stored and state.stored[key].trial)
        if other:
            models |= _differ(trial.model_version, other.model_version)
            judges |= other.complete and _differ(trial.judge_version, other.judge_version)
    return models, judges


def _differ(version: str | None, other: str | None) -> bool:
    return bool(version and other and version != other)
