"""What one trial has used."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pytest_armeval.records import ToolCall, Usage

LONG_SILENCE = 60.0


class TrialUsage:
    """One trial's tokens, cost and clock, which starts when this is made. Thread-safe.

    `on_request` gets the body of each agent request that was accepted. `usage` counts the replies
    that the agent got, and `charged_usd` also the attempts that broke. `cut_off` counts the agent's
    replies that a token limit or a filter ended. `translated` and `tool_calls` are the gateway's.
    """

    def __init__(self, on_request: Callable[[object], None] | None = None, rank: int = 0) -> None:
        self.on_request = on_request
        self.rank = rank
        # The gateway calls it before each request. It may raise LimitReached.
        self.before_call: Callable[[], None] | None = None
        self.usage = Usage()
        self.judge_usage = Usage()
        self.charged_usd = 0.0
        self.model_version: str | None = None
        self.judge_version: str | None = None
        self.cut_off = 0
        self.translated = False
        self.tool_calls: list[ToolCall] = []
        self._lock = threading.Lock()
        self._opened = self._settled = time.monotonic()
        self._waited = self._slowest = 0.0
        self._waiters = 0

    @property
    def waited(self) -> float:
        """Seconds queued, backing off, on refused attempts or with the judge, until now."""
        with self._lock:
            return self._waited + (time.monotonic() - self._settled if self._waiters else 0.0)

    @property
    def worked(self) -> float:
        """The seconds that count against the trial."""
        return time.monotonic() - self._opened - self.waited

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Stop the trial's clock. Waits that overlap count once."""
        self._settle(+1)
        try:
            yield
        finally:
            self._settle(-1)

    def excuse(self, since: float) -> None:
        """Give back the time from `since`, a monotonic reading, unless it was a wait already."""
        with self._lock:
            if not self._waiters:
                now = time.monotonic()
                self._waited += now - max(since, self._settled)
                self._settled = now

    def answered(self, seconds: float) -> None:
        self._slowest = max(self._slowest, seconds)

    def hung(self, silence: float) -> str | None:
        """What to say, if a call that the deadline cut after so long is the provider's fault.

        It is if it was long, by the clock or as a share of the trial, and unlike the calls before.
        """
        if silence >= min(LONG_SILENCE, self.worked / 2) and silence > 2 * self._slowest:
            return f"gave no answer in {silence:.0f} s; if it is only slow, raise timeout"
        return None

    def add(self, usage: Usage, version: str | None, *, judging: bool) -> None:
        with self._lock:
            if judging:
                self.judge_usage += usage
                # A panel's models answer in any order.
                known = {*(self.judge_version or "").split(","), version or ""} - {""}
                self.judge_version = ",".join(sorted(known)) or None
            else:
                self.usage += usage
                self.model_version = version or self.model_version

    def _settle(self, change: int) -> None:
        with self._lock:
            now = time.monotonic()
            if self._waiters:
                self._waited += now - self._settled
            self._settled = now
            self._waiters += change
