"""The controller's side of the trials under way: each gets a meter, and ends in a record."""

import time
from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING

from pytest_armeval.arms.parse import Pinner
from pytest_armeval.control.dispatcher import Dispatcher
from pytest_armeval.control.meter import Meter
from pytest_armeval.control.scheduler import NextStep
from pytest_armeval.errors import NotRun
from pytest_armeval.models.models import Models
from pytest_armeval.protocol import Admission
from pytest_armeval.records import Details, Trial, TrialKey, map_text
from pytest_armeval.workspace.factory import Lazy

if TYPE_CHECKING:
    from pytest_armeval.models.gateway import Gateway

# The fields of a trial that judging its answers again leaves as they were.
_OF_THE_AGENT = (
    *("usage", "seconds", "delivered", "cut_guidance", "cut_off", "translated", "model_version"),
    *("restored", "needed_network", "finished", "reused_from"),
)


class RunningTrials:
    """Holds the meter of each trial from its admission to its end, even if its worker dies.

    `finished` holds the trials that the hook pytest_armeval_trial_finished has yet to hear of.
    """

    def __init__(
        self, dispatcher: Dispatcher, models: Models, pinner: Pinner, stop_after: int
    ) -> None:
        self._builder, self._work = dispatcher.builder, dispatcher.work
        self._dispatcher, self._models, self._pinner = dispatcher, models, pinner
        self._plan, self._tasks = self._builder.plan, {t.id: t for t in self._work.schedule.tasks}
        self._gateway = Lazy(self._open_gateway)
        self._meters: dict[TrialKey, Meter] = {}
        self._workers: dict[TrialKey, str] = {}
        self._gone: set[str] = set()
        self._replayed: set[TrialKey] = set()
        self._crashed: set[TrialKey] = set()
        self._failures, self._stop_after = 0, stop_after
        self.finished: deque[Trial] = deque()

    def begin(self, key: TrialKey, worker: str) -> Admission:
        self._notice_stop()
        if key in self._crashed:
            # xdist may hand it out again, but it could kill each new worker too, at a price.
            return Admission(self._dispatcher.results[key])
        step = self._dispatcher.admit(key)
        if step is NextStep.KEEP:
            self.finished.append(self._work.stored[key].trial)
            return Admission(self._work.stored[key].trial)
        self._workers[key] = worker
        self._meters[key] = self._new_meter(key)
        if worker in self._gone:
            # It died while it waited here, and others would wait for this trial for ever.
            self.worker_left(worker)
        if step is NextStep.RUN:
            return Admission()
        self._replayed.add(key)
        return Admission(self._work.stored[key].trial, self._dispatcher.folder.details(key))

    def meter(self, key: TrialKey) -> Meter:
        if key not in self._meters:
            raise NotRun("the run was stopped")
        return self._meters[key]

    def finish(self, trial: Trial, details: Details | None) -> Trial:
        key, scrub = trial.key, self._models.scrub
        if meter := self._meters.pop(key, None):
            trial = self._measured(meter.close(trial), meter)
        elif key in self._dispatcher.results:
            return trial
        trial = replace(
            trial,
            error=trial.error and scrub(trial.error),
            needed_network=tuple(map(scrub, trial.needed_network)),
            fingerprint=self._work.fingerprints[key],
            finished=trial.finished or time.time(),
        )
        self._notice_stop()
        self._count_failure(trial)
        self._dispatcher.add(trial, details and map_text(details, scrub))
        self.finished.append(trial)
        return trial

    def worker_left(self, worker: str) -> bool:
        """End the trial of a worker that died or stopped early. Says whether it had one."""
        self._gone.add(worker)
        keys = [key for key in list(self._meters) if self._workers[key] == worker]
        self._crashed.update(keys)
        for key in keys:
            self.finish(Trial(key=key, status="error", error="its worker died"), None)
        self._dispatcher.forget_queue()
        return bool(keys)

    def halt(self) -> None:
        """Make each running trial end at its next look at the clock."""
        for meter in list(self._meters.values()):
            meter.halted = True

    def abandon(self) -> None:
        for key in list(self._meters):
            self.finish(Trial(key=key, status="skipped", error="the run was stopped"), None)

    def close(self) -> None:
        for gateway in self._gateway.made:
            gateway.close()

    def _new_meter(self, key: TrialKey) -> Meter:
        task, cell = self._tasks[key.task], self._plan.cell(key.cell)
        return Meter(
            arm=self._plan.arm(key.arm),
            cell=cell,
            judges=self._work.schedule.judges,
            timeout=task.timeout or self._plan.settings.timeout,
            max_turns=self._plan.settings.max_iterations,
            subscription=self._builder.registry.harness(cell, task).takes_subscription,
            watch=self._dispatcher.delivery.watch(key),
            rank=self._work.ranks[key.block],
            models=self._models,
            pinner=self._pinner,
            open_gateway=self._gateway,
        )

    def _measured(self, trial: Trial, meter: Meter) -> Trial:
        delivery = self._dispatcher.delivery
        replayed = trial.key in self._replayed and not meter.usage.usage.calls
        if not replayed:
            delivered, cut = delivery.add(trial.key, meter.watch, complete=trial.complete)
            delivered = meter.passages_arrived() if delivered is None else delivered
            return replace(trial, delivered=delivered, cut_guidance=cut)
        # Only the judge worked, so what was measured of the agent before still stands.
        stored = self._work.stored[trial.key].trial
        delivery.add_stored(stored)
        own = {name: stored.metrics[name] for name in meter.metrics() if name in stored.metrics}
        measured = {name: vars(stored)[name] for name in _OF_THE_AGENT}
        return replace(trial, metrics=trial.metrics | own, **measured)

    def _count_failure(self, trial: Trial) -> None:
        """-x: trials that run ahead of their items, or on other workers, must stop as well."""
        failed = trial.status == "failed" and self._plan.gate == "all-pass"
        self._failures += failed or trial.status == "error"
        if 0 < self._stop_after <= self._failures:
            self._dispatcher.stop(f"stopped after {self._failures} failure(s)", broken=True)
            self._models.stop("the run was stopped")

    def _notice_stop(self) -> None:
        if self._models.broken:
            self._dispatcher.stop(self._models.broken, broken=True)
        elif self._models.exhausted:
            self._dispatcher.stop_for_budget()

    def _open_gateway(self) -> "Gateway":
        from pytest_armeval.models.gateway import Gateway

        return Gateway(self._models, self._builder.workspaces.scratch)
