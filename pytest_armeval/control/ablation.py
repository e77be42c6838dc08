"""Proof of delivery for an ablation: the model must get a trial's parts, and not the others."""

from collections import Counter

from pytest_armeval.agents.delivery import RequestSearch, lines_of, loads_by_itself
from pytest_armeval.agents.guidance import expand
from pytest_armeval.planning.schedule import ScheduleBuilder
from pytest_armeval.records import (
    HALVES,
    Ablation,
    File,
    Schedule,
    Section,
    SetGuidance,
    Trial,
    TrialKey,
    Undelivered,
)

TRIALS_BEFORE_GIVING_UP = 6
LINES_PER_PART = 3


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
        missed = key.cell not in self._cleared and self._misses[key.cell] >= TRIALS_BEFORE_GIVING_UP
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
