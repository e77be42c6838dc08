"""Whether each arm's guidance reached the model, over a whole run."""

from collections import Counter
from dataclasses import dataclass

from pytest_armeval.agents.delivery import Contrast, Watch, contrast, edges
from pytest_armeval.agents.guidance import top_level_text
from pytest_armeval.records import Arm, File, Schedule, Trial, TrialKey, Undelivered
from pytest_armeval.runner.scheduling import Scheduler, some, treatment
from pytest_armeval.workspace.globs import matcher

# What a program loads does not vary, but an agent may also read a file of its own accord.
TRIALS_BEFORE_GIVING_UP = 3


@dataclass(frozen=True)
class _Expected:
    """What to look for in one variant's requests. `against` is keyed by the arm under test."""

    against: dict[str, Contrast]
    edges: tuple[tuple[str, str], ...]


class Proof:
    """An arm that only removes text is delivered when the baseline is seen to have that text."""

    def __init__(self, scheduler: Scheduler, schedule: Schedule) -> None:
        self._scheduler = scheduler
        self._plan = plan = scheduler.plan
        self._arms = {arm.name: arm for arm in plan.arms}
        self._cells = {cell.name: cell for cell in plan.cells}
        self._tasks = {task.id: task for task in schedule.tasks}
        self._contents = {(v.task, v.arm): v.content for v in schedule.variants}
        self._expected: dict[object, _Expected] = {}
        self._arrived: set[tuple[str, str]] = set()
        self._misses: Counter[tuple[str, str, str]] = Counter()
        self._causes: dict[tuple[str, str], str] = {}
        self._hopeless = {
            (cell, arm): "changes nothing that the chat harness shows the model; it reads only "
            "top-level guidance, so use --armeval-harness=builtin or a coding agent"
            for cell in self._cells
            for arm in self._arms
            if self._is_invisible(cell, arm)
        }

    def watch(self, key: TrialKey) -> Watch:
        expected = self._expect(key)
        lines = [line for found in expected.against.values() for line in found.lines]
        return Watch([*lines, *(line for pair in expected.edges for line in pair)])

    def settle(self, key: TrialKey, watch: Watch, *, whole: bool) -> tuple[bool | None, bool]:
        """Whether the trial's own text arrived, and whether guidance was cut off."""
        if not watch.requests:
            return None, False
        expected = self._expect(key)
        cut = any(first in watch.seen and last not in watch.seen for first, last in expected.edges)
        outcomes = []
        for arm, found in expected.against.items():
            if not found.lines:
                continue
            outcomes.append(not watch.seen.isdisjoint(found.lines))
            if outcomes[-1]:
                self._arrived.add((key.cell, arm))
            elif whole and found.due and self._changes_only_guidance(key.task, arm):
                self._miss(key, arm, found, cut)
        return (any(outcomes) if outcomes else None), cut

    def recall(self, trial: Trial) -> None:
        """Count a stored trial, whose requests are gone."""
        key = trial.key
        if trial.delivered is not None:
            watch = self.watch(key)
            watch(tuple(watch.pending) if trial.delivered else ())
            self.settle(key, watch, whole=True)

    def given_up(self, key: TrialKey) -> bool:
        others = [arm for arm in self._arms if arm != self._plan.baseline]
        arms = others if key.arm == self._plan.baseline else [key.arm]
        pairs = [(key.cell, arm) for arm in arms]
        return bool(pairs) and all(p in self._hopeless and p not in self._arrived for p in pairs)

    def undelivered(self) -> tuple[Undelivered, ...]:
        causes = sorted((self._causes | self._hopeless).items())
        return tuple(Undelivered(*pair, why) for pair, why in causes if pair not in self._arrived)

    def _miss(self, key: TrialKey, arm: str, found: Contrast, cut: bool) -> None:
        harness = self._scheduler.site.registry.harness(
            self._cells[key.cell], self._tasks[key.task]
        )
        cause = f"its change to {some(found.due)} never reached the model: {harness.name} "
        if cut:
            cause += "cut the guidance off before it; shorten the file"
        else:
            cause += f"loads {harness.loads or 'no guidance by itself'}; change a file that it "
            cause += "loads, or import yours from one, as +guidance:bridge does where there is none"
        self._causes[key.cell, arm] = cause
        self._misses[key.cell, arm, key.arm] += 1
        if self._misses[key.cell, arm, key.arm] >= TRIALS_BEFORE_GIVING_UP:
            self._hopeless[key.cell, arm] = cause

    def _expect(self, key: TrialKey) -> _Expected:
        kind = (key.arm, *(self._contents[key.task, arm] for arm in self._arms))
        if kind not in self._expected:
            baseline, mine = self._plan.baseline, self._side(key.task, key.arm)
            if key.arm == baseline:
                others = {arm: arm for arm in self._arms if arm != baseline}
            else:
                others = {key.arm: baseline}
            against = {a: contrast(*mine, *self._side(key.task, b)) for a, b in others.items()}
            self._expected[kind] = _Expected(against, edges(mine[1]))
        return self._expected[kind]

    def _side(self, task: str, arm: str) -> tuple[Arm, tuple[File, ...]]:
        layout = self._scheduler.layouts.get((task, arm))
        return self._arms[arm], layout.guidance if layout else ()

    def _changes_only_guidance(self, task: str, arm: str) -> bool:
        names = (arm, self._plan.baseline)
        layouts = [self._scheduler.layouts[task, name] for name in names]
        guidance = {file.path for layout in layouts for file in layout.guidance}
        is_guidance = matcher(self._plan.settings.guidance_globs)
        changed = (path for layout in layouts for path in layout.arm_files)
        return self._same_treatment(arm) and all(p in guidance or is_guidance(p) for p in changed)

    def _same_treatment(self, arm: str) -> bool:
        return treatment(self._arms[arm]) == treatment(self._arms[self._plan.baseline])

    def _is_invisible(self, cell: str, arm: str) -> bool:
        """Whether the arm differs from the baseline only in files that no trial can see."""
        baseline = self._plan.baseline
        differing = {
            (self._contents[task.id, arm], self._contents[task.id, baseline], task.uses_arm): task
            for task in self._tasks.values()
            if self._contents[task.id, arm] != self._contents[task.id, baseline]
        }
        if not differing or not self._same_treatment(arm):
            return False
        if any(self._scheduler.sees_files(t, self._cells[cell]) for t in self._tasks.values()):
            return False
        is_guidance = matcher(self._plan.settings.guidance_globs)
        return all(
            task.uses_agent
            and not task.uses_arm
            and top_level_text(self._side(task.id, arm)[1], is_guidance)
            == top_level_text(self._side(task.id, baseline)[1], is_guidance)
            for task in differing.values()
        )
