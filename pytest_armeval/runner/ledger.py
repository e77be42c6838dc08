"""The run's results so far, and the decision whether each further trial is worth paying for."""

import threading
import time
from dataclasses import replace
from typing import TYPE_CHECKING

from pytest_armeval.errors import NotRun
from pytest_armeval.records import Details, Ending, Plan, Run, Schedule, Trial, TrialKey
from pytest_armeval.report.pairing import identical_keys, spoiled_keys
from pytest_armeval.report.phrases import count
from pytest_armeval.runner.earlier import Earlier
from pytest_armeval.runner.proof import Proof
from pytest_armeval.store import RunFolder, total

if TYPE_CHECKING:
    from pytest_armeval.report.looks import Looks

# How long a trial that could be reused waits for fresh ones that no worker has taken up.
_PATIENCE = 10.0


def needless_keys(plan: Plan, schedule: Schedule) -> dict[TrialKey, str]:
    """Trials that cannot change a verdict, each with the reason."""
    spoiled = dict.fromkeys(spoiled_keys(plan, schedule), "an arm spells out this task's answer")
    return spoiled | dict.fromkeys(identical_keys(plan, schedule), "identical arms")


class Ledger:
    """`done` are the results from before a resume. All methods may be called from any thread."""

    def __init__(
        self,
        plan: Plan,
        schedule: Schedule,
        folder: RunFolder,
        proof: Proof,
        done: dict[TrialKey, Trial],
        earlier: dict[TrialKey, Earlier],
    ) -> None:
        self._plan, self._schedule, self._folder, self._proof = plan, schedule, folder, proof
        self._earlier = earlier
        self._needless = needless_keys(plan, schedule)
        self.changed = threading.Condition()
        self.results = dict(done)
        self.ending = Ending()
        self.open: set[TrialKey] = set()
        self._history = folder.history()
        self.charged = sum(trial.charged_usd for trial in self._history)
        prices = [trial.charged_usd for trial in done.values() if not trial.reused_from]
        self.bought, self._sum_bought = len(prices), sum(prices)
        self._fresh = set(schedule.trials) - done.keys() - earlier.keys() - self._needless.keys()
        self._active = time.monotonic()
        self._distrusted: set[tuple[str, str]] | None = None
        self._looks = self._start_looks()
        for trial in done.values():
            proof.recall(trial)

    @property
    def cost_per_trial(self) -> float:
        return self._sum_bought / self.bought if self.bought else 0.0

    def still_to_buy(self) -> int:
        return len(self._fresh)

    def admit(self, key: TrialKey, held: Earlier | None = None) -> Trial | Earlier | None:
        """A stored result, stored answers, or None for a trial to run afresh. Raises NotRun."""
        with self.changed:
            if key in self._needless:
                raise NotRun(self._needless[key])
            self._refuse_if_stopped(key)
            found = held or self._trusted(key)
            if found and found.whole:
                trial = found.reused_as(key)
                self._proof.recall(trial)
                self.add(trial, found.details())
                return trial
            self._wait_for_money(key)
            self.open.add(key)
            self._active = time.monotonic()
            return found

    def add(self, trial: Trial, details: Details | None) -> None:
        with self.changed:
            try:
                self._folder.append(trial, details)
            except OSError as error:
                self.stop(f"results could not be stored in {self._folder.path}: {error.strerror}")
            self.results[trial.key] = trial
            self._history.append(trial)
            self.charged += trial.charged_usd
            if trial.key in self.open and trial.score is not None:
                self.bought += 1
                self._sum_bought += trial.charged_usd
            if self._looks:
                self._looks.add(trial)
            self.open.discard(trial.key)
            self._fresh.discard(trial.key)
            self._active = time.monotonic()
            self.changed.notify_all()

    def pass_over(self, trial: Trial) -> None:
        """Count a trial that was never started, but leave its stored answers in place."""
        with self.changed:
            self.results.setdefault(trial.key, trial)

    def stop_if_incomplete(self) -> None:
        """Whatever kept a needed trial from running, the rest must not pass for the whole."""
        missing = set(self._schedule.trials) - self.results.keys() - self._needless.keys()
        if missing:
            self.stop(f"{count(len(missing), 'trial')} did not run")

    def stop(self, reason: str, *, broken: bool = False) -> None:
        """Start no more trials. The first reason stands."""
        with self.changed:
            if not (self.ending.stopped or self.ending.broken):
                self.ending = Ending(broken=reason) if broken else Ending(stopped=reason)
            self.changed.notify_all()

    def stop_for_budget(self) -> None:
        self.stop(f"the budget of ${self._plan.settings.budget:g} ran out")

    def run(self, assumed: dict[TrialKey, Trial] | None = None) -> Run:
        with self.changed:
            results = (assumed or {}) | self.results
            return Run(
                plan=self._plan,
                schedule=self._schedule,
                trials=tuple(results[key] for key in self._schedule.trials if key in results),
                ending=replace(self.ending, undelivered=self._proof.undelivered()),
                paid_usd=total(trial.paid_usd for trial in self._history),
                charged_usd=self.charged,
            )

    def _refuse_if_stopped(self, key: TrialKey) -> None:
        if reason := self.ending.stopped or self.ending.broken:
            raise NotRun(reason if self.ending.stopped else "the run was stopped")
        if self._proof.given_up(key):
            raise NotRun("the arm does not reach the model in this cell")
        if self._looks and self._looks.unneeded(key):
            raise NotRun("stopped early")

    def _wait_for_money(self, key: TrialKey) -> None:
        """Start a trial only if the budget will probably see it and the open ones through."""
        budget = self._plan.settings.budget
        while self.charged + (len(self.open) + 1) * self.cost_per_trial > budget:
            if self.open:
                self.changed.wait()
            else:
                self.stop_for_budget()
            self._refuse_if_stopped(key)

    def _start_looks(self) -> "Looks | None":
        if not self._plan.settings.early_stop:
            return None
        from pytest_armeval.report.looks import Looks

        looks = Looks(self._plan, self._schedule)
        for trial in (self._assumed() | self.results).values():
            looks.add(trial)
        return looks

    def _assumed(self) -> dict[TrialKey, Trial]:
        return {key: found.reused_as(key) for key, found in self._earlier.items() if found.whole}

    def _trusted(self, key: TrialKey) -> Earlier | None:
        """Reusable trials come last, when the fresh ones show whether they can stand."""
        if key not in self._earlier:
            return None
        while self._distrusted is None:
            if self._fresh and (self.open or time.monotonic() - self._active < _PATIENCE):
                self.changed.wait(0.5)
                self._refuse_if_stopped(key)
            else:
                self._distrusted = self._distrust()
        return None if (key.cell, key.arm) in self._distrusted else self._earlier[key]

    def _distrust(self) -> set[tuple[str, str]]:
        """The cells and arms whose stored trials fail the gate, or come from another model."""
        from pytest_armeval.report.build import build_report

        assumed = self._assumed()
        report = build_report(self.run(assumed))
        distrusted = {
            (comparison.cell, arm)
            for comparison in report.comparisons
            if not comparison.passes_gate and comparison.tasks
            for arm in (comparison.arm, comparison.baseline)
        }
        floor = self._plan.settings.min_score is not None
        if not (distrusted or report.gate.passed) and (floor or self._plan.gate == "all-pass"):
            distrusted = {(key.cell, key.arm) for key in assumed}
        now = {(t.key.cell, t.model_version) for t in self.results.values() if t.model_version}
        judges = {t.judge_version for t in self.results.values() if t.judge_version}
        heard_from = {cell for cell, _ in now}
        for key, found in list(self._earlier.items()):
            model, judge = found.trial.model_version, found.trial.judge_version
            if model and key.cell in heard_from and (key.cell, model) not in now:
                distrusted.add((key.cell, key.arm))
            elif judge and judges and judge not in judges:
                self._earlier[key] = replace(found, whole=False)
        if self._looks and distrusted:
            kept = self._earlier.items()
            self._earlier = {k: found for k, found in kept if (k.cell, k.arm) not in distrusted}
            self._looks = self._start_looks()
        return distrusted
