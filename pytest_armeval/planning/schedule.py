"""From collected tasks to a schedule: bases pinned, and each task under each arm worked out."""

import difflib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_armeval.agents.skills import skills_in
from pytest_armeval.analysis.pairing import shard_of
from pytest_armeval.arms.spoilers import is_spoiled
from pytest_armeval.config.settings import Cell
from pytest_armeval.errors import UsageError
from pytest_armeval.judging.panel import judge_endpoints
from pytest_armeval.planning.code import evals_digest, file_digest, project_digest
from pytest_armeval.planning.registry import Registry
from pytest_armeval.planning.rules import judge_rules
from pytest_armeval.protocol import Collected
from pytest_armeval.records import (
    Arm,
    Endpoint,
    File,
    Plan,
    Schedule,
    Task,
    TrialKey,
    Variant,
    digest,
    from_fields,
)
from pytest_armeval.rules.reading import suite_rules
from pytest_armeval.tasks.hiding import find_task_files, moved_task_files
from pytest_armeval.text import some
from pytest_armeval.workspace.factory import WorkspaceFactory
from pytest_armeval.workspace.globs import escape
from pytest_armeval.workspace.patches import Misfit
from pytest_armeval.workspace.trees import Layout

# Agents find a skill by its folder's name, under .claude, .agents, .github and the like.
_INSTALLED_SKILL = "**/.*/skills/{}"
LONGEST_CHANGE = 200_000


