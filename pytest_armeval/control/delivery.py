"""Whether each arm's guidance reached the model, over a whole run."""

from collections import Counter
from dataclasses import dataclass, field

from pytest_armeval.agents.delivery import (
    DistinctText,
    RequestSearch,
    distinct_text,
    edges,
    lines_of,
    loads_by_itself,
)
from pytest_armeval.agents.guidance import expand, is_settings, top_level_text
from pytest_armeval.planning.schedule import ScheduleBuilder, treatment
from pytest_armeval.records import (
    HALVES,
    Ablation,
    Arm,
    File,
    Schedule,
    Section,
    SetGuidance,
    Trial,
    TrialKey,
    Undelivered,
)
from pytest_armeval.text import some
from pytest_armeval.workspace.globs import matcher

# What a program loads does not vary, but an agent may also read a file of its own accord.
TRIALS_BEFORE_GIVING_UP = 3
_INVISIBLE = (
    "it changes nothing that the chat harness shows the model, which is the top-level guidance; "
    "use --armeval-harness=builtin or a coding agent"
)
# A half of an ablation may hold no part that shows, so it gets more trials.
HALVES_BEFORE_GIVING_UP, LINES_PER_PART = 6, 3


@dataclass(frozen=True)
class _Change:
    """What an arm adds to the baseline's text on one task, and what it takes away.

    `files` are the guidance files that differ, if nothing else does.
    """

    added: DistinctText
    removed: DistinctText
    files: tuple[str, ...]


@dataclass
class _Evidence:
    """What one cell's trials have shown of whether an arm's change reaches the model."""

    added: bool = False
    had: set[str] = field(default_factory=set)  # removed lines that the baseline got
    kept: set[str] = field(default_factory=set)  # and those that the arm still got
    trials: int = 0
    awaits_baseline: bool = False
    heard_baseline: bool = False
    cause: str = ""

    @property
    def missing(self) -> bool:
        arrived = self.added or self.had - self.kept
        return bool(self.cause) and not arrived and self.heard_baseline >= self.awaits_baseline


