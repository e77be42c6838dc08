"""Power and false verdicts of an ablation, beside leaving one part out at a time.

    python benchmarks/ablation.py [RUNS]

Both go through the product's analysis, on seeded pass/fail tasks of mixed difficulty.
"""

import random
import sys
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from pytest_armeval.analysis.ablation import ablate
from pytest_armeval.analysis.results import Results
from pytest_armeval.records import HALVES, Ablation, Section, TrialKey
from pytest_armeval.report.build import build_report
from tests.support.runs import make_run

PARTS, TASKS = 12, 20
EFFECTS = {0: 0.2, 1: 0.2, 2: -0.2}
EXPECTED = {0: "helps", 1: "helps", 2: "harms"}


def additive(held):
    return sum(effect for part, effect in EFFECTS.items() if part in held)


def interacting(held):
    """The first two parts help only together, and the third harms only without the first."""
    return 0.4 * (0 in held and 1 in held) - 0.2 * (2 in held and 0 not in held)


def trial(dice, base, effect):
    return float(dice.random() < base + effect)


def halves(seed, repeats, model):
    dice = random.Random(seed)
    ablation = Ablation(
        paths=("AGENTS.md",), parts=(Section(title="", text=""),) * PARTS, seed=seed
    )
    bases = [dice.uniform(0.2, 0.6) for _ in range(TASKS)]
    tables = {
        arm: [
            [
                trial(dice, base, model(ablation.held(TrialKey(f"t{task}", arm, "cell", n + 1))))
                for n in range(repeats)
            ]
            for task, base in enumerate(bases)
        ]
        for arm in HALVES
    }
    run = make_run(tables, ablate="AGENTS.md", gate="none")
    run = replace(run, plan=replace(run.plan, ablation=ablation))
    return [part.verdict for part in ablate(Results(run), ablation)]


def leave_one_out(seed, repeats, model):
    dice, whole = random.Random(seed), set(range(PARTS))
    bases = [dice.uniform(0.2, 0.6) for _ in range(TASKS)]
    arms = {"whole": whole} | {f"without {part}": whole - {part} for part in range(PARTS)}
    tables = {
        arm: [[trial(dice, base, model(held)) for _ in range(repeats)] for base in bases]
        for arm, held in arms.items()
    }
    words = {"worse": "helps", "better": "harms"}
    comparisons = build_report(make_run(tables)).comparisons
    return [words.get(each.verdict.removesuffix("-here"), "unproven") for each in comparisons]


def row(design, arms, repeats, model, runs):
    verdicts = [design(seed, repeats, model) for seed in range(runs)]
    found = sum(run[part] == right for run in verdicts for part, right in EXPECTED.items())
    false = sum(set(run[len(EFFECTS) :]) != {"unproven"} for run in verdicts)
    figures = f"{found / runs / len(EXPECTED):.0%} | {false / runs:.1%}"
    print(f"| {design.__name__} | {model.__name__} | {arms * TASKS * repeats} | {figures} |")


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("| Design | Effects | Trials | Real effects found | Runs with a false verdict |")
    for repeats in (8, 10):
        row(halves, 2, repeats, additive, runs)
    row(halves, 2, 10, interacting, runs)
    for repeats in (6, 8, 9):
        row(leave_one_out, PARTS + 1, repeats, additive, runs // 5)
