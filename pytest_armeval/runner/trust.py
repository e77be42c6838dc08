"""Which stored trials may still stand in for this run's, given what the run has seen."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from pytest_armeval.records import Trial, TrialKey
from pytest_armeval.report.suspects import Side, side_of
from pytest_armeval.runner.earlier import Earlier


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

    def drop(self, sides: Collection[Side]) -> None:
        self._earlier = {k: found for k, found in self._earlier.items() if side_of(k) not in sides}


def _is_other(version: str | None, seen: set[str]) -> bool:
    """A version that changed during the run, as between a stop and a resume, matches none."""
    return bool(version and seen - {version})
