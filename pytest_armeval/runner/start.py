"""Sets a run up in this process, as its controller or as one of xdist's workers."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pytest

from pytest_armeval.errors import UsageError
from pytest_armeval.records import Plan
from pytest_armeval.runner.collection import Collection
from pytest_armeval.runner.outcomes import Outcomes
from pytest_armeval.runner.registry import BuiltIns, Registry
from pytest_armeval.runner.site import Site
from pytest_armeval.workspace.disk import delete

if TYPE_CHECKING:
    from pytest_armeval.runner.controller import Controller


def start(config: pytest.Config, flags: Mapping[str, object]) -> None:
    config.pluginmanager.register(BuiltIns(), "armeval-built-ins")
    cleanup = ExitStack()
    config.add_cleanup(cleanup.close)
    try:
        if workerinput := vars(config).get("workerinput"):
            _start_worker(config, workerinput, cleanup)
        else:
            _start_controller(config, flags, cleanup)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None


def _start_controller(
    config: pytest.Config, flags: Mapping[str, object], cleanup: ExitStack
) -> None:
    from pytest_armeval.runner.opening import open_run
    from pytest_armeval.runner.session import Session

    workers = len(_worker_specs(config))
    controller = open_run(config, flags, workers, _scratch(cleanup), cleanup)
    outcomes = None
    if workers:
        from pytest_armeval.runner.workers import Workers

        config.pluginmanager.register(Workers(config, controller), "armeval-workers")
    else:
        outcomes = _take_trials(config, controller.plan, controller.site, controller, "")
    config.pluginmanager.register(Session(config, controller, outcomes), "armeval-session")


def _start_worker(config: pytest.Config, workerinput: dict[str, Any], cleanup: ExitStack) -> None:
    from pytest_armeval.runner.channel import Remote, unpack

    data, channel = workerinput["armeval"]
    handover = unpack(data)

    def here(path: str) -> str:
        inside = Path(path).is_relative_to(handover.rootdir) or Path(
            handover.rootdir
        ).is_relative_to(path)
        moved = config.rootpath / os.path.relpath(path, handover.rootdir)
        return os.path.normpath(moved) if inside else path

    plan: Plan = handover.plan
    repo = plan.settings.repo
    settings = replace(
        plan.settings, eval_dir=here(plan.settings.eval_dir), repo=repo and here(repo)
    )
    plan = replace(plan, settings=settings, root=here(plan.root))
    config.args = [os.path.normpath(config.rootpath / path) for path in handover.paths]
    scratch = Path(handover.scratch) if handover.scratch else _scratch(cleanup)
    site = Site(settings, Path(plan.root), scratch, Registry(config.hook, settings))
    controller = cast("Controller", Remote(channel))
    outcomes = _take_trials(config, plan, site, controller, workerinput["workerid"])
    config.pluginmanager.register(_WorkerEnd(outcomes))


class _WorkerEnd:
    def __init__(self, outcomes: Outcomes) -> None:
        self._outcomes = outcomes

    def pytest_sessionfinish(self) -> None:
        self._outcomes.close()


def _take_trials(
    config: pytest.Config, plan: Plan, site: Site, controller: "Controller", worker: str
) -> Outcomes:
    collection = Collection(plan, site, controller, worker)
    outcomes = Outcomes(collection, 0 if worker else controller.concurrency)
    config.pluginmanager.register(collection, "armeval-collection")
    config.pluginmanager.register(outcomes, "armeval-outcomes")
    return outcomes


def _worker_specs(config: pytest.Config) -> list[str]:
    if config.option.collectonly or config.getoption("dist", "no") == "no" or not config.option.tx:
        return []
    from xdist.workermanage import parse_tx_spec_config

    return list(parse_tx_spec_config(config))


def _scratch(cleanup: ExitStack) -> Path:
    folder = Path(tempfile.mkdtemp(prefix="armeval-")).resolve()
    cleanup.callback(delete, folder)
    return folder