@dataclass
class ScheduleBuilder:
    """Makes a plan's schedule, and then tells what each task, arm and cell of it involves.

    `layouts` has an entry for each task and arm that has a tree.
    """

    plan: Plan
    workspaces: WorkspaceFactory
    registry: Registry
    layouts: dict[tuple[str, str], Layout] = field(default_factory=dict)
    _change_keys: dict[object, str] = field(default_factory=dict)

    def schedule(self, collected: Collected, stored: Schedule | None) -> Schedule:
        """A resume keeps the stored trials and pins, but takes the tasks as they are now."""
        plan, notes = self.plan, [*collected.notes]
        tasks = {task.id: task for task in collected.tasks}
        if plan.settings.early_stop:
            tasks = {
                n: tasks[n] for n in sorted(tasks, key=lambda n: digest(n, plan.settings.seed))
            }
        if stored:
            tasks = {task.id: tasks.get(task.id, task) for task in stored.tasks}
        skills = {skill.name for arm in plan.arms for skill in arm.skills}
        with_tree = [task for task in tasks.values() if self._has_tree(task)]
        bases, hidden = (dict(stored.bases), stored.hidden) if stored else ({}, ())
        if with_tree:
            tasks |= {task.id: self._pin_base(task, bases) for task in with_tree}
            hidden = hidden or self._hidden(collected.files, {*bases.values()})
            self._lay_out([tasks[task.id] for task in with_tree], hidden)
            notes += self._uncommitted_note(hidden)
            guidance = dict.fromkeys(layout.guidance for layout in self.layouts.values())
            for found, problems in map(skills_in, guidance):
                skills |= {skill.name for skill in found.values()}
                notes += [problem for problem in problems if problem not in notes]
        expected = {n for t in tasks.values() if (n := t.expected_skill) and n.lower() != "none"}
        if absent := expected - skills:
            notes.append(f"no arm has the expected_skill {some(absent)}; is that spelt right?")
        # An ablation has no comparison that could leave these out.
        spoiled = [
            t.id for t in tasks.values() if plan.ablation and self._is_spoiled(t, plan.arms[0])
        ]
        if spoiled:
            notes.append(f"left out {some(spoiled)}, as the guidance gives the answer away")
            tasks = {name: task for name, task in tasks.items() if name not in spoiled}
        rules = suite_rules(plan.settings, self.workspaces.root)
        judges: tuple[Endpoint, ...] = ()
        if any(task.uses_judge or judge_rules(rules, task) for task in tasks.values()):
            judges, note = judge_endpoints(plan.settings, plan.cells)
            notes += [note] if note else []
        changes: dict[str, str] = {}
        variants = [self._variant(t, arm, changes) for t in tasks.values() for arm in plan.arms]
        image, code, evals, project = plan.settings.image, None, None, None
        if any(self.runs_project_code(t, cell) for t in tasks.values() for cell in plan.cells):
            code, evals = collected.code, evals_digest(Path(plan.settings.eval_dir), plan.files)
            checkout = project_digest(self.workspaces.root, plan.files)
            project = checkout and digest(checkout, evals)
        return Schedule(
            tasks=tuple(tasks.values()),
            variants=tuple(variants),
            trials=stored.trials if stored else self._trials(list(tasks), collected.trials),
            judges=judges,
            rules=rules,
            hidden=hidden,
            bases=bases,
            image=image and ((Path(image).is_absolute() and file_digest(Path(image))) or image),
            changes={key: text for key, text in changes.items() if text},
            code=code,
            evals=evals,
            # A resumed run may hold trials from before and after an edit.
            project=project if not stored or stored.project == project else None,
            notes=tuple(notes),
        )

    def sees_files(self, task: Task, cell: Cell) -> bool:
        """Whether a trial can see more of its workspace than the guidance in the prompt."""
        agent_does = task.uses_agent and self.registry.harness(cell, task).runs_commands
        return task.uses_workspace or agent_does

    def runs_project_code(self, task: Task, cell: Cell) -> bool:
        return task.kind == "test" or self.registry.is_extended(cell)

    def _has_tree(self, task: Task) -> bool:
        parts = (part for arm in self.plan.arms for part in arm.parts)
        return any(part.needs_workspace or part.edit for part in parts) or any(
            self.sees_files(task, cell) for cell in self.plan.cells
        )

    def _hidden(self, task_files: Iterable[str], bases: set[str]) -> tuple[str, ...]:
        root, source, settings = self.workspaces.root, self.workspaces.source(), self.plan.settings
        collected = [root / name for name in task_files]
        others = find_task_files(source, root, settings, collected)
        files = [*map(Path, self.plan.files), *collected, *others]
        skills = {skill.name for arm in self.plan.arms for skill in arm.skills}
        today = (*self.workspaces.hidden(files), *map(_INSTALLED_SKILL.format, sorted(skills)))
        return *today, *sorted({*map(escape, moved_task_files(source, bases, today, settings))})

    def _pin_base(self, task: Task, bases: dict[str, str]) -> Task:
        base = task.start.base
        if base not in bases:
            try:
                bases[base] = self.workspaces.source().resolve(base)
            except UsageError as error:
                raise UsageError(f"{task.origin}: base: {error}") from None
        return replace(task, start=replace(task.start, base=bases[base]))

    def _lay_out(self, tasks: Sequence[Task], hidden: tuple[str, ...]) -> None:
        misfits: dict[str, dict[str, Misfit]] = {}
        for task, arm in itertools.product(tasks, self.plan.arms):
            try:
                recipe = self.workspaces.recipe(task.start, arm.edits, hidden)
                self.layouts[task.id, arm.name] = self.workspaces.trees().layout(recipe)
            except Misfit as misfit:
                misfits.setdefault(arm.given, {})[task.id] = misfit
        if misfits:
            raise UsageError(_misfit_message(*next(iter(misfits.items()))))

    def _uncommitted_note(self, hidden: tuple[str, ...]) -> list[str]:
        if any("guidance:worktree" in part.name for arm in self.plan.arms for part in arm.parts):
            return []
        dirty = self.workspaces.source().dirty_guidance(self.plan.settings.guidance_globs, hidden)
        note = f"uncommitted changes to {some(dirty)} are in no arm; guidance:worktree tests them"
        return [note] if dirty else []

    def _variant(self, task: Task, arm: Arm, changes: dict[str, str]) -> Variant:
        """Adds to `changes` how its guidance differs from the baseline's."""
        layout = self.layouts.get((task.id, arm.name))
        names = [name for name, _ in treatment(arm)]
        content = digest(layout and layout.digest, names, task.uses_arm and arm.name)
        variant = Variant(task=task.id, arm=arm.name, content=content)
        if not layout:
            return variant
        baseline = self.layouts[task.id, self.plan.baseline]
        sides = baseline.guidance, layout.guidance
        if sides not in self._change_keys:
            text = _unified_diff(*sides)[:LONGEST_CHANGE]
            self._change_keys[sides] = text and digest(text)[:16]
            changes[self._change_keys[sides]] = text
        spoiled, change = self._is_spoiled(task, arm), self._change_keys[sides] or None
        return from_fields(Variant, variant, layout, spoiled=spoiled, change=change)

    def _is_spoiled(self, task: Task, arm: Arm) -> bool:
        layout = self.layouts.get((task.id, arm.name))
        return bool(layout and is_spoiled(task, arm, layout, self.workspaces.source().prefix))

    def _trials(self, tasks: list[str], keys: Iterable[TrialKey]) -> tuple[TrialKey, ...]:
        """This shard's trials, in the order that they start.

        A task's arms run side by side and take turns to lead, and first repeats come before
        second ones, so that drift, a cold prompt cache and a stopped run hit all arms alike.
        """
        settings = self.plan.settings
        shard, shards = shard_of(self.plan)
        mine = set(sorted(tasks)[shard - 1 :: shards])
        place = {task: index for index, task in enumerate(tasks)}
        cells = {cell.name: index for index, cell in enumerate(self.plan.cells)}
        arms = {arm.name: index for index, arm in enumerate(self.plan.arms)}

        def order(key: TrialKey) -> tuple[int, ...]:
            task = place[key.task]
            lead = (arms[key.arm] - task - key.repeat + 1) % len(arms)
            # Early stopping looks at whole tasks, so there a task's repeats stay together.
            outer = (task, key.repeat) if settings.early_stop else (key.repeat, task)
            return (*outer, cells[key.cell], lead)

        return tuple(sorted((key for key in keys if key.task in mine), key=order))


def treatment(arm: Arm) -> list[tuple[str, str]]:
    """What an arm gives beside files: those parts' names, and their text."""
    return [(p.name, p.system) for p in arm.parts if p.system or p.skills or p.tools or p.retrieves]


def _unified_diff(before: tuple[File, ...], after: tuple[File, ...]) -> str:
    old, new = (
        {file.path: file.content.decode(errors="replace").splitlines() for file in files}
        for files in (before, after)
    )
    sides = ((old.get(path, []), new.get(path, []), path, path) for path in sorted(old | new))
    return "\n".join(line for each in sides for line in difflib.unified_diff(*each, lineterm=""))


def _misfit_message(arm: str, misfits: Mapping[str, Misfit]) -> str:
    cause = misfits[min(misfits)]
    message = f"{some(list(misfits))}, under arm {arm}: {cause}"
    if arm.startswith("patch:"):
        fix = f"guidance:rev:HEAD,guidance:rev:HEAD+{arm}"
        message += f"; if a base has older guidance, use --arm {fix}"
    return message
