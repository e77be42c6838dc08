"""Hooks for a conftest.py or another plugin. The built-in parts register through them too."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from pytest_armeval.agents.harness import Harness
    from pytest_armeval.agents.plugins import CellPlugin
    from pytest_armeval.arms.kind import ArmKind
    from pytest_armeval.records import Trial
    from pytest_armeval.report.model import Report

hookspec = pluggy.HookspecMarker("pytest")


@hookspec
def pytest_armeval_arm_kinds() -> "Iterable[ArmKind] | None":
    """Give kinds of arm. Called once, in the controller, before the arms are parsed."""


@hookspec
def pytest_armeval_harnesses() -> "Iterable[Harness] | None":
    """Give harnesses. Called once in each process, before collection."""


@hookspec
def pytest_armeval_cell_plugins() -> "Iterable[CellPlugin] | None":
    """Give cell plugins. Called once in each process, before collection."""


@hookspec
def pytest_armeval_trial_finished(trial: "Trial") -> None:
    """Called in the controller's main thread for each trial, after it is stored."""


@hookspec
def pytest_armeval_report(report: "Report") -> None:
    """Called once, in the controller, after the reports are written."""
