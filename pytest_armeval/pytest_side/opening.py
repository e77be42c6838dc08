"""Opens a new or a resumed run: settings, then the plan, then its controller."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_armeval.arms.kind import Context
from pytest_armeval.arms.parse import Pinner
from pytest_armeval.config.load import load
from pytest_armeval.control.controller import Controller, PytestOptions
from pytest_armeval.errors import UsageError
from pytest_armeval.launch import refuse_harbor
from pytest_armeval.planning.pin import make_plan, repeatable_flags, resumed_plan
from pytest_armeval.planning.registry import Registry, by_name
from pytest_armeval.planning.schedule import ScheduleBuilder, treatment
from pytest_armeval.report.formats import check_writable, wanted_copies
from pytest_armeval.store import Store
from pytest_armeval.tasks.skill_evals import find_suites
from pytest_armeval.workspace.factory import WorkspaceFactory

DEFAULT_CONCURRENCY = 8
_RUNS_NO_TEST = ("collectonly", "showfixtures", "show_fixtures_per_test")


def open_run(
    config: pytest.Config,
    flags: Mapping[str, object],
    workers: int,
    scratch: Path,
    cleanup: ExitStack,
) -> Controller:
    if config.getoption("setuponly", False):
        raise UsageError("--setup-only and --setup-plan would run no trial; use --armeval-plan")
    cwd = config.invocation_params.dir
    paths = [cwd / arg.partition("::")[0] for arg in config.args]
    loaded = load(flags, paths=paths, cwd=cwd, rootdir=config.rootpath)
    settings, folder = loaded.settings, loaded.arm_folder
    if settings.check and not any(key.startswith("judge") and flags[key] for key in flags):
        # A check is free unless the command line asks for the judge.
        settings = replace(settings, judge=False)
        loaded = replace(loaded, settings=settings)
    test_paths = settings.suite_paths
    if settings.resume:
        plan = resumed_plan(Store(loaded.root).find(settings.resume).plan(), loaded, flags)
        settings, folder = plan.settings, Path(plan.arm_folder)
        test_paths = tuple(os.path.normpath(loaded.root / arg) for arg in plan.args)
    if test_paths and not config.option.file_or_dir:
        config.args = list(test_paths)
    refuse_harbor(paths if config.option.file_or_dir else [Path(settings.eval_dir)])
    copies = wanted_copies(settings)
    if junit := config.getoption("xmlpath", None):
        copies["junit"] = os.path.expanduser(os.path.expandvars(junit))
    check_writable(copies)

    workspaces = WorkspaceFactory(settings, loaded.root, scratch)
    registry = Registry(config.hook, settings)
    # No arm's folder may hand the model a question file, whatever that is called.
    named = (*settings.suite_paths, *(str(path) for path in paths if path.is_file()))
    context = Context(
        replace(settings, suite_paths=named),
        folder,
        workspaces.source,
        lambda: workspaces.hidden(loaded.private_files),
    )
    pinner = Pinner(by_name(config.hook.pytest_armeval_arm_kinds()), context)
    cleanup.callback(pinner.close)
    if settings.resume:
        pinner.reopen(arm for arm in plan.arms if treatment(arm))
    else:
        args = [os.path.relpath(cwd / arg, loaded.root) for arg in config.args]
        plan = make_plan(
            loaded, workspaces, registry, pinner, args, map(os.path.abspath, copies.values())
        )
        plan = replace(plan, flags=repeatable_flags(flags))
        if not (test_paths or config.option.file_or_dir):
            suites = find_suites(pinner.private_paths())
            config.args += map(str, suites)
            plan = replace(plan, args=(*args, *(os.path.relpath(s, loaded.root) for s in suites)))

    invocation = PytestOptions(
        workers=workers,
        concurrency=settings.concurrency or max(DEFAULT_CONCURRENCY, workers),
        stop_after=config.option.maxfail or 0,
        dry=any(config.getoption(name, False) for name in _RUNS_NO_TEST),
    )
    controller = Controller(ScheduleBuilder(plan, workspaces, registry), pinner, invocation)
    cleanup.callback(controller.close)
    return controller
