"""Arm kinds, harnesses and cell plugins, by name, as the hooks give them."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

import pluggy

from pytest_armeval.agents import command, loop, plugins, programs
from pytest_armeval.agents.harness import Harness
from pytest_armeval.agents.plugins import CellPlugin, Effect
from pytest_armeval.arms.kind import ArmKind
from pytest_armeval.config.settings import Cell, Settings
from pytest_armeval.errors import UsageError, suggest
from pytest_armeval.records import Task


class BuiltIns:
    """The plugin that offers our own arm kinds, harnesses and cell plugins, as any other may."""

    def pytest_armeval_arm_kinds(self) -> Iterable[ArmKind]:
        from pytest_armeval.arms import docs, guidance, mcp, patch, profile, skills

        return [kind for m in (guidance, patch, profile, docs, skills, mcp) for kind in m.KINDS]

    def pytest_armeval_harnesses(self) -> Iterable[Harness]:
        return (*loop.HARNESSES, *programs.HARNESSES)

    def pytest_armeval_cell_plugins(self) -> Iterable[CellPlugin]:
        return plugins.PLUGINS


Named = TypeVar("Named", ArmKind, Harness, CellPlugin)


def by_name(results: Iterable[Iterable[Named]]) -> dict[str, Named]:
    found: dict[str, Named] = {}
    for entry in (entry for result in results for entry in result):
        if found.setdefault(entry.name, entry) is not entry:
            raise UsageError(f"{entry.name!r} is defined twice for armeval; rename one")
    return found


class Registry:
    """Finds the harness and the plugins that a cell names."""

    def __init__(self, hook: pluggy.HookRelay, settings: Settings) -> None:
        custom = [command.custom_harness(*entry) for entry in settings.harnesses.items()]
        self._commands = set(settings.harnesses)
        self._harnesses: dict[str, Harness] = by_name([*hook.pytest_armeval_harnesses(), custom])
        self._plugins: dict[str, CellPlugin] = by_name(hook.pytest_armeval_cell_plugins())

    def check(self, cell: Cell) -> None:
        if cell.harness:
            _look_up(cell, "harness", cell.harness, self._harnesses)
        self.effects(cell)

    def harness(self, cell: Cell, task: Task | None = None) -> Harness:
        usual = "builtin" if task and task.uses_workspace else "chat"
        return self._harnesses[cell.harness or usual]

    def is_extended(self, cell: Cell) -> bool:
        """Whether its harness or one of its plugins comes from a conftest.py or another plugin."""
        ours = {*by_name([loop.HARNESSES, programs.HARNESSES]), *by_name([plugins.PLUGINS])}
        names = [cell.harness, *(spec.partition(":")[0] for spec in cell.plugins or ())]
        return not (ours | self._commands).issuperset(filter(None, names))

    def effects(self, cell: Cell) -> list[Effect]:
        specs = (spec.partition(":") for spec in cell.plugins or ())
        return [_look_up(cell, "plugin", name, self._plugins).make(text) for name, _, text in specs]


def _look_up(cell: Cell, what: str, name: str, known: Mapping[str, Named]) -> Named:
    if name not in known:
        raise UsageError(f"cell {cell.name}: unknown {what} {name!r}; {suggest(name, known)}")
    return known[name]