class DeliveryCheck:
    """Finds the arms whose text never reaches the model, so that their trials are `given_up`.

    An arm arrives if the model gets a line that it adds, or loses one that the baseline has.
    """

    def __init__(self, builder: ScheduleBuilder, schedule: Schedule) -> None:
        self._builder = builder
        self._plan = plan = builder.plan
        self._arms = {arm.name: arm for arm in plan.arms}
        self._cells = {cell.name: cell for cell in plan.cells}
        self._tasks = {task.id: task for task in schedule.tasks}
        self._contents = {(v.task, v.arm): v.content for v in schedule.variants}
        self._changes: dict[tuple[str, str], _Change] = {}
        self._edges: dict[str, tuple[tuple[str, str], ...]] = {}
        sides = [(cell, arm) for cell in self._cells for arm in self._arms if arm != plan.baseline]
        self._evidence = {side: _Evidence() for side in sides}
        for side in (side for side in sides if self._is_invisible(*side)):
            self._evidence[side] = _Evidence(cause=_INVISIBLE, trials=TRIALS_BEFORE_GIVING_UP)

    def watch(self, key: TrialKey) -> RequestSearch:
        changes = [self._change(key.task, arm) for arm in self._compared(key)]
        lines = [line for each in changes for line in (*each.added.lines, *each.removed.lines)]
        return RequestSearch([*lines, *(line for pair in self._edges_of(key) for line in pair)])

    def add(
        self, key: TrialKey, watch: RequestSearch, *, complete: bool
    ) -> tuple[bool | None, bool]:
        """Whether the text that sets the trial apart arrived, and whether guidance was cut off."""
        if not watch.requests:
            return None, False
        seen, outcomes = watch.seen, []
        cut = any(first in seen and last not in seen for first, last in self._edges_of(key))
        for arm in self._compared(key):
            change, evidence = self._change(key.task, arm), self._evidence[key.cell, arm]
            old = seen.intersection(change.removed.lines)
            if key.arm != arm:
                evidence.had |= old
                evidence.heard_baseline |= complete
                outcomes += [bool(old)] if change.removed.lines else []
                continue
            evidence.kept |= old
            new = not seen.isdisjoint(change.added.lines)
            evidence.added |= new
            if change.added.lines or (old and old == {*change.removed.lines}):
                outcomes.append(new)
            if complete and (cause := self._cause(key, change, cut)):
                evidence.trials += 1
                evidence.awaits_baseline = not change.added.lines
                evidence.cause = cause
        return (any(outcomes) if outcomes else None), cut

    def add_stored(self, trial: Trial) -> None:
        """Count a stored trial, whose requests are gone."""
        key, watch = trial.key, self.watch(trial.key)
        changes = [self._change(key.task, arm) for arm in self._compared(key)]
        added, removed = [c.added.lines for c in changes], [c.removed.lines for c in changes]
        if key.arm == self._plan.baseline:
            watch(removed if trial.delivered else ())
        else:
            watch({True: added, False: removed, None: []}[trial.delivered])
        self.add(key, watch, complete=bool(trial.usage.calls))

    def given_up(self, key: TrialKey) -> bool:
        found = [self._evidence[key.cell, arm] for arm in self._compared(key)]
        return bool(found) and all(e.missing and e.trials >= TRIALS_BEFORE_GIVING_UP for e in found)

    def undelivered(self) -> tuple[Undelivered, ...]:
        found = self._evidence.items()
        return tuple(Undelivered(*pair, each.cause) for pair, each in found if each.missing)

    def _compared(self, key: TrialKey) -> list[str]:
        """The arms whose comparisons use this trial."""
        others = [arm for arm in self._arms if arm != self._plan.baseline]
        return others if key.arm == self._plan.baseline else [key.arm]

    def _cause(self, key: TrialKey, change: _Change, cut: bool) -> str:
        """Why the change would not arrive; empty if it need not show in a request."""
        harness = self._builder.registry.harness(self._cells[key.cell], self._tasks[key.task])
        settings = [path for path in change.files if is_settings(path)]
        if not change.files or any(map(matcher(harness.settings_files), settings)):
            return ""
        if len(settings) == len(change.files):
            return (
                f"its change to {some(settings)} never reached the model: {harness.name} does not "
                "read such settings; set --armeval-harness to the coding agent that they are for"
            )
        if not (due := sorted({*change.added.due, *change.removed.due})):
            return ""
        cause = f"its change to {some(due)} never reached the model: {harness.name}"
        if cut:
            return f"{cause} cut the guidance off before it; shorten the file"
        return (
            f"{cause} loads {harness.loads or 'no guidance by itself'}; change a file that it "
            "loads, or import yours from it with a line such as @AGENTS.md; +guidance:bridge "
            "adds such a file where there is none"
        )

    def _change(self, task: str, arm: str) -> _Change:
        kind = self._contents[task, arm], self._contents[task, self._plan.baseline]
        if kind not in self._changes:
            new, old = self._side(task, arm), self._side(task, self._plan.baseline)
            added, removed = distinct_text(*new, *old), distinct_text(*old, *new)
            differing = {file.path for file in set(new[1]) ^ set(old[1])}
            files = differing if differing and self._changes_only_guidance(task, arm) else ()
            self._changes[kind] = _Change(added, removed, tuple(sorted(files)))
        return self._changes[kind]

    def _edges_of(self, key: TrialKey) -> tuple[tuple[str, str], ...]:
        content = self._contents[key.task, key.arm]
        if content not in self._edges:
            self._edges[content] = edges(self._side(key.task, key.arm)[1])
        return self._edges[content]

    def _side(self, task: str, arm: str) -> tuple[Arm, tuple[File, ...]]:
        layout = self._builder.layouts.get((task, arm))
        return self._arms[arm], layout.guidance if layout else ()

    def _changes_only_guidance(self, task: str, arm: str) -> bool:
        names = (arm, self._plan.baseline)
        layouts = [self._builder.layouts[task, name] for name in names]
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
        if any(self._builder.sees_files(t, self._cells[cell]) for t in self._tasks.values()):
            return False
        is_guidance = matcher(self._plan.settings.guidance_globs)
        return all(
            task.uses_agent
            and not task.uses_arm
            and top_level_text(self._side(task.id, arm)[1], is_guidance)
            == top_level_text(self._side(task.id, baseline)[1], is_guidance)
            for task in differing.values()
        )


