"""A lock, and the store, around the scheduler's decisions."""

import threading
from dataclasses import replace

from pytest_armeval.analysis.early_stopping import EarlyStopping
from pytest_armeval.control.delivery import AblationDeliveryCheck, DeliveryCheck
from pytest_armeval.control.preparation import PreparedRun
from pytest_armeval.control.scheduler import NextStep, RunState, Skip, decide, mixed_blocks
from pytest_armeval.errors import NotRun
from pytest_armeval.planning.reuse import settled_blocks
from pytest_armeval.planning.schedule import ScheduleBuilder
from pytest_armeval.records import Details, Ending, Run, Trial, TrialKey
from pytest_armeval.store import RunFolder
from pytest_armeval.text import count


class Dispatcher:
    """Makes each trial wait until the scheduler admits it, and keeps the results so far.

    Any thread may call any method. `bought` counts the complete trials that the run paid for.
    """

    def __init__(self, builder: ScheduleBuilder, work: PreparedRun, folder: RunFolder) -> None:
        plan, schedule, stored = builder.plan, work.schedule, work.stored
        self.builder, self.work, self.folder = builder, work, folder
        self._plan, self._stored = plan, stored
        self.delivery = (
            AblationDeliveryCheck(builder, schedule, plan.ablation)
            if plan.ablation
            else DeliveryCheck(builder, schedule)
        )
        self._changed = threading.Condition()
        self._running: set[TrialKey] = set()
        self._refused: set[TrialKey] = set()
        self._queued = set(work.queue)
        self._early_stopping = EarlyStopping(plan, schedule) if plan.settings.early_stop else None
        self.results: dict[TrialKey, Trial] = {}
        self.ending = Ending()
        self.charged = folder.spend(history=()).charged_usd
        self.bought, self._bought_for = 0, 0.0
        self._unpaid = {key for keys in work.blocks.values() for key in keys}
        self._unpaid -= {key for key, each in stored.items() if each.complete}
        settled = settled_blocks(work.blocks, stored)
        with self._changed:
            for key, each in stored.items():
                if key.block in settled:
                    self._keep(each.trial)

    @property
    def cost_per_trial(self) -> float:
        return self._bought_for / self.bought if self.bought else 0.0

    @property
    def trials_left(self) -> int:
        """Those that are still to be paid for, early stopping aside."""
        return len(self._unpaid)

    def admit(self, key: TrialKey) -> NextStep:
        """Wait for the scheduler to say RUN, KEEP or JUDGE. Raises NotRun."""
        with self._changed:
            while (step := decide(key, self._state())) in (NextStep.WAIT, NextStep.OUT_OF_MONEY):
                if step is NextStep.WAIT:
                    self._changed.wait()
                else:
                    self.stop_for_budget()
            self._queued.discard(key)
            self._changed.notify_all()
            if isinstance(step, Skip):
                self._refused.add(key)
                raise NotRun(step.reason)
            self._refused.discard(key)
            if step is not NextStep.KEEP:
                self._running.add(key)
            elif key not in self.results:
                self._keep(self._stored[key].trial)
            return step

    def add(self, trial: Trial, details: Details | None) -> None:
        """A trial that was refused gets no record, so no gate can take it for a result."""
        with self._changed:
            if trial.key in self._refused:
                return
            # One that was stopped with nothing to show must not replace what is stored for it.
            if trial.status != "skipped" or trial.judged_by or trial.key not in self._stored:
                try:
                    self.folder.append(trial, details)
                except OSError as error:
                    self.stop_for_disk(error)
            self._running.discard(trial.key)
            self.charged += trial.charged_usd
            self._note(trial)

    def forget_queue(self) -> None:
        """Once a worker has left, its trials may start after any others, or never."""
        with self._changed:
            self._queued.clear()
            self._changed.notify_all()

    def stop(self, reason: str, *, broken: bool = False) -> None:
        """Start no more trials. The first reason stands."""
        with self._changed:
            if not (self.ending.stopped or self.ending.broken):
                self.ending = Ending(broken=reason) if broken else Ending(stopped=reason)
            self._changed.notify_all()

    def stop_for_budget(self) -> None:
        self.stop(f"the budget of ${self._plan.settings.budget:g} ran out")

    def stop_for_disk(self, error: OSError) -> None:
        self.stop(f"results could not be stored in {self.folder.path}: {error.strerror}")

    def close(self) -> Run:
        """The whole run, once no trial is running."""
        with self._changed:
            if mixed := mixed_blocks(self._state()):
                self.stop(f"a model's or judge's version changed in {count(len(mixed), 'block')}")
            return Run(
                plan=self._plan,
                schedule=self.work.schedule,
                trials=tuple(filter(None, map(self._latest, self.work.schedule.trials))),
                ending=replace(self.ending, undelivered=self.delivery.undelivered()),
                **vars(self.folder.spend(history=())),
            )

    def _state(self) -> RunState:
        return RunState(
            blocks=self.work.blocks,
            left_out=self._left_out,
            stored=self._stored,
            results=self.results,
            queued=self._queued,
            running=self._running,
            money_left=self._plan.settings.budget - self.charged,
            cost_per_trial=self.cost_per_trial,
            stopped=self.ending.stopped or (self.ending.broken and "the run was stopped"),
        )

    def _left_out(self, key: TrialKey) -> str | None:
        if key in self.work.needless:
            return self.work.needless[key]
        if self.delivery.given_up(key):
            return "the arm does not reach the model in this cell"
        if self._early_stopping and self._early_stopping.unneeded(key):
            return "stopped early"
        return None

    def _latest(self, key: TrialKey) -> Trial | None:
        stored = self._stored.get(key)
        return self.results.get(key) or (stored.trial if stored and stored.complete else None)

    def _keep(self, trial: Trial) -> None:
        self.delivery.add_stored(trial)
        self._note(trial)

    def _note(self, trial: Trial) -> None:
        self.results[trial.key] = trial
        self._queued.discard(trial.key)
        if trial.complete:
            self._unpaid.discard(trial.key)
        if trial.complete and not trial.reused_from:
            self.bought += 1
            self._bought_for += trial.charged_usd
        if self._early_stopping:
            self._early_stopping.add(trial)
        self._changed.notify_all()
