"""Which stored trials may still stand in for this run's, given what the run has seen."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from pytest_armeval.records import Run, Trial, TrialKey
from pytest_armeval.runner.earlier import Earlier

Group = tuple[str, str]


def group(key: TrialKey) -> Group:
    return key.cell, key.arm


class Trust:
    """Not thread-safe: the ledger calls it under its lock."""

    def __init__(self, earlier: Mapping[TrialKey, Earlier]) -> None:
        self._earlier = dict(earlier)
        self._models: defaultdict[str, set[str]] = defaultdict(set)
        self._judges: set[str] = set()

    def observe(self, trial: Trial) -> None:
        """Note the versions behind a trial that this run paid for, if only for its judge."""
        if trial.model_version and not trial.reused_from:
            self._models[trial.key.cell].add(trial.model_version)
        if trial.judge_version:
            self._judges.add(trial.judge_version)

    def outdated(self, trial: Trial) -> bool:
        """Whether the provider now reports another version of its model."""
        return _is_other(trial.model_version, self._models[trial.key.cell])

    def get(self, key: TrialKey) -> Earlier | None:
        found = self._earlier.get(key)
        if not found or self.outdated(found.trial):
            return None
        if _is_other(found.trial.judge_version, self._judges):
            return replace(found, whole=False)
        return found

    def assumed(self) -> dict[TrialKey, Trial]:
        """The stored trials that need no call at all."""
        found = ((key, self.get(key)) for key in self._earlier)
        return {key: each.reused_as(key) for key, each in found if each and each.whole}

    def drop(self, groups: Collection[Group]) -> None:
        self._earlier = {k: found for k, found in self._earlier.items() if group(k) not in groups}


def suspects(run: Run, unfinished: Collection[Group]) -> set[Group]:
    """The groups with reused trials that help to fail the gate: they may have been unlucky.

    Nothing is concluded from a group that still lacks trials, unless early stopping has.
    """
    from pytest_armeval.report.build import build_report

    reused = [trial for trial in run.trials if trial.reused_from and trial.score is not None]
    if not reused:
        return set()
    report, failing = build_report(run), set()
    for each in report.comparisons:
        sides = {(each.cell, each.arm), (each.cell, each.baseline)}
        decided = each.stopped_early or sides.isdisjoint(unfinished)
        if decided and each.tasks and not each.passes_gate:
            failing |= sides
    if run.plan.gate == "all-pass":
        failing |= {group(trial.key) for trial in reused if trial.status == "failed"}
    groups = {group(trial.key) for trial in reused}
    if run.plan.settings.min_score is not None and not (
        failing or unfinished or report.gate.passed
    ):
        return groups
    return groups & failing


def _is_other(version: str | None, seen: set[str]) -> bool:
    return bool(version and seen and version not in seen)
