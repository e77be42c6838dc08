"""Error rates, coverage and power of the product's statistics, on seeded made-up suites.

    python benchmarks/simulation.py [RUNS]

Prints the tables of docs/statistics.md, and exits 1 if a promise is broken.
"""

import itertools
import math
import sys
from dataclasses import dataclass

import numpy as np

from pytest_armeval.config.settings import Settings
from pytest_armeval.report.verdicts import Sample, find
from pytest_armeval.stats.pairs import Pair
from pytest_armeval.stats.sequential import plan_looks, should_stop

RUNS = int(sys.argv[1]) if len(sys.argv) > 1 else 300
SETTINGS = Settings()
KINDS = (
    "pass/fail",
    "near the ceiling",
    "deterministic",
    "judge",
    "judge near the ceiling",
    "deterministic, judged",
)
# Tasks, repeats, comparisons.
DESIGNS = ((4, 3, 1), (6, 5, 2), (10, 1, 1), (10, 3, 6), (20, 2, 1), (40, 3, 3), (100, 1, 1))
EARLY_DESIGNS = ((20, 5, 1), (40, 1, 6), (100, 3, 1))


@dataclass(frozen=True)
class Outcome:
    verdicts: list[str]
    covered: list[bool]
    used: float


def scores(random, kind, level, repeats):
    """A row of scores for each task, whose expected score is its `level`."""
    level = np.repeat(level[:, None], repeats, axis=1)
    if kind == "deterministic":
        return np.repeat(random.random(len(level))[:, None], repeats, axis=1) < level
    if kind == "judge":
        return random.beta(8 * level + 1e-9, 8 * (1 - level) + 1e-9).round(2)
    if kind == "judge near the ceiling":
        return random.beta(28.5, 1.5, level.shape).round(2) * (random.random(level.shape) < level)
    return random.random(level.shape) < level


def draw(random, kind, tasks, repeats, comparisons, effect):
    """Each comparison's pairs, against one baseline. `effect` is the true mean difference."""
    if kind == "deterministic, judged":
        # Most tasks get the same answer under both arms, and so the same score.
        before = random.beta(4, 4, tasks).round(2)
        others = random.beta(4 + 20 * effect, 4 - 20 * effect, (comparisons, tasks)).round(2)
        afters = np.where(random.random(others.shape) < 0.4, others, before).tolist()
        olds = [(score,) * repeats for score in before.tolist()]
        return [
            [Pair(old, (new,) * repeats, True) for old, new in zip(olds, after, strict=True)]
            for after in afters
        ]
    if "ceiling" in kind:
        # Nearly everything passes, and a loss is a few tasks that break outright.
        base = random.beta(29.4, 0.6, tasks)
        broken = -effect / (0.98 * (0.95 if "judge" in kind else 1))
        levels = [base * (random.random(tasks) >= broken) for _ in range(comparisons)]
    else:
        # Mixed difficulty, with a mean of 0.5. A change closes a part of each task's gap.
        base = random.beta(2, 2, tasks) if kind == "judge" else random.beta(1, 1, tasks)
        levels = [base + 2 * effect * (1 - base if effect > 0 else base)] * comparisons
    before, *afters = (
        scores(random, kind, level, repeats).astype(float).tolist() for level in (base, *levels)
    )
    same = kind == "deterministic"
    return [
        [Pair(tuple(old), tuple(new), same) for old, new in zip(before, after, strict=True)]
        for after in afters
    ]


def stop_early(pairs, level):
    *early, last = plan_looks(len(pairs), level)
    for look in early:
        if should_stop(pairs[: look.tasks], look, last, level):
            return Sample(tuple(pairs[: look.tasks]), look.share)
    return Sample(tuple(pairs), last.share)


def simulate(kind, design, effect, *, early=False, runs=RUNS):
    """The same suites are drawn with and without early stopping."""
    tasks, _, comparisons = design
    random = np.random.default_rng([KINDS.index(kind), *design, round(100 + 100 * effect)])
    outcomes = []
    for _ in range(runs):
        samples = [
            stop_early(pairs, SETTINGS.alpha / comparisons) if early else Sample(tuple(pairs))
            for pairs in draw(random, kind, *design, effect)
        ]
        outcomes.append(
            Outcome(
                [finding.verdict for finding in find(samples, SETTINGS)],
                [sample.ci[0] <= effect <= sample.ci[1] for sample in samples],
                np.mean([len(sample.pairs) for sample in samples]) / tasks,
            )
        )
    return outcomes