class AblationDeliveryCheck:
    """Checks, in DeliveryCheck's place, that taking parts out changes what the model gets.

    One trial that shows the difference clears its cell.
    """

    def __init__(self, builder: ScheduleBuilder, schedule: Schedule, ablation: Ablation) -> None:
        self._builder, self._ablation, self._task = builder, ablation, schedule.tasks[0]
        self._lines = [self._own_lines(number) for number in range(len(ablation.parts))]
        self._misses: Counter[str] = Counter()
        self._cleared: set[str] = set()

    def watch(self, key: TrialKey) -> RequestSearch:
        return RequestSearch(line for lines in self._lines for line in lines)

    def add(
        self, key: TrialKey, watch: RequestSearch, *, complete: bool
    ) -> tuple[bool | None, bool]:
        held = set(self._ablation.held(key))
        known = {number for number, lines in enumerate(self._lines) if lines}
        seen = {number for number in known if not watch.seen.isdisjoint(self._lines[number])}
        if not (watch.requests and known & held and known - held):
            return None, False
        delivered = bool(seen & held) and not known - held <= seen
        self._count(key.cell, delivered, complete)
        return delivered, False

    def add_stored(self, trial: Trial) -> None:
        if trial.delivered is not None:
            self._count(trial.key.cell, trial.delivered, trial.complete)

    def given_up(self, key: TrialKey) -> bool:
        """An agent may open a nested file in a later trial, so that gets the whole run."""
        up_front = self._ablation.parts[0].folder or loads_by_itself(self._ablation.paths[0])
        missed = key.cell not in self._cleared and self._misses[key.cell] >= HALVES_BEFORE_GIVING_UP
        return missed and bool(up_front)

    def undelivered(self) -> tuple[Undelivered, ...]:
        cells = sorted(self._misses.keys() - self._cleared)
        return tuple(Undelivered(cell, HALVES[1], self._cause(cell)) for cell in cells)

    def _count(self, cell: str, delivered: bool, complete: bool) -> None:
        if delivered:
            self._cleared.add(cell)
        elif complete:
            self._misses[cell] += 1

    def _own_lines(self, number: int) -> list[str]:
        """Lines by which to know a part, as no other holds them."""
        ablation, part = self._ablation, self._ablation.parts[number]
        rest = ablation.text(set(range(len(ablation.parts))) - {number})
        # Codex lists a skill by its path alone.
        path = [f"{part.folder.rpartition('/')[2]}/SKILL.md"] if part.folder else []
        lines = sorted(lines_of(part.text) or self._imported(part), key=len, reverse=True)
        own = [line for line in lines[: 10 * LINES_PER_PART] if line not in rest][:LINES_PER_PART]
        # A short one, such as a heading, may also be in a task or in the agent's own prompt.
        return path + [line for line in own if 2 * len(line) >= len(own[0])]

    def _imported(self, part: Section) -> list[str]:
        [whole] = self._builder.plan.arms[0].edits
        assert isinstance(whole, SetGuidance)
        file = File(self._ablation.paths[0], part.text.encode())
        return lines_of("\n".join(expand(file, whole.files)))

    def _cause(self, cell: str) -> str:
        harness = self._builder.registry.harness(self._builder.plan.cell(cell), self._task)
        return (
            f"taking parts out of {self._ablation.paths[0]} never changed what the model got: "
            f"{harness.name} loads {harness.loads or 'no guidance by itself'}; ablate a file that "
            "it loads, or import yours from that with a line such as @AGENTS.md"
        )
