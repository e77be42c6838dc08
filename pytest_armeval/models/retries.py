"""The one retry layer: how often a call is tried, its deadline, and what ends the run."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from itertools import count
from typing import NoReturn, TypeVar

from pytest_armeval.errors import LimitReached, NotRun, TrialError
from pytest_armeval.models.budget import Reservation
from pytest_armeval.models.call_queue import CallGroup, CallQueue
from pytest_armeval.models.failures import CUT, ErrorKind, HandedBack, ProviderError
from pytest_armeval.records import Endpoint

T = TypeVar("T")

ATTEMPTS = 10
# A rate limit under which other calls get through is only a queue.
THROTTLED_ATTEMPTS = 40
# A server that has never answered is more likely absent than restarting.
FIRST_CONNECTIONS = 3
FIRST_PAUSE = 0.25
LONGEST_PAUSE = 20.0
# No new attempt starts this many seconds after a call's first.
RETRY_SECONDS = 600.0
# So many calls in a row without an answer, or two rounds of them if that is more, end the run.
LOSSES = 20


class Retries:
    """Tries each call until it is answered. On the loop, but for `stopped` and `broken`."""

    def __init__(self, queue: CallQueue, scrub: Callable[[str], str]) -> None:
        self.stopped: str | None = None
        self.broken: str | None = None
        self._queue, self._scrub = queue, scrub
        self._pausing: set[asyncio.Timeout] = set()
        self._sending: set[asyncio.Timeout] = set()
        # Not the module's generator, which a user's test may have seeded.
        self._random = random.Random()

    async def call(
        self, call: Reservation, send: Callable[[], Awaitable[T]], timeout: float | None = None
    ) -> T:
        """Call `send` within the limits, and again while it raises a ProviderError that may pass.

        A call that backs off keeps its place in its group, which eases the load on that provider,
        and gives up its place in the run, which the other groups need.
        """
        group, queued = self._queue.group(call.endpoint), time.monotonic()
        for tries in count(1):
            self.check_running()
            with call.usage.waiting():
                await self._queue.enter(group, call, queued)
            if tries == 1:
                answers, began = group.answers, time.monotonic()
            try:
                return await self._attempt(call, send, timeout)
            except ProviderError as error:
                alive, pause = group.answers > answers, self._pause(error, tries)
                too_long = time.monotonic() - began + pause > RETRY_SECONDS
                # Else the guesses for its cut replies would hide the cause behind a spent budget.
                too_dear = error.status == CUT and not group.answers and self._queue.budget.is_spent
                if too_long or too_dear or tries >= _attempts(error, group, alive):
                    self._give_up(call.endpoint, group, error, alive)
                with call.usage.waiting():
                    async with self._stoppable(self._pausing):
                        await asyncio.sleep(pause)
            finally:
                self._queue.leave_group(group)
        raise AssertionError("unreachable")

    def wake(self) -> None:
        """End the calls that wait, once `stopped` is set."""
        self._queue.refuse_all(str(self.stopped))
        _expire(self._pausing)

    async def cancel(self) -> None:
        """End those in flight too, and wait until each is charged."""
        self.wake()
        while self._queue.is_busy:
            _expire(self._sending)
            await asyncio.sleep(0.001)

    async def _attempt(
        self, call: Reservation, send: Callable[[], Awaitable[T]], timeout: float | None
    ) -> T:
        group, usage, sent = self._queue.group(call.endpoint), call.usage, time.monotonic()
        try:
            async with self._stoppable(self._sending), asyncio.timeout(timeout):
                result = await send()
        except (ProviderError, HandedBack):
            usage.excuse(sent)
            raise
        except TimeoutError:
            if not (hung := usage.hung(time.monotonic() - sent)):
                raise LimitReached("the trial ran out of time; raise timeout") from None
            self._lose(group, f"{call.endpoint.model} {hung}")
        finally:
            self._queue.leave_run(call)
        usage.answered(time.monotonic() - sent)
        group.answers += 1
        group.lost = 0
        return result

    def check_running(self) -> None:
        if self.stopped:
            raise NotRun(self.stopped)

    @asynccontextmanager
    async def _stoppable(self, scopes: set[asyncio.Timeout]) -> AsyncIterator[None]:
        self.check_running()
        try:
            async with asyncio.timeout(None) as scope:
                scopes.add(scope)
                try:
                    yield
                finally:
                    scopes.remove(scope)
        except TimeoutError:
            if scope.expired():
                raise NotRun(self.stopped) from None
            raise

    def _pause(self, error: ProviderError, tries: int) -> float:
        if error.retry_after is not None:
            return error.retry_after * self._random.uniform(1, 1.25)
        pause = min(FIRST_PAUSE * 2.0 ** (tries - 1), LONGEST_PAUSE)
        return pause * self._random.uniform(0.75, 1.25)

    def _give_up(
        self, endpoint: Endpoint, group: CallGroup, error: ProviderError, alive: bool
    ) -> NoReturn:
        cause = error.cause
        # Scrubbed before it is cut, as half a key would not be found.
        said = self._scrub(error.summary)[:300].rstrip(".")
        message = f"{endpoint.model} {said}; {error.advice or cause.value}"
        if cause in (ErrorKind.CONTEXT, ErrorKind.FILTER):
            raise LimitReached(message) from None
        # From a model that has answered before, a 400 or a 403 may be about this request alone.
        doubtful = error.status not in (401, 404)
        if cause in (ErrorKind.KEY, ErrorKind.MODEL, ErrorKind.SETTING) and not (
            doubtful and group.answers
        ):
            self._break_run(message)
        absent = (cause is ErrorKind.UNREACHABLE and not alive) or (
            error.status == CUT and not group.answers
        )
        if cause is ErrorKind.QUOTA or absent:
            self._break_run(message)
        self._lose(group, message)

    def _lose(self, group: CallGroup, message: str) -> NoReturn:
        group.lost += 1
        if group.lost >= max(LOSSES, 2 * group.limit):
            self._break_run(f"{group.lost} calls in a row failed; {message}")
        raise TrialError(message) from None

    def _break_run(self, message: str) -> NoReturn:
        """Only the first call to find the fault is an error."""
        if self.broken:
            raise NotRun(self.broken) from None
        self.broken = message
        self.stopped = self.stopped or message
        self.wake()
        raise TrialError(message) from None


def _expire(scopes: set[asyncio.Timeout]) -> None:
    for scope in scopes:
        if not scope.expired():
            scope.reschedule(0)


def _attempts(error: ProviderError, group: CallGroup, alive: bool) -> int:
    """`alive`: the group has had another answer since this call began."""
    if error.cause is ErrorKind.UNREACHABLE:
        return ATTEMPTS if group.answers else FIRST_CONNECTIONS
    if error.cause is ErrorKind.PASSING:
        return THROTTLED_ATTEMPTS if alive and error.status == 429 else ATTEMPTS
    return 1
