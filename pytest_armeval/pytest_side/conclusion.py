"""The end of a run: its reports, its summary and its exit code."""

import math
import os
import shlex
import sys
from collections import defaultdict
from collections.abc import Generator
from pathlib import Path

import pytest

from pytest_armeval.control.controller import Controller
from pytest_armeval.errors import UsageError
from pytest_armeval.pytest_side.outcomes import TrialRunner
from pytest_armeval.pytest_side.progress import Progress
from pytest_armeval.records import Run
from pytest_armeval.report.ablation import propose
from pytest_armeval.report.formats import wanted_copies, write_reports
from pytest_armeval.report.model import Report
from pytest_armeval.report.terminal import summary_lines
from pytest_armeval.text import one_line, plain

GATE, RULES = "armeval::gate", "armeval::rules::"
# How to start the next run. Whoever used `armeval run`, which sets -P, may have no `pytest`.
_PROGRAM = ("armeval", "run") if sys.flags.safe_path else ("pytest",)
_ONLY_LAST_FAILED = (
    "--lf and --sw choose trials by their last result, so no comparison can pass on them; "
    "--armeval-resume finishes a run that had errors"
)


class SessionEnd:
    """The plugin that stops the trials when pytest ends, reports them, and sets the exit code."""

    def __init__(self, config: pytest.Config, controller: Controller, outcomes: TrialRunner | None):
        self._config, self._controller, self._outcomes = config, controller, outcomes
        self._progress = Progress(config, controller)
        config.pluginmanager.register(self._progress, "armeval-progress")
        self._own_failures = 0
        self._interrupted = False
        choosing = config.getoption("lf", False) or config.getoption("stepwise", False)
        failed = config.cache.get("cache/lastfailed", {}) if choosing else {}
        self._only_last_failed = any(not name.startswith((GATE, RULES)) for name in failed)
        self._gate_logged = False
        self._tracebacks: dict[str, str] = {}
        self._lines: list[str] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        if report.nodeid.startswith(RULES):
            return "", "", ""
        if report.nodeid == GATE:
            # With a word, pytest would give it a line of progress while it is logged.
            word = "FAILED" if report.failed and self._gate_logged else ""
            return ("failed" if report.failed else ""), "", word
        return None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        extra = vars(report)
        self._own_failures += report.failed and "armeval_status" in extra
        if "armeval_traceback" in extra:
            self._tracebacks[report.nodeid] = extra["armeval_traceback"]
        if report.when == "teardown":
            found = [str(v) for name, v in report.user_properties if name == "armeval_check"]
            self._lines += [f"{report.nodeid}: {finding}" for finding in found]

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest and xdist also stop a session with subclasses of it, as under -x.
        by_user = excinfo.type in (KeyboardInterrupt, pytest.exit.Exception)
        self._interrupted = by_user or "keyboard-interrupt" in str(excinfo.value)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> Generator[None]:
        """Innermost: before the JUnit file is written, and before the terminal's summary."""
        if session.exitstatus not in (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERNAL_ERROR):
            self._conclude(session)
        else:
            self._stop_trials()
        ours = session.exitstatus
        yield
        # syrupy, for one, mixes in the status that pytest had before the gate.
        if session.exitstatus == ours | exitstatus:
            session.exitstatus = ours

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for name, text in self._tracebacks.items():
            terminalreporter.write_sep("_", plain(name))
            terminalreporter.write_line(plain(text))
        if self._lines:
            terminalreporter.write_sep("=", "armeval")
            self._progress.say(*self._lines)

    def _conclude(self, session: pytest.Session) -> None:
        controller = self._controller
        settings, work = controller.plan.settings, controller.work
        others_failed = session.testsfailed > self._own_failures
        if dispatcher := controller.dispatcher:
            if self._interrupted:
                dispatcher.stop("it was interrupted")
            elif session.shouldfail or session.exitstatus == pytest.ExitCode.INTERRUPTED:
                dispatcher.stop("pytest stopped early, after a failure", broken=True)
            elif self._only_last_failed and controller.plan.gate not in ("none", "all-pass"):
                dispatcher.stop(_ONLY_LAST_FAILED, broken=True)
            self._stop_trials()
            report, stored = self._report(dispatcher.close())
            code = report.exit_code or int(others_failed or not stored)
            session.exitstatus = pytest.ExitCode(code)
            self._log_gate(report)
        elif work and work.schedule.trials and settings.plan:
            from pytest_armeval.pytest_side.preview import preview_lines

            self._lines += preview_lines(controller, work)
            session.exitstatus = pytest.ExitCode(int(others_failed))
        elif work and not (work.schedule.trials or settings.check or others_failed):
            self._lines.append("No trial was collected: no test uses a fixture of armeval's, and")
            self._lines.append("no question file or task folder is among the selected paths.")
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED

    def _stop_trials(self) -> None:
        self._controller.halt()
        if self._outcomes:
            self._outcomes.close()
        if self._controller.trials:
            self._controller.trials.abandon()
        self._progress.announce_trials()

    def _report(self, run: Run) -> tuple[Report, bool]:
        """The report, and whether it could be written."""
        from pytest_armeval.report.build import build_report

        report, folder = build_report(run), self._controller.folder
        in_header = self._config.get_verbosity() >= 0
        self._lines += summary_lines(report, (*self._progress.notes, *run.plan.notes * in_header))
        if report.gate.name != "all-pass":
            self._show_crashes(run)
        stored = True
        try:
            folder.end(run.ending)
            write_reports(report, folder.path, folder.details, wanted_copies(run.plan.settings))
            self._lines.append(f"Report: {_shown_path(folder.path / 'report.html')}")
            self._lines += propose(run, report, folder.path, _PROGRAM)
        except (OSError, UsageError) as error:
            self._lines.append(f"The reports could not be written: {error}")
            stored = False
        has_errors = any(trial.status == "error" for trial in run.trials)
        if run.ending.broken or report.exit_code == 2 or has_errors:
            self._lines.append(f"To finish it: {self._resume_command(report)}")
        self._config.hook.pytest_armeval_report(report=report)
        return report, stored

    def _show_crashes(self, run: Run) -> None:
        """A task that raises the same exception in every trial is more likely broken than hard."""
        by_task = defaultdict(list)
        for trial in run.trials:
            if trial.status != "skipped":
                by_task[trial.key.task].append(trial)
        for task, trials in by_task.items():
            kinds = {(trial.error or "").partition(":")[0] for trial in trials}
            kind = kinds.pop()
            crashed = kind.isidentifier() and kind not in ("AssertionError", "Failed", "XFailed")
            if crashed and not kinds and trials[0].status == "failed":
                output = self._controller.folder.details(trials[0].key).output
                self._tracebacks[f"{task} raised {kind} in every trial"] = output

    def _resume_command(self, report: Report) -> str:
        plan, option = self._controller.plan, self._config.option
        words = [*_PROGRAM, *option.file_or_dir, f"--armeval-resume={plan.run}"]
        if plan.settings.subject:
            words.append(f"--armeval-subject={_shown_path(plan.settings.subject)}")
        if "budget" in (report.stopped or ""):
            words.append(f"--armeval-budget={self._budget_needed():g}")
        if workers := vars(option).get("numprocesses"):
            words.append(f"-n{workers}")
        return shlex.join(words)

    def _budget_needed(self) -> float:
        """A budget that should see the run through, with a quarter to spare."""
        dispatcher, spent = self._controller.dispatcher, self._controller.models.charged_usd
        assert dispatcher
        need = spent + dispatcher.trials_left * (dispatcher.cost_per_trial or spent) * 1.25
        return math.ceil(100 * max(need, 1.25 * self._controller.plan.settings.budget, 0.01)) / 100

    def _log_gate(self, report: Report) -> None:
        """The gate as a test, so that a JUnit dashboard and pytest's last line agree with it."""
        junit = self._config.getoption("xmlpath", None)
        for rule in report.rules if junit else ():
            self._log_case(RULES + one_line(rule.id), rule.failure)
        # Under all-pass, the trials that failed say it all.
        if junit or report.gate.name != "all-pass":
            self._log_case(GATE, plain(report.gate.message) if report.exit_code else None)
            self._gate_logged = True

    def _log_case(self, nodeid: str, failure: str | None) -> None:
        place = ("armeval", None, nodeid.partition("::")[2])
        call = pytest.TestReport(
            nodeid, place, {}, "failed" if failure else "passed", failure, "call"
        )
        for report in (call, pytest.TestReport(nodeid, place, {}, "passed", None, "teardown")):
            self._config.hook.pytest_runtest_logreport(report=report)


def _shown_path(path: str | Path) -> str:
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("../..") else relative
