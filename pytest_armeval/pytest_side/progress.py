"""What the terminal says before and during a run."""

import time
from typing import Any

import pytest

from pytest_armeval.control.controller import Controller
from pytest_armeval.pytest_side import private
from pytest_armeval.report.power import design_notes
from pytest_armeval.text import plain

SECONDS_BETWEEN_LINES = 20
TRIALS_FOR_A_FORECAST = 4


class Progress:
    """The plugin that prints the header, each trial's letter, and the spending so far."""

    def __init__(self, config: pytest.Config, controller: Controller) -> None:
        self._config, self._controller = config, controller
        self._spoke = time.monotonic()
        self._announced = self._warned = False
        self.notes: list[str] = []

    def pytest_report_header(self) -> list[str]:
        plan = self._controller.plan
        lines = [] if plan.settings.check or plan.settings.plan else [f"armeval run: {plan.run}"]
        if ablation := plan.ablation:
            lines.append(f"armeval ablation: {len(ablation.parts)} parts of {ablation.paths[0]}")
        for arm in () if ablation else plan.arms:
            role = " (baseline)" if arm.name == plan.baseline and len(plan.arms) > 1 else ""
            lines.append(f"armeval arm: {arm.name}{role}")
        for cell in plan.cells:
            about = [cell.model or "no model", *([f"on {cell.harness}"] if cell.harness else [])]
            about += [f"with {', '.join(cell.plugins)}"] if cell.plugins else []
            name = "" if cell.name == cell.model else f"{cell.name}: "
            lines.append(f"armeval cell: {name}{' '.join(about)}")
        return [plain(line) for line in lines + [f"armeval: {note}" for note in plan.notes]]

    def pytest_report_collectionfinish(self) -> list[str]:
        work = self._controller.work
        if self._announced or not work:
            return []
        self._announced = True
        self.notes = list(work.schedule.notes)
        if work.queue and not self._controller.invocation.dry:
            self.notes += design_notes(self._controller.plan, work.schedule)
        return [plain(f"armeval: {note}") for note in self.notes]

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        self.say(*self.pytest_report_collectionfinish())

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, Any] | None:
        status = vars(report).get("armeval_status")
        if status == "error":
            return "error", "E", "ERROR"
        if status == "failed" and report.passed:
            return "unsolved", "u", ("UNSOLVED", {"yellow": True})
        return None

    def pytest_runtest_logfinish(self) -> None:
        self.announce_trials()
        controller, budget = self._controller, self._controller.plan.settings.budget
        run, work = controller.dispatcher, controller.work
        if not run or not work or run.ending.stopped or run.ending.broken:
            return
        forecast = run.charged + run.trials_left * run.cost_per_trial
        if forecast > budget and run.bought >= TRIALS_FOR_A_FORECAST and not self._warned:
            self._warned = True
            self.say(
                f"armeval: the budget will not last: at this rate the run costs "
                f"${forecast:.2f} and stops at ${budget:g}. It can then be resumed."
            )
        if time.monotonic() - self._spoke >= SECONDS_BETWEEN_LINES:
            self._spoke = time.monotonic()
            done = f"{len(run.results)} of {len(work.schedule.trials)} trials"
            self.say(f"armeval: {done}, ${controller.models.charged_usd:.2f} of ${budget:g}")

    def announce_trials(self) -> None:
        trials = self._controller.trials
        while trials and trials.finished:
            self._config.hook.pytest_armeval_trial_finished(trial=trials.finished.popleft())

    def say(self, *lines: str) -> None:
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            for line in lines:
                private.end_progress_row(terminal)
                terminal.write_line(plain(line))
