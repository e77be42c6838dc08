"""What a reader should know of how the trials went, beside their results."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from pytest_armeval.analysis.comparisons import Compared
from pytest_armeval.analysis.results import Results
from pytest_armeval.records import Trial
from pytest_armeval.report.arms import labels
from pytest_armeval.stats.pairs import is_deterministic
from pytest_armeval.text import count, some

# The share of an arm's trials from which a file that was put back is worth a note.
_COMMON = 0.25
# By the program that lacked the network, the command that fetches what it needs beforehand.
_SETUPS = {
    **{name: f"{name} install" for name in ("poetry", "pnpm", "yarn", "bun", "bundle")},
    **dict.fromkeys(("npm", "npx"), "npm ci"),
    "uv": "uv sync",
    "cargo": "cargo fetch",
    "go": "go mod download",
}


def run_notes(results: Results, compared: Sequence[Compared]) -> Iterator[str]:
    plan = results.run.plan
    names = labels(plan.arms)
    by_cell = defaultdict(list)
    for trial in results.counted:
        by_cell[trial.key.cell].append(trial)
    for cell in plan.cells:
        yield from (f"{cell.name}: {note}" for note in _cell_notes(by_cell[cell.name]))
        sides = (
            {"the ablated guidance": by_cell[cell.name]}
            if plan.ablation
            else {label: results.own[cell.name, arm] for arm, label in names.items()}
        )
        cut = {label: sum(trial.cut_off for trial in trials) for label, trials in sides.items()}
        if counts := ", ".join(f"{n} under {label}" for label, n in cut.items() if n):
            yield f"{cell.name}: replies were cut off by a token limit or a filter: {counts}"
        for label, trials in sides.items():
            yield from (f"{cell.name}: {note}" for note in _arm_notes(label, trials))
    for each in compared:
        pairs = each.seen.score.sample.tasks if each.seen.score else []
        repeats = any(len(pair.after) > 1 for pair in pairs if pair.repeated)
        if each.pairing.scope == "cell" and repeats and is_deterministic(pairs):
            yield (
                f"{each.pairing.cell}: the agent gave the same answer on every repeat, so repeats "
                "count once; --armeval-repeats=1 would learn as much"
            )


def _cell_notes(trials: Sequence[Trial]) -> Iterator[str]:
    models = {trial.model_version for trial in trials if trial.model_version}
    judges = {trial.judge_version for trial in trials if trial.judge_version}
    for kind, versions in (("model", models), ("judge", judges)):
        if len(versions) > 1:
            yield f"the provider reported more than one {kind} version: {some(versions)}"
    if reused := [trial.reused_from for trial in trials if trial.reused_from]:
        yield f"{count(len(reused), 'trial')} reused from {some(set(reused))}"


def _arm_notes(arm: str, trials: Sequence[Trial]) -> Iterator[str]:
    def among(number: int) -> str:
        return f"{count(number, 'trial')} of {arm}"

    if cut := sum(trial.cut_guidance for trial in trials):
        yield f"the agent cut the guidance short in {among(cut)}"
    if translated := sum(trial.translated for trial in trials):
        yield f"calls were translated to the server's protocol in {among(translated)}"
    restored = Counter(path for trial in trials for path in trial.restored)
    if common := {path for path, times in restored.items() if times >= _COMMON * len(trials)}:
        times = sum(not common.isdisjoint(trial.restored) for trial in trials)
        yield (
            f"the agent's changes to {some(common)} were put back before grading in "
            f"{among(times)}; if they belong to the fix, narrow `protect`"
        )
    if commands := {command for trial in trials for command in trial.needed_network}:
        times = sum(bool(trial.needed_network) for trial in trials)
        words = {word for command in commands for word in command.split()}
        setup = " && ".join(sorted({_SETUPS[word] for word in words & _SETUPS.keys()}))
        mend = f'set setup = "{setup}"' if setup else "install what it needs in `setup`"
        yield f"{some(commands)} failed for lack of network in {among(times)}; {mend}"
