"""Turns tests, question files and task folders into trials, and has them scheduled."""

import os
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from pytest_armeval.config.options import SKILL_EVALS, TASK_FILES
from pytest_armeval.errors import UsageError
from pytest_armeval.protocol import Collected
from pytest_armeval.pytest_side.functions import TestTasks, code_digest, read_marker
from pytest_armeval.pytest_side.items import (
    ITEM_INFO,
    Body,
    DataItem,
    ItemInfo,
    Reader,
    TaskFile,
    TrialParams,
    check_judge,
    check_task,
    trial_params,
)
from pytest_armeval.records import Task, TrialKey
from pytest_armeval.tasks.folders import read_folder
from pytest_armeval.tasks.hiding import has_prompt
from pytest_armeval.tasks.questions import is_question_file, read_questions
from pytest_armeval.tasks.skill_evals import is_suite, read_suite, skill_of
from pytest_armeval.trial.bodies import ask, solve
from pytest_armeval.trial.context import Worker, WorkerContext


class TaskCollector:
    """The plugin that collects trials in each process. It has a `context` once that has ended."""

    context: WorkerContext

    def __init__(self, worker: Worker) -> None:
        self._worker, self._plan = worker, worker.plan
        self._tests = TestTasks(self._plan.settings, worker.workspaces.root)
        self._tasks: dict[str, Task] = {}
        self._keys: dict[TrialKey, str] = {}
        self._files: set[Path] = set()
        self._notes: list[str] = []
        self._usage_error: UsageError | None = None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> TaskFile | None:
        is_named = parent.session.isinitpath
        if file_path.name in TASK_FILES and (self._among_evals(file_path) or has_prompt(file_path)):
            return self._task_file(parent, file_path, self._folder_items)
        if is_question_file(file_path, named=is_named(file_path)) or (
            # Not every suite below a named folder: it may hold any number of other people's skills.
            file_path.name == SKILL_EVALS
            and (
                self._among_evals(file_path)
                or any(map(is_named, (file_path.parent, skill_of(file_path))))
            )
            and is_suite(file_path)
        ):
            return self._task_file(parent, file_path, self._question_items)
        return None

    @pytest.hookimpl(trylast=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "_armeval_trial" not in metafunc.fixturenames:
            return
        try:
            repeats = read_marker(metafunc.definition).repeats
        except UsageError as error:
            self._usage_error, repeats = self._usage_error or error, 1
        each = trial_params(self._plan, repeats)
        metafunc.parametrize("_armeval_trial", each, indirect=True, ids=[s.label for s in each])

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if not isinstance(item, pytest.Function) or "_armeval_trial" not in item.fixturenames:
            return
        try:
            params = item.callspec.params["_armeval_trial"] if hasattr(item, "callspec") else None
            if not isinstance(params, TrialParams):
                raise UsageError(f"{item.nodeid} cannot be parametrized; make it a plain function")
            marker = read_marker(item)
            identity = self._tests.identity(item, marker, params.label)
            task = self._tasks.get(identity) or self._tests.describe(item, marker, identity)
            protect = self._plan.settings.protect if marker.protect is None else marker.protect
            self._enter(item, ItemInfo(task, params.key(identity), protect))
            patches = (*marker.setup_patches, *filter(None, [marker.review_patch]))
            self._files.update([item.path, *(item.path.parent / name for name in patches)])
        except UsageError as error:
            self._usage_error = self._usage_error or error

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None]:
        """Outermost, so that it sees what every other plugin's selection and shuffling left."""
        items.extend(self._missed_suites(session))
        yield
        try:
            if self._usage_error:
                raise self._usage_error
            if session.testsfailed and not config.option.continue_on_collection_errors:
                items[:] = [item for item in items if ITEM_INFO not in item.stash]
            kept = self._schedule(config, items)
        except UsageError as error:
            self._worker.controller.refuse(str(error))
            items.clear()
            if not self._worker.name:
                raise pytest.UsageError(str(error)) from None
            return
        if dropped := [*{*items} - {*kept}]:
            config.hook.pytest_deselected(items=dropped)
        items[:] = kept

    def _task_file(self, parent: pytest.Collector, path: Path, read: Reader) -> TaskFile:
        def items(node: TaskFile) -> list[pytest.Item]:
            try:
                return [*read(node)]
            except UsageError as error:
                self._usage_error = self._usage_error or error
                return []

        return TaskFile.from_parent(parent, path=path, items=items)

    def _missed_suites(self, session: pytest.Session) -> Iterator[pytest.Item]:
        """pytest drops a path that lies below another, and then never enters .claude for it."""
        for path in map(Path, map(os.path.abspath, session.config.args)):
            if path.name == SKILL_EVALS and path not in self._files and path.is_file():
                yield from session.genitems(self._task_file(session, path, self._question_items))

    def _schedule(self, config: pytest.Config, items: list[pytest.Item]) -> list[pytest.Item]:
        settings = self._plan.settings
        if settings.check:
            items = [
                item for item in items if ITEM_INFO in item.stash and item.stash[ITEM_INFO].check
            ]
        entries = {item: item.stash[ITEM_INFO] for item in items if ITEM_INFO in item.stash}
        trials = {entry.key: item for item, entry in entries.items() if entry.key}
        selected = {entry.task.id: entry.task for entry in entries.values()}
        collected = Collected(
            # In the order of collection, whichever plugin has shuffled the items since.
            tasks=tuple(selected[name] for name in self._tasks if name in selected),
            trials=tuple(trials),
            files=tuple(
                sorted(os.path.relpath(path, self._worker.workspaces.root) for path in self._files)
            ),
            code=code_digest(config, self._files),
            notes=tuple(self._notes),
        )
        assignment = self._worker.controller.schedule(collected)
        self.context = WorkerContext(**vars(self._worker), schedule=assignment.schedule)
        if settings.plan:
            return []
        others = [item for item in items if item not in entries or not entries[item].key]
        return others + [trials[key] for key in assignment.trials if key in trials]

    def _enter(self, item: pytest.Item, entry: ItemInfo) -> pytest.Item:
        item.stash[ITEM_INFO] = entry
        self._tasks.setdefault(entry.task.id, entry.task)
        if entry.key:
            first = self._keys.setdefault(entry.key, item.nodeid)
            if first != item.nodeid:
                names = " and ".join(name.partition("[")[0] for name in (first, item.nodeid))
                raise UsageError(f"{names} have the same id {entry.task.id!r}; change one")
            if getattr(item.config.option, "loadgroup", False):
                item.add_marker(pytest.mark.xdist_group(entry.key.cell))
        return item

    def _among_evals(self, path: Path) -> bool:
        return path.is_relative_to(self._plan.settings.eval_dir)

    def _item(self, node: TaskFile, name: str, entry: ItemInfo) -> pytest.Item:
        return self._enter(DataItem.from_parent(node, name=name), entry)

    def _trials(self, node: TaskFile, task: Task, name: str, body: Body) -> Iterator[pytest.Item]:
        for each in trial_params(self._plan, task.repeats):
            entry = ItemInfo(task, each.key(task.id), body=body)
            yield self._item(node, f"{name}[{each.label}]", entry)

    def _question_items(self, node: TaskFile) -> Iterator[pytest.Item]:
        settings = self._plan.settings
        read = read_suite if is_suite(node.path) else read_questions
        file = read(node.path, settings, self._worker.workspaces.root)
        self._files.add(node.path)
        self._notes.append(file.note)
        if not settings.check:
            for question in file.questions:
                if question.files:
                    self._check_sees_files(question.task)
                name = question.task.id.partition("::")[2]
                yield from self._trials(node, question.task, name, partial(ask, question))
        elif settings.judge:
            check = partial(check_judge, file.questions)
            yield self._item(node, "judge", ItemInfo(file.questions[0].task, check=check))

    def _check_sees_files(self, task: Task) -> None:
        for cell in self._plan.cells:
            if not (harness := self._worker.registry.harness(cell, task)).runs_commands:
                raise UsageError(
                    f"{task.origin}: this eval has files, which the {harness.name} harness cannot "
                    "read; choose builtin or a coding agent"
                )

    def _folder_items(self, node: TaskFile) -> Iterator[pytest.Item]:
        folder = read_folder(node.path, self._plan.settings, self._worker.workspaces.root)
        self._files.update(folder.paths)
        name = folder.folder.name
        if not self._plan.settings.check:
            yield from self._trials(node, folder.task, name, partial(solve, folder))
            return
        for arm in self._plan.arms:
            check = partial(check_task, folder, arm.name)
            entry = ItemInfo(replace(folder.task, uses_judge=False), check=check)
            yield self._item(node, f"{name}[{arm.name}]", entry)
