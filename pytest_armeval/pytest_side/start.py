"""Sets a run up in this process, as its controller or as one of xdist's workers."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from pytest_armeval.errors import UsageError
from pytest_armeval.planning.pin import relocated
from pytest_armeval.planning.registry import BuiltIns, Registry
from pytest_armeval.protocol import WorkerInput
from pytest_armeval.pytest_side import private
from pytest_armeval.pytest_side.collection import TaskCollector
from pytest_armeval.pytest_side.outcomes import TrialRunner
from pytest_armeval.pytest_side.signals import sigterm_interrupts
from pytest_armeval.records import loads
from pytest_armeval.trial.context import Worker
from pytest_armeval.workspace.factory import WorkspaceFactory
from pytest_armeval.workspace.scratch import scratch_folder


def start(config: pytest.Config, flags: Mapping[str, object]) -> None:
    config.pluginmanager.register(BuiltIns(), "armeval-built-ins")
    cleanup = ExitStack()
    config.add_cleanup(cleanup.close)
    cleanup.enter_context(sigterm_interrupts())
    try:
        if workerinput := private.worker_input(config):
            _start_worker(config, workerinput, cleanup)
        else:
            _start_controller(config, flags, cleanup)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None


def _start_controller(
    config: pytest.Config, flags: Mapping[str, object], cleanup: ExitStack
) -> None:
    from pytest_armeval.pytest_side.conclusion import SessionEnd
    from pytest_armeval.pytest_side.opening import open_run

    workers = private.worker_count(config)
    controller = open_run(config, flags, workers, cleanup.enter_context(scratch_folder()), cleanup)
    outcomes = None
    if workers and controller.plan.settings.plan:
        # A plan only counts them, and xdist has yet to look at this.
        config.option.dist, workers = "no", 0
    if workers:
        from pytest_armeval.pytest_side.workers import WorkerPool

        config.pluginmanager.register(WorkerPool(config, controller), "armeval-workers")
    else:
        builder = controller.builder
        worker = Worker("", builder.plan, builder.workspaces, builder.registry, controller)
        outcomes = _run_trials(config, worker, controller.invocation.concurrency)
    config.pluginmanager.register(SessionEnd(config, controller, outcomes), "armeval-conclusion")


def _start_worker(config: pytest.Config, workerinput: dict[str, Any], cleanup: ExitStack) -> None:
    from pytest_armeval.pytest_side.channel import connect

    data, channel = workerinput["armeval"]
    given = loads(WorkerInput, data)
    plan = relocated(given.plan, given.rootdir, str(config.rootpath))
    config.args = [os.path.normpath(config.rootpath / path) for path in given.paths]
    scratch = Path(given.scratch) if given.scratch else cleanup.enter_context(scratch_folder())
    workspaces = WorkspaceFactory(plan.settings, Path(plan.root), scratch)
    registry = Registry(config.hook, plan.settings)
    worker = Worker(workerinput["workerid"], plan, workspaces, registry, connect(channel))
    _run_trials(config, worker, concurrency=0)


def _run_trials(config: pytest.Config, worker: Worker, concurrency: int) -> TrialRunner:
    collection = TaskCollector(worker)
    outcomes = TrialRunner(collection, concurrency)
    config.pluginmanager.register(collection, "armeval-collection")
    config.pluginmanager.register(outcomes, "armeval-outcomes")
    return outcomes
