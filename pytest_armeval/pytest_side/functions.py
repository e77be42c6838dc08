"""Test functions as tasks: their marker and their identity."""

import functools
import os
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_armeval.config.settings import Settings
from pytest_armeval.config.validate import validate
from pytest_armeval.planning.code import content_of, file_digest, modules_digest
from pytest_armeval.pytest_side.fixtures import LOADED_BEFORE
from pytest_armeval.records import Task, digest, from_fields
from pytest_armeval.rules.reading import read_rules
from pytest_armeval.rules.skills import skill_rules
from pytest_armeval.tasks.folders import TaskKeys


@dataclass(frozen=True, kw_only=True)
class Marker(TaskKeys):
    """The keys of `@pytest.mark.armeval`."""

    difficulty: str | None = None


def read_marker(node: pytest.Item) -> Marker:
    """A closer marker's keys beat those of the class and the module."""
    keys: dict[str, object] = {}
    for mark in reversed([*node.iter_markers("armeval")]):
        keys |= {"positional arguments": mark.args} if mark.args else mark.kwargs
    plain = {key: _plain(value) for key, value in keys.items()}
    return validate(Marker, plain, f"{node.nodeid.partition('[')[0]}: @pytest.mark.armeval")


class TestTasks:
    """Makes the id and the Task record of each test function."""

    def __init__(self, settings: Settings, root: Path) -> None:
        self._settings, self._root = settings, root
        self._code = functools.cache(file_digest)

    def identity(self, item: pytest.Function, marker: Marker, label: str) -> str:
        """The test's id with its own parameters, less the label that the run added."""
        before, _, after = item.callspec.id.rpartition(label)
        own = before.removesuffix("-") + after if before else after.removeprefix("-")
        classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
        name = "::".join([os.path.relpath(item.path, self._root), *classes, item.originalname])
        return (marker.id or name) + (f"[{own}]" if own else "")

    def describe(self, item: pytest.Function, marker: Marker, identity: str) -> Task:
        origin = item.nodeid.partition("[")[0]
        parameters = {k: v for k, v in item.callspec.params.items() if k != "_armeval_trial"}
        place = f"{origin.partition('::')[0]}:{(item.location[1] or 0) + 1}"
        # Unlike the other keys, rules add up. Of two with one id, the closer marker's stands.
        given = (mark.kwargs.get("rules") for mark in reversed([*item.iter_markers("armeval")]))
        rules = {rule.id: rule for each in given for rule in read_rules(_plain(each), place)}
        return from_fields(
            Task,
            marker,
            id=identity,
            kind="test",
            digest=digest(
                self._code(item.path), item.originalname, content_of(parameters), marker.protect
            ),
            origin=origin,
            start=marker.start(item.path.parent, self._settings, origin),
            uses_workspace="_armeval_workspace" in item.fixturenames,
            uses_agent="_armeval_agent" in item.fixturenames,
            uses_judge="_armeval_judge" in item.fixturenames,
            uses_arm="_armeval_arm" in item.fixturenames,
            rules=(*rules.values(), *skill_rules(marker.expected_skill)),
        )


def code_digest(config: pytest.Config, task_files: Collection[Path]) -> str:
    """Of the project's plugins, its conftest.py files, and all that they and its tests import.

    A task's own file is left out, so that editing one spares the others.
    """
    loaded = (
        sys.modules[name] for name in sys.modules.keys() - config.stash.get(LOADED_BEFORE, ())
    )
    modules = [*config.pluginmanager.get_plugins(), *loaded]
    return modules_digest(modules, {str(path) for path in task_files})


def _plain(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
