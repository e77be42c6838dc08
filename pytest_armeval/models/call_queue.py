"""Which call may start: the concurrency limits and the budget, for the oldest trial first."""

import asyncio
from bisect import insort
from dataclasses import dataclass

from pytest_armeval.errors import NotRun
from pytest_armeval.models.budget import Budget, Reservation
from pytest_armeval.records import Endpoint

# Money is kept for older trials, but they may never call again. After so many seconds with no
# paid call in flight, the first call in the queue goes all the same.
IDLE_SECONDS = 10.0


@dataclass
class CallGroup:
    """One model's concurrency limit in a cell or as judge. `lost` counts failures in a row."""

    limit: int
    active: int = 0
    answers: int = 0
    lost: int = 0


@dataclass(eq=False)
class _QueuedCall:
    order: tuple[int, float]
    group: CallGroup
    call: Reservation
    admitted: asyncio.Future[None]


class CallQueue:
    """Gives each waiting call its place in the run and its money, both in one step.

    It lives on the loop. `exhausted` is set once the budget has turned a call away.
    """

    def __init__(self, budget: Budget) -> None:
        self.exhausted = False
        self.budget, self._free = budget, budget.concurrency
        self._groups: dict[tuple[str, str], CallGroup] = {}
        self._queue: list[_QueuedCall] = []
        self._due = False
        self._idle_timer: asyncio.TimerHandle | None = None

    @property
    def is_busy(self) -> bool:
        return any(group.active for group in self._groups.values())

    def group(self, endpoint: Endpoint) -> CallGroup:
        limit = min(endpoint.concurrency or self.budget.concurrency, self.budget.concurrency)
        return self._groups.setdefault((endpoint.lane, endpoint.model), CallGroup(limit))

    async def enter(self, group: CallGroup, call: Reservation, since: float) -> None:
        """Wait for a place in the run's limit, one in the group's, and the money. Raises NotRun."""
        admitted = asyncio.get_running_loop().create_future()
        waiter = _QueuedCall((call.usage.rank, since), group, call, admitted)
        insort(self._queue, waiter, key=lambda waiter: waiter.order)
        self.wake()
        try:
            await admitted
        except asyncio.CancelledError:
            if not (admitted.cancelled() or admitted.exception()):
                self.leave_run(call)
                self.leave_group(group)
            raise

    def leave_run(self, call: Reservation) -> None:
        self._free += 1
        self.wake()
        self.budget.release(call)

    def leave_group(self, group: CallGroup) -> None:
        group.active -= 1
        self.wake()

    def wake(self) -> None:
        if not self._due:
            self._due = True
            asyncio.get_running_loop().call_soon(self._admit)

    def refuse_all(self, reason: str) -> None:
        for waiter in self._queue:
            if not waiter.admitted.done():
                waiter.admitted.set_exception(NotRun(reason))
        self._queue.clear()

    def _admit(self, overdue: bool = False) -> None:
        self._due = False
        # Whether a call waits for money. No paid call overtakes it.
        short = False
        for waiter in list(self._queue):
            if not self._free:
                break
            if not waiter.admitted.done() and waiter.group.active < waiter.group.limit:
                try:
                    if not self._pay(waiter.call, short, overdue):
                        short = True
                        continue
                    self._free -= 1
                    waiter.group.active += 1
                    waiter.admitted.set_result(None)
                except Exception as error:
                    waiter.admitted.set_exception(error)
            if waiter.admitted.done():
                self._queue.remove(waiter)
        idle = short and self.budget.is_idle
        if self._idle_timer and (overdue or not idle):
            self._idle_timer.cancel()
            self._idle_timer = None
        if idle and not self._idle_timer:
            loop = asyncio.get_running_loop()
            self._idle_timer = loop.call_later(IDLE_SECONDS, self._admit, True)

    def _pay(self, call: Reservation, short: bool, overdue: bool) -> bool:
        budget = self.budget
        if budget.is_free(call):
            return True
        if budget.is_spent:
            self.exhausted = True
            raise NotRun(f"the budget of ${budget.limit:g} is spent; raise --armeval-budget")
        if short or not ((overdue and budget.is_idle) or budget.leaves_enough_for_older(call)):
            return False
        return budget.reserve(call)
