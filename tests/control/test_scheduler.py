"""The scheduler's promises, over seeded runs with any order of completion and any stops."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_armeval.analysis.early_stopping import EarlyStopping
from pytest_armeval.control.scheduler import (
    NextStep,
    RunState,
    Skip,
    decide,
    mixed_blocks,
    start_order,
)
from pytest_armeval.planning.reuse import StoredTrial, needed_blocks
from pytest_armeval.records import Ending
from pytest_armeval.report.build import build_report
from tests.support.runs import make_run


@st.composite
def runs(draw):
    """A finished run, whose trials are what a simulated one will get for each dollar."""
    dice, tasks = draw(st.randoms(use_true_random=False)), draw(st.integers(2, 30))
    repeats, arms = draw(st.integers(1, 2)), draw(st.integers(2, 3))
    rates = [draw(st.sampled_from([0.05, 0.5, 0.95])) for _ in range(arms)]
    tables = {
        f"arm{n}": [[float(dice.random() < rate) for _ in range(repeats)] for _ in range(tasks)]
        for n, rate in enumerate(rates)
    }
    return make_run(tables, early_stop=draw(st.booleans()))


def session(run, dice, stored, budget=1e9, version="v1", slots=4):
    """One process's work. Gives the records afterwards, the trials bought, and its last state."""
    truth = {trial.key: trial for trial in run.trials}
    blocks = needed_blocks(run.schedule, ())
    stopping = EarlyStopping(run.plan, run.schedule)
    state = RunState(
        blocks=blocks,
        left_out=lambda key: "stopped early" if stopping.unneeded(key) else None,
        stored={key: StoredTrial(t, None, t, True, False) for key, t in stored.items()},
        results={},
        queued=set(truth),
        running=set(),
        money_left=budget,
        cost_per_trial=1.0,
    )
    queue = [
        k
        for keys in blocks.values()
        for k in sorted(keys, key=lambda k: start_order(k, state.stored))
    ]
    asking, bought = [], []

    def note(trial):
        state.results[trial.key] = trial
        stopping.add(trial)

    while queue or asking or state.running:
        while queue and len(asking) + len(state.running) < slots:
            asking.append(queue.pop(0))
        steps = [(key, step) for key in asking if (step := decide(key, state)) is not NextStep.WAIT]
        assert steps or state.running, "every worker waits"
        key, step = dice.choice(steps + [(key, None) for key in sorted(state.running)])
        if step is None:
            state.running.remove(key)
            note(replace(truth[key], model_version=version, finished=dice.random() + len(stored)))
            state = replace(state, money_left=state.money_left - 1)
        elif step is NextStep.OUT_OF_MONEY:
            state = replace(state, stopped="the budget ran out")
        else:
            asking.remove(key)
            state.queued.remove(key)
            if step is NextStep.KEEP:
                note(stored[key])
            elif not isinstance(step, Skip):
                state.running.add(key)
                bought.append(key)
    return stored | state.results, bought, state


def outcome(run, records, stopped=None):
    trials = tuple(records[key] for key in run.schedule.trials if key in records)
    report = build_report(replace(run, trials=trials, ending=Ending(stopped=stopped)))
    rows = [(each.verdict, each.p, each.delta, each.tasks) for each in report.comparisons]
    return {"exit_code": report.exit_code, "comparisons": rows}


DICE = st.randoms(use_true_random=False)


@given(runs(), DICE, st.integers(1, 16))
def test_the_order_of_completion_never_changes_the_verdict(run, dice, slots):
    one_by_one, _, _ = session(run, dice, {}, slots=1)
    at_once, _, _ = session(run, dice, {}, slots=slots)

    assert outcome(run, at_once) == outcome(run, one_by_one)


@given(runs(), DICE, st.lists(st.integers(0, 25), max_size=3))
def test_stops_and_resumes_equal_an_undisturbed_run_and_buy_nothing_twice(run, dice, budgets):
    calm, _, _ = session(run, dice, {})
    records, all_bought = {}, []
    for budget in [*budgets, 1e9]:
        records, bought, _ = session(run, dice, records, budget)
        assert len(bought) <= budget
        all_bought += bought

    assert outcome(run, records) == outcome(run, calm)
    assert len(all_bought) == len(set(all_bought))


@given(runs(), DICE, st.integers(0, 25))
def test_a_resume_under_another_model_leaves_one_version_in_each_block(run, dice, budget):
    run = replace(
        run, plan=replace(run.plan, settings=replace(run.plan.settings, early_stop=False))
    )
    before, _, _ = session(run, dice, {}, budget)
    records, bought, state = session(run, dice, before, version="v2")

    for keys in state.blocks.values():
        assert len({records[key].model_version for key in keys}) == 1
        assert all(key in before for key in keys) == set(keys).isdisjoint(bought)
    assert not mixed_blocks(state)