def share(outcomes, *verdicts):
    """Of the runs, those in which any comparison got one of these verdicts."""
    return np.mean([bool({*outcome.verdicts} & {*verdicts}) for outcome in outcomes])


def table(*rows):
    heading, *body = rows
    for row in (heading, ["---"] * len(heading), *body):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def error_rates():
    rows, kept = [], True
    for kind, early in itertools.product(KINDS, (False, True)):
        false, covered = [], []
        for design in EARLY_DESIGNS if early else DESIGNS:
            null = simulate(kind, design, 0, early=early)
            false.append(share(null, "better", "worse", "better-here", "worse-here"))
            # Intervals do not depend on one another, so one comparison shows their coverage.
            moved = simulate(kind, (*design[:2], 1), -0.15, early=early)
            covered += [np.mean([outcome.covered for outcome in each]) for each in (null, moved)]
        kept &= max(false) <= 0.05 + 3 * math.sqrt(0.05 * 0.95 / RUNS)
        kept &= min(covered) >= 0.93 - 3 * math.sqrt(0.93 * 0.07 / RUNS)
        figures = (np.mean(false), max(false), np.mean(covered), min(covered))
        rows.append([kind, "yes" if early else "no", *(f"{each:.1%}" for each in figures)])
    table(["Scores", "Early stop", "False verdicts", "worst", "Coverage", "worst"], *rows)
    return kept


def power():
    effects, rows = (0.1, 0.2, 0.3), []
    for design in (
        (4, 3, 1),
        (10, 3, 1),
        (20, 1, 1),
        (20, 3, 1),
        (50, 3, 1),
        (100, 1, 1),
        (100, 3, 1),
    ):
        found = [simulate("pass/fail", design, effect) for effect in effects]
        found.append(simulate("judge", design, 0.1))
        cells = (
            f"{share(o, 'better'):.0%} ({share(o, 'better', 'better-here'):.0%})" for o in found
        )
        rows.append([f"{design[0]} x {design[1]}", *cells])
    table(["Tasks x repeats", *(f"{effect:+.2f}" for effect in effects), "judge, +0.10"], *rows)


def early_stopping():
    rows, used, lost = [], {}, {}
    cases = [("pass/fail", effect) for effect in (0, 0.1, 0.2, 0.3, -0.05, -0.1, -0.2)]
    for kind, effect in (*cases, ("near the ceiling", -0.03), ("judge", -0.03)):
        whole, early = (
            simulate(kind, (100, 3, 1), effect, early=flag, runs=2 * RUNS) for flag in (False, True)
        )
        # A gain has to be `better` to pass `improvement`; `worse-here` fails `no-regression`.
        verdicts = ("worse", "worse-here") if effect <= 0 else ("better",)
        found = [share(outcomes, *verdicts) for outcomes in (whole, early)]
        hidden = [
            full.verdicts[0] in verdicts and cut.used < 1 and cut.verdicts[0] == "inconclusive"
            for full, cut in zip(whole, early, strict=True)
        ]
        used[effect], lost[effect] = np.mean([o.used for o in early]), found[0] - found[1]
        figures = (used[effect], *found, np.mean(hidden))
        rows.append([kind, f"{effect:+.2f}", *(f"{each:.0%}" for each in figures)])
    heading = ["Scores", "Effect", "Trials used", "Found, full run", "Found, early stop"]
    table([*heading, "Lost to a hopeless stop"], *rows)
    average = np.mean([used[0], used[0.2], used[0.3]])
    print(
        f"Trials used at 0, +0.20 and +0.30: {average:.1%}. Power lost at +0.10: {lost[0.1]:.1%}."
    )
    return average <= 0.5 and lost[0.1] <= 0.1


if __name__ == "__main__":
    kept = error_rates()
    power()
    sys.exit(0 if early_stopping() and kept else 1)
