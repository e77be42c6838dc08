import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pytest_armeval.stats.corrections import adjust
from pytest_armeval.stats.intervals import Spread, score_interval, t_quantile
from pytest_armeval.stats.pairs import Pair, mean_delta

sides = st.lists(st.floats(0, 1) | st.sampled_from([0.0, 1.0]), min_size=1, max_size=3).map(tuple)


def students(deltas, level=0.95):
    return tuple(stats.ttest_1samp(deltas, 0).confidence_interval(level))


@pytest.mark.parametrize("freedom", [1, 2, 5, 30, 1000, 100_000])
@pytest.mark.parametrize("outside", [0.05, 0.002])
def test_t_quantiles_are_scipys(outside, freedom):
    expected = stats.t.isf(outside / 2, freedom)
    assert t_quantile(outside, freedom) == pytest.approx(expected, rel=1e-5)


def test_a_plain_interval_is_students_and_a_look_widens_it():
    deltas = [3.0, -1.0, 4.0, 10.0]
    assert Spread.of(deltas).interval() == pytest.approx(students(deltas), rel=1e-5)
    assert Spread.of(deltas).interval(0.2) == pytest.approx(students(deltas, 0.99), rel=1e-5)


def test_pass_fail_scores_get_pseudo_tasks_of_plus_and_minus_one():
    pairs = [Pair((0.0, 1.0), (1.0, 1.0))] * 6 + [Pair((1.0,), (1.0,))] * 4
    expected = students([0.5] * 6 + [0] * 4 + [1, -1])
    assert score_interval(pairs) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("tasks", [5, 10, 20, 40])
@pytest.mark.parametrize("rate", [0.03, 0.1, 0.2])
@pytest.mark.parametrize("fine", [False, True])
def test_it_covers_a_few_broken_tasks_near_the_ceiling(tasks, rate, fine):
    top = np.random.default_rng(0).uniform(0.9, 0.96, (tasks, 2)) if fine else np.ones((tasks, 2))
    coverage = 0
    for broken in range(tasks + 1):
        pairs = [Pair((a,), (0.0 if i < broken else b,)) for i, (a, b) in enumerate(top.tolist())]
        low, high = score_interval(pairs)
        coverage += (low <= -rate * top.mean() <= high) * stats.binom.pmf(broken, tasks, rate)
    assert coverage >= 0.93


def test_fine_scores_that_all_tie_do_not_rule_out_a_rare_change():
    pairs = [Pair((score,), (score,)) for score in np.linspace(0.3, 0.7, 20).tolist()]
    assert score_interval(pairs) == pytest.approx(students([0] * 20 + [1, -1]), rel=1e-5)


def test_pseudo_tasks_lie_as_far_out_as_the_furthest_real_one():
    before = np.linspace(0.41, 0.59, 10).tolist()
    for far in (-0.4, 0.4):
        deltas = [far, *np.linspace(0.001, 0.009, 9).tolist()]
        pairs = [Pair((a,), (a + delta,)) for a, delta in zip(before, deltas, strict=True)]
        mean = np.mean(deltas)
        centre, reach = 0.9 * mean, abs(far - mean)
        expected = students([*deltas, centre - reach, centre + reach])
        assert score_interval(pairs) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("coarse", "share"),
    [([Pair((0.0,), (1.0,)), Pair((1.0,), (0.0,))] * 4, 0.8), ([Pair((0.5,), (0.5,))] * 6, 0.75)],
)
def test_a_share_of_extreme_or_tied_scores_moves_them_out_in_proportion(coarse, share):
    pairs = [*coarse, Pair((0.31,), (0.51,)), Pair((0.32,), (0.62,))]
    deltas = [pair.delta for pair in pairs]
    mean = np.mean(deltas)
    centre, reach = mean * (1 - share), max(share, *(abs(delta - mean) for delta in deltas))
    expected = students([*deltas, max(-1, centre - reach), min(1, centre + reach)])
    assert score_interval(pairs) == pytest.approx(expected, rel=1e-5)


def test_one_arm_alone_at_the_ceiling_does_not_widen_the_interval():
    pairs = [Pair((0.6 + n / 1000,), (0.95 - n / 1000,)) for n in range(20)]
    low, high = score_interval(pairs)
    assert high - low < 0.05


def test_fine_scores_get_little_more_than_students_interval():
    before, after = np.random.default_rng(0).normal([[[0.55]], [[0.7]]], 0.05, (2, 20, 3)).round(2)
    pairs = [Pair(tuple(a), tuple(b)) for a, b in zip(before, after, strict=True)]
    low, high = score_interval(pairs)
    narrow = students([pair.delta for pair in pairs])
    assert 1 < (high - low) / (narrow[1] - narrow[0]) < 1.2


@given(st.lists(st.builds(Pair, sides, sides), min_size=1, max_size=12))
def test_an_interval_holds_the_estimate_and_is_never_a_point(pairs):
    low, high = score_interval(pairs)
    assert -1 <= low <= mean_delta(pairs) <= high <= 1
    assert not math.isclose(low, high, abs_tol=1e-3)


def test_holm_steps_down_and_never_reorders():
    assert adjust([0.04, 0.01, 0.03, 0.6], "holm") == [0.09, 0.04, 0.09, 0.6]
    assert adjust([0.7, 0.6], "holm") == [1, 1]
    assert adjust([0.05 / 7] * 7, "holm") == [0.05] * 7
    assert adjust([], "holm") == []


@given(st.lists(st.floats(1e-9, 1), min_size=1, max_size=12))
def test_benjamini_hochberg_is_scipys(ps):
    assert adjust(ps, "bh") == pytest.approx(list(stats.false_discovery_control(ps)))