@given(runs(), DICE)
def test_a_missing_trial_never_gives_a_green_gate(run, dice):
    records, _, _ = session(run, dice, {}, slots=1)
    del records[dice.choice(sorted(records))]

    assert outcome(run, records)["exit_code"] == 2


PAIR = make_run({"a": [[1]], "b": [[1]]})
MINE, PARTNER = (
    replace(trial, model_version="m1", judge_version="j1", finished=when)
    for when, trial in enumerate(PAIR.trials, 1)
)


def state_with(partner=None, *, complete=True, replayable=True, **changes):
    """MINE is stored. If `partner` is given, PARTNER has since finished with those fields."""
    state = RunState(
        blocks=needed_blocks(PAIR.schedule, ()),
        left_out=lambda key: None,
        stored={MINE.key: StoredTrial(MINE, None, MINE, complete, replayable)},
        results={} if partner is None else {PARTNER.key: replace(PARTNER, **partner)},
        queued=set(),
        running=set(),
        money_left=9,
        cost_per_trial=1,
    )
    return replace(state, **changes)


def stored_too(**fields):
    trials = MINE, replace(PARTNER, **fields)
    return {trial.key: StoredTrial(trial, None, trial, True, True) for trial in trials}


ONE, MODEL, JUDGE = {PARTNER.key}, {"model_version": "m2"}, {"judge_version": "j2"}
UNNAMED = replace(MINE, model_version=None)
STEPS = {
    "its partner is to come": (state_with(queued=ONE), NextStep.WAIT),
    "waiting costs nothing": (state_with(queued=ONE, money_left=0), NextStep.WAIT),
    "its partner is running": (state_with(running=ONE), NextStep.WAIT),
    "its partner will never start": (state_with(), NextStep.KEEP),
    "a stopped run keeps it": (state_with(queued=ONE, stopped="stop"), NextStep.KEEP),
    "its partner is left out": (state_with(queued=ONE, left_out=lambda _: "out"), NextStep.KEEP),
    "the same versions": (state_with({}, money_left=0), NextStep.KEEP),
    "no version is known": (state_with({"model_version": None}), NextStep.KEEP),
    "its own version is unknown": (
        state_with({}, stored={MINE.key: StoredTrial(UNNAMED, None, UNNAMED, True, True)}),
        NextStep.KEEP,
    ),
    "another model": (state_with(MODEL), NextStep.RUN),
    "another judge": (state_with(JUDGE), NextStep.JUDGE),
    "another judge, with files": (state_with(JUDGE, replayable=False), NextStep.RUN),
    "another judge gave no score": (state_with(JUDGE | {"status": "error"}), NextStep.KEEP),
    "not yet judged": (state_with({}, complete=False), NextStep.JUDGE),
    "judging comes first": (
        state_with(
            queued=ONE,
            stored=stored_too() | {PARTNER.key: StoredTrial(PARTNER, None, PARTNER, False, True)},
        ),
        NextStep.WAIT,
    ),
    "the older runs again": (state_with(stored=stored_too(**MODEL), queued=ONE), NextStep.RUN),
    "the newer waits": (
        state_with(stored=stored_too(**MODEL, finished=0), queued=ONE),
        NextStep.WAIT,
    ),
    "stopped": (state_with(stored={}, stopped="stop"), Skip("stop")),
    "left out": (state_with(stored={}, left_out=lambda _: "out"), Skip("out")),
    "money for one": (state_with(stored={}, money_left=1), NextStep.RUN),
    "money for the other": (state_with(stored={}, money_left=1, running=ONE), NextStep.WAIT),
    "money for none": (state_with(stored={}, money_left=0.5), NextStep.OUT_OF_MONEY),
}


@pytest.mark.parametrize(("state", "step"), STEPS.values(), ids=list(STEPS))
def test_each_decision(state, step):
    assert decide(MINE.key, state) == step


@pytest.mark.parametrize(
    ("partner", "mine", "mixed"),
    [
        (MODEL, MINE, True),
        (JUDGE, MINE, True),
        (MODEL, replace(MINE, score=0.5), True),
        (MODEL, replace(MINE, finished=9), False),
        (JUDGE, replace(MINE, score=0.5), False),
        ({}, MINE, False),
    ],
    ids=["model", "judge", "model, judged again", "model, run again", "judged again", "equal"],
)
def test_a_stored_trial_that_could_not_wait_for_its_partner_marks_its_block(partner, mine, mixed):
    state = state_with(partner)
    state.results[MINE.key] = mine

    assert bool(mixed_blocks(state)) == mixed
