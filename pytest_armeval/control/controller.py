"""The controller: the one object that a run's workers talk to."""

import threading
from dataclasses import dataclass

from pytest_armeval.agents.guidance import paragraphs
from pytest_armeval.arms.parse import Pinner
from pytest_armeval.control.dispatcher import Dispatcher
from pytest_armeval.control.meter import Meter, to_judge
from pytest_armeval.control.preparation import PreparedRun, prepare
from pytest_armeval.control.running import RunningTrials
from pytest_armeval.errors import UsageError
from pytest_armeval.models.models import Models
from pytest_armeval.models.usage import TrialUsage
from pytest_armeval.planning.schedule import ScheduleBuilder
from pytest_armeval.protocol import Admission, Assignment, Collected
from pytest_armeval.records import Call, Details, Reply, Spend, Trial, TrialKey
from pytest_armeval.store import Store


@dataclass(frozen=True, kw_only=True)
class PytestOptions:
    """How pytest was started. `stop_after` is --maxfail; a `dry` run only collects."""

    workers: int
    concurrency: int
    stop_after: int
    dry: bool


class Controller:
    """Owns a run's models and folder, and answers its workers as ControllerProtocol says.

    `work` is there after collection; `dispatcher` and `trials` too, if trials are to run.
    """

    def __init__(self, builder: ScheduleBuilder, pinner: Pinner, invocation: PytestOptions) -> None:
        self.builder, self.plan, self.invocation = builder, builder.plan, invocation
        self._pinner = pinner
        self.store = Store(builder.workspaces.root)
        self.folder = self.store.folder(self.plan.run)
        budget, spent = self.plan.settings.budget, self.folder.spend().charged_usd
        self.models = Models(invocation.concurrency, budget, spent, self._store_spend)
        self.work: PreparedRun | None = None
        self.usage_error: str | None = None
        self.dispatcher: Dispatcher | None = None
        self.trials: RunningTrials | None = None
        self._scheduling = threading.Lock()

    def schedule(self, collected: Collected) -> Assignment:
        with self._scheduling:
            if not self.work and not self.usage_error:
                try:
                    self._prepare(collected)
                except UsageError as error:
                    self.refuse(str(error))
        if self.usage_error or not self.work:
            raise UsageError(self.usage_error)
        return Assignment(self.work.schedule, self.work.queue)

    def refuse(self, message: str) -> None:
        self.usage_error = self.usage_error or message

    def begin(self, key: TrialKey, worker: str) -> Admission:
        assert self.trials
        return self.trials.begin(key, worker)

    def meter(self, key: TrialKey) -> Meter:
        assert self.trials
        return self.trials.meter(key)

    def finish(self, trial: Trial, details: Details | None) -> Trial:
        assert self.trials
        return self.trials.finish(trial, details)

    def check_judge(self, call: Call) -> Reply:
        assert self.work
        call = to_judge(call, self.work.schedule.judges)
        return self.models.complete(call, TrialUsage(), timeout=self.plan.settings.timeout)

    def docs_for(self, query: str) -> str:
        services = map(self._pinner.service, self.plan.docs)
        return paragraphs(*dict.fromkeys(service.passages(query) for service in services))

    def halt(self) -> None:
        """End all spending, and what is in flight."""
        if self.trials:
            self.trials.halt()
        self.models.close()
        self._pinner.close()

    def close(self) -> None:
        if self.dispatcher:
            self.dispatcher.stop("the run was stopped")
        self.halt()
        if self.trials:
            self.trials.close()
        self.folder.release()

    def _prepare(self, collected: Collected) -> None:
        builder, models, given = self.builder, self.models, self.invocation
        work = self.work = prepare(builder, models, self.folder, collected, given.dry)
        if work.begun:
            self.dispatcher = Dispatcher(builder, work, self.folder)
            self.trials = RunningTrials(self.dispatcher, models, self._pinner, given.stop_after)

    def _store_spend(self, spend: Spend) -> None:
        if self.dispatcher:
            try:
                self.folder.add_spend(spend)
            except OSError as error:
                self.dispatcher.stop_for_disk(error)
