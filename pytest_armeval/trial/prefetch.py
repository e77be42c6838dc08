"""Questions need no fixture, so threads run them ahead of their pytest items."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from pytest_armeval.records import Trial, TrialKey


class QuestionPrefetcher:
    """Runs whole trials of questions in threads, and holds each result for its item.

    Each cell has threads of its own, so that a throttled one holds up no other.
    """

    def __init__(self, jobs: Mapping[TrialKey, Callable[[], Trial]], threads: Mapping[str, int]):
        self._jobs = jobs
        self._pools = {cell: ThreadPoolExecutor(number) for cell, number in threads.items()}
        self._results: dict[TrialKey, Future[Trial]] = {}

    def take(self, key: TrialKey) -> Trial | None:
        """Wait for a trial, once. The first call starts them all."""
        if key in self._jobs:
            jobs, self._jobs = self._jobs, {}
            self._results = {each: self._pools[each.cell].submit(jobs[each]) for each in jobs}
        return self._results.pop(key).result() if key in self._results else None

    def close(self) -> None:
        """Call it once the models are closed, which ends the trials in flight."""
        for wait in (False, True):
            for pool in self._pools.values():
                pool.shutdown(wait, cancel_futures=True)
