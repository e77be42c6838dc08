"""The controller's side of xdist: what each worker is told, and what its death means."""

import os
from typing import Any

import pytest

from pytest_armeval.control.controller import Controller
from pytest_armeval.errors import UsageError
from pytest_armeval.protocol import WorkerInput
from pytest_armeval.pytest_side import private
from pytest_armeval.pytest_side.channel import serve
from pytest_armeval.records import dumps


class WorkerPool:
    """The plugin that connects xdist's workers to the controller."""

    def __init__(self, config: pytest.Config, controller: Controller) -> None:
        self._config, self._controller = config, controller
        self._nodes: list[Any] = []
        self._lost: set[str] = set()
        if config.option.dist == "each":
            raise UsageError(
                "--dist each would run and pay for every trial on each worker; drop it"
            )
        if config.option.dist == "worksteal":
            # It starts trials out of order, so one could wait for a partner that is behind it.
            config.option.dist = "load"
        if config.option.maxschedchunk is None:
            # A worker that took a batch would run one arm long after the others.
            config.option.maxschedchunk = 1
        if any(not _is_local(spec.rpartition("*")[2]) for spec in config.option.tx):
            self._prepare_remote()

    def pytest_configure_node(self, node: Any) -> None:
        controller, top = self._controller, self._config.rootpath
        local = _is_local(str(node.gateway.spec))
        self._nodes.append(node)
        channel = node.gateway.newchannel()
        serve(channel, controller)
        given = WorkerInput(
            plan=controller.plan,
            rootdir=str(top),
            scratch=str(controller.builder.workspaces.scratch) if local else None,
            paths=tuple(os.path.relpath(arg, top) for arg in self._config.args),
        )
        node.workerinput["armeval"] = (dumps(given), channel)

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        if self._controller.usage_error:
            raise pytest.UsageError(self._controller.usage_error)

    def pytest_keyboard_interrupt(self) -> None:
        """CI signals this process alone. xdist would wait ten seconds for workers to notice."""
        for node in self._nodes:
            node.shutdown()

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        trials, name = self._controller.trials, node.gateway.id
        if trials and (error or private.stopped_early(node)) and trials.worker_left(name):
            self._lost.add(name)

    def pytest_handlecrashitem(self, report: Any) -> None:
        if report.node.gateway.id in self._lost:
            report.armeval_status = "error"

    def _prepare_remote(self) -> None:
        """xdist refuses to send a path outside its rsync roots, so WorkerInput carries them."""
        config = self._config
        for cell in self._controller.plan.cells:
            if cell.model and self._controller.builder.registry.harness(cell).uses_gateway:
                raise UsageError(
                    f"harness {cell.harness} cannot run on remote workers; use --armeval-shard"
                )
        arguments = [
            arg for arg in config.invocation_params.args if arg not in config.option.file_or_dir
        ]
        for arg in arguments:
            if os.path.exists(arg.partition("::")[0]):
                raise UsageError(
                    f"remote workers cannot take the path {arg}; write it as --option={arg}"
                )
        private.set_arguments(config, arguments)


def _is_local(spec: str) -> bool:
    options = [option.partition("=")[0] for option in spec.split("//")]
    return "popen" in options and not {"chdir", "via"} & {*options}
