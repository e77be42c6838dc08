"""Runs a trial around its pytest item, and turns what happens into a status."""

import traceback
from collections.abc import Generator
from contextlib import ExitStack, suppress
from functools import partial

import pytest

from pytest_armeval.errors import ArmevalError, NotRun
from pytest_armeval.pytest_side import private
from pytest_armeval.pytest_side.collection import TaskCollector
from pytest_armeval.pytest_side.fixtures import TRIAL
from pytest_armeval.pytest_side.items import ITEM_INFO, ItemInfo
from pytest_armeval.pytest_side.signals import deadline
from pytest_armeval.records import Status, Trial
from pytest_armeval.text import one_line, plain
from pytest_armeval.trial.prefetch import QuestionPrefetcher
from pytest_armeval.trial.trial import ActiveTrial, status_of

_RESULT = pytest.StashKey[Trial]()


class TrialRunner:
    """The plugin that runs each trial, in a serial run and in each worker.

    Reports of trials get the attribute `armeval_status`.
    `concurrency` is 0 in a worker, which does not know its next items and so cannot run ahead.
    """

    def __init__(self, collection: TaskCollector, concurrency: int) -> None:
        self._collection, self._concurrency = collection, concurrency
        self._prefetcher = QuestionPrefetcher({}, {})
        self._in_body = False
        self._open: set[ActiveTrial] = set()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        trials = [item for item in session.items if ITEM_INFO in item.stash]
        if session.config.pluginmanager.has_plugin("timeout"):
            # A trial has a clock of its own, which stops while it waits for the model's queue.
            for item in trials:
                if not item.get_closest_marker("timeout"):
                    item.add_marker(pytest.mark.timeout(0))
        jobs = {
            entry.key: partial(self._perform, entry)
            for item in trials
            if (entry := item.stash[ITEM_INFO]).key and entry.task.kind == "question"
            if not _may_be_skipped(item)
        }
        if jobs and self._concurrency:
            # A few more threads than slots, so that a call is waiting whenever a slot frees.
            most, cells = self._concurrency, self._collection.context.plan.cells
            threads = {cell.name: min(cell.concurrency or most, most) * 5 // 4 for cell in cells}
            self._prefetcher = QuestionPrefetcher(jobs, threads)

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        entry = item.stash.get(ITEM_INFO, None)
        if not entry or not entry.key:
            return
        # Another plugin reruns it. Only an error gets a second try: a failure is a measurement.
        if _RESULT in item.stash and item.stash[_RESULT].status != "error":
            pytest.fail(item.stash[_RESULT].error or "", pytrace=False)
        if _RESULT in item.stash:
            del item.stash[_RESULT]
        if entry.body:
            return
        trial = item.stash[TRIAL] = self._start(entry)
        with suppress(NotRun):
            trial.begin()
        if trial.result or trial.client.fault:
            pytest.skip(trial.status[1] or "")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        entry = item.stash.get(ITEM_INFO, None)
        with ExitStack() as during:
            if entry and entry.key and entry.body:
                item.stash[_RESULT] = self._prefetcher.take(entry.key) or self._perform(entry)
            elif entry and entry.check and (finding := entry.check(self._collection.context)):
                item.user_properties.append(("armeval_check", finding))
            elif trial := item.stash.get(TRIAL, None):
                trial.client.meter.start_clock()
                during.enter_context(deadline(trial))
            self._in_body = True
            try:
                yield
            finally:
                self._in_body = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        entry = item.stash.get(ITEM_INFO, None)
        if not entry or not entry.key:
            return report
        expected = hasattr(report, "wasxfail") and report.skipped
        all_pass = self._collection.context.plan.gate == "all-pass"
        if self._in_body:
            # A subtest's report. Its failure is the trial's, but is counted with the test's own.
            if report.failed:
                _note_outcome(item.stash[TRIAL], report, call)
                report.outcome, report.longrepr = "passed", None
            return report
        if _RESULT not in item.stash and TRIAL not in item.stash and not report.passed:
            item.stash[TRIAL] = self._start(entry)
        if trial := item.stash.get(TRIAL, None):
            if expected and (all_pass or call.when == "setup"):
                trial.set_status("skipped", "it is expected to fail")
            else:
                _note_outcome(trial, report, call)
            if call.when == "teardown" or trial.result:
                item.stash[_RESULT] = trial.finish()
                self._open.discard(trial)
                del item.stash[TRIAL]
        result = item.stash.get(_RESULT, None)
        if result and call.when == "teardown":
            report.user_properties += [*vars(result.key).items(), ("status", result.status)]
            report.user_properties += [] if result.score is None else [("score", result.score)]
        if call.when == "call" or not report.passed:
            status = (result.status, result.error) if result else trial and trial.status
            assert status
            self._present(item, report, *status)
            _keep_as_text(report)
        return report

    def pytest_sessionfinish(self) -> None:
        self.close()

    def close(self) -> None:
        """After an interrupt, trials are still open. What they paid for is kept."""
        self._prefetcher.close()
        while self._open:
            trial = self._open.pop()
            trial.set_status("skipped", "the run was stopped")
            with suppress(NotRun):
                trial.finish()

    def _start(self, entry: ItemInfo) -> ActiveTrial:
        assert entry.key
        trial = ActiveTrial(self._collection.context, entry.key, entry.protect)
        self._open.add(trial)
        return trial

    def _perform(self, entry: ItemInfo) -> Trial:
        assert entry.body
        trial = self._start(entry)
        result = trial.perform(entry.body)
        self._open.discard(trial)
        return result

    def _present(
        self, item: pytest.Item, report: pytest.TestReport, status: Status, reason: str | None
    ) -> None:
        plan, reason = self._collection.context.plan, one_line(reason or "")
        reused = _RESULT in item.stash and item.stash[_RESULT].reused_from
        vars(report)["armeval_status"] = status
        if hasattr(report, "wasxfail") and status != "error":
            return
        vars(report).pop("wasxfail", None)
        if status == "skipped" or (reused and report.when == "setup"):
            if reused or not report.skipped:
                why = f"reused, {status}" if reused else reason
                report.longrepr = (str(item.path), (item.location[1] or 0) + 1, why)
            report.outcome = "skipped"
        elif status == "error" or (status == "failed" and plan.gate == "all-pass"):
            trial = item.stash.get(TRIAL, None)
            if not report.failed or (trial and trial.client.fault):
                report.longrepr = reason
            report.outcome = "failed"
        elif status == "failed":
            shown = report.longreprtext if report.failed else reason
            if plan.settings.tracebacks:
                vars(report)["armeval_traceback"] = shown
            report.outcome, report.longrepr = "passed", None


def _note_outcome(
    trial: ActiveTrial, report: pytest.TestReport, call: pytest.CallInfo[None]
) -> None:
    error = call.excinfo.value if call.excinfo else None
    if error is None:
        # Another plugin may fail a test without raising; a strict xfail fails one that passed.
        if report.failed and not report.longreprtext.startswith("[XPASS"):
            trial.set_status("failed", report.longreprtext)
    elif isinstance(error, ArmevalError):
        trial.set_status(status_of(error), str(error))
    elif report.skipped and not hasattr(report, "wasxfail"):
        trial.set_status("skipped", str(error))
    else:
        reason = f"{type(error).__name__}: {error}".strip().partition("\n")[0]
        in_test = call.when == "call" and trial.task.kind == "test"
        broke = not in_test or "from pytest-timeout" in reason
        trial.set_status("error" if broke else "failed", reason)
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if "site-packages" not in frame.filename]
        trial.output = "".join(
            [*traceback.format_list(own), *traceback.format_exception_only(error)]
        )


def _keep_as_text(report: pytest.TestReport) -> None:
    """A model's words, in an assertion or a print, must not reach a terminal or CI as commands."""
    report.sections = [(title, plain(text)) for title, text in report.sections]
    if isinstance(report.longrepr, tuple):
        report.longrepr = (*report.longrepr[:2], one_line(report.longrepr[2]))
    elif report.failed and (text := report.longreprtext) != plain(text):
        report.longrepr = plain(text)


def _may_be_skipped(item: pytest.Item) -> bool:
    """A trial that runs ahead is paid for before pytest asks the marks and the conftest files."""
    if private.conftest_sets_up(item):
        return True
    return any(mark.name in ("skip", "skipif", "xfail") for mark in item.iter_markers())
