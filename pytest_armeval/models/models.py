"""The one place for every model call of a run."""

import os
import re
import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from pytest_armeval.errors import LimitReached, TrialError, UsageError
from pytest_armeval.models import chat, loop
from pytest_armeval.models.attempt import Attempt, Listener
from pytest_armeval.models.budget import Budget, Reservation
from pytest_armeval.models.call_queue import CallQueue
from pytest_armeval.models.catalog import LOCAL
from pytest_armeval.models.failures import ADAPTED, ErrorKind, HandedBack, ProviderError
from pytest_armeval.models.prices import tariff_of
from pytest_armeval.models.reading import StopReason
from pytest_armeval.models.request import Request, ServerFeatures
from pytest_armeval.models.retries import Retries
from pytest_armeval.models.routes import PROVIDERS, Route, find_route
from pytest_armeval.models.translator import Translator
from pytest_armeval.models.usage import TrialUsage
from pytest_armeval.records import Call, Endpoint, Reply, Spend
from pytest_armeval.text import redact

if TYPE_CHECKING:
    from pytest_armeval.models.local import LocalModel
    from pytest_armeval.models.upstream import Upstream

_SECRET_VARIABLE = re.compile(r"(_API_KEY|_TOKEN|_ACCESS_KEY|_CLIENT_SECRET|_TOKEN_BEDROCK)$")
# Shorter values are placeholders such as "dummy", and removing them would damage answers.
_SHORTEST_KEY = 8
_ABOUT_THE_REQUEST = (ErrorKind.CONTEXT, ErrorKind.REQUEST, ErrorKind.SETTING)


class Models:
    """Makes a run's model calls, in the controller. Any thread may call any method but `send`.

    `on_spend` is called on the loop, with the money set aside before each call and its correction.
    """

    def __init__(
        self,
        concurrency: int,
        budget: float,
        already_charged: float = 0.0,
        on_spend: Callable[[Spend], None] = lambda _: None,
    ) -> None:
        self._budget = Budget(budget, already_charged, concurrency, on_spend)
        self._queue = CallQueue(self._budget)
        self._retries = Retries(self._queue, self.scrub)
        self._translator = Translator()
        self._keys: dict[str, str] = {}
        self._hide(*(value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)))
        self._routing = threading.Lock()
        self._routes: dict[tuple[Endpoint, bool], Route] = {}
        self._local: dict[str, LocalModel] = {}
        self._features = ServerFeatures()

    @property
    def broken(self) -> str | None:
        """Why no call can succeed, such as a wrong key. Later calls raise NotRun."""
        return self._retries.broken

    @property
    def exhausted(self) -> bool:
        """Whether the budget has turned a call away."""
        return self._queue.exhausted

    @property
    def charged_usd(self) -> float:
        """Without the money that is only set aside."""
        return self._budget.spent

    def check(self, endpoint: Endpoint, *, subscription: bool = False) -> None:
        """Raise UsageError if the model cannot be called. Downloads and loads a local one."""
        route = self.route(endpoint, subscription=subscription)
        unknown = not (route.key or route.api_base or route.provider in PROVIDERS)
        if unknown and (missing := self._translator.missing_keys(route)):
            raise UsageError(f"no key for {endpoint.model}: set {' or '.join(missing)}")

    def route(self, endpoint: Endpoint, *, subscription: bool = False) -> Route:
        key = endpoint, subscription
        if key not in self._routes:
            with self._routing:
                route = find_route(endpoint, subscription=subscription)
                if route.provider == LOCAL:
                    route = self._serve_locally(route)
                self._hide(route.key or "")
                self._routes[key] = route
        return self._routes[key]

    def start_trial(self, on_request: Callable[[object], None], *, rank: int) -> TrialUsage:
        """When money is short, trials of a lower `rank` get it first."""
        usage = TrialUsage(on_request, rank)
        loop.soon(self._budget.open_trial, usage)
        return usage

    def end_trial(self, usage: TrialUsage, *, complete: bool) -> None:
        """It makes no more calls. A `complete` one shows what a trial costs."""
        loop.soon(self._budget.close_trial, usage, complete)
        loop.soon(self._queue.wake)

    def complete(self, call: Call, usage: TrialUsage, *, timeout: float) -> Reply:
        """`timeout` is the trial's seconds left. Raises TrialError, LimitReached or NotRun."""
        with usage.waiting():
            request = chat.request_for(call, self.route(call.endpoint))
            # The trial's clock stops for the judge, who gets as long as the whole trial had.
            timeout += usage.worked if call.judging else 0
        try:
            if timeout <= 0:
                raise LimitReached("the trial ran out of time; raise timeout")
            with usage.waiting() if call.judging else nullcontext():
                done = loop.run(self.send(request, usage, timeout=timeout))
        except LimitReached as limit:
            if call.judging:
                raise TrialError(f"the judge failed: {limit}") from None
            raise
        return chat.reply_from(request, done.reading, done.usage)

    async def send(
        self,
        request: Request,
        usage: TrialUsage,
        *,
        timeout: float | None = None,
        listener: Listener | None = None,
    ) -> Attempt:
        """The attempt that was accepted. Each paid call comes here, for the budget and limits."""
        endpoint = request.endpoint
        if request.route.provider == LOCAL:
            # Calls would share the processor, and each trial's clock would count the others'.
            endpoint = replace(endpoint, lane=LOCAL, concurrency=1)
        with usage.waiting():
            tariff, upstream = tariff_of(request.endpoint), self.upstream
        longest = request.max_tokens or tariff.longest_reply
        call = Reservation(
            endpoint, tariff, usage, request.prompt_tokens, longest, bool(request.limit_field)
        )

        async def attempt_it() -> Attempt:
            sent = (await self._prepared(request, usage)).capped(call.cap)
            attempt = Attempt(sent, call, self._budget)
            try:
                await attempt.run(upstream.pieces, listener)
            except ProviderError as error:
                raise self._explained(error, attempt, call) from None
            self._features.accepted(sent)
            if call.cap and attempt.stop is StopReason.LENGTH:
                raise _without_cap(call)
            return attempt

        # The translator's start must not count against the call's deadline.
        await self._prepared(request, usage)
        done = await self._retries.call(call, attempt_it, timeout)
        done.accept()
        return done

    @cached_property
    def upstream(self) -> "Upstream":
        """On the loop. It imports aiohttp, which a plan does not need."""
        from pytest_armeval.models.upstream import Upstream

        self._retries.check_running()
        return Upstream(self._translator)

    def stop(self, reason: str) -> None:
        """Calls in flight finish. Those that are queued, backing off or new raise NotRun."""
        self._retries.stopped = self._retries.stopped or reason
        loop.soon(self._retries.wake)

    def close(self) -> None:
        """Calls in flight raise NotRun too, and are charged when this returns."""
        self._retries.stopped = self._retries.stopped or "the run has ended"
        try:
            loop.run(self._close())
        finally:
            self._translator.close()

    def scrub(self, text: str) -> str:
        return redact(text, self._keys)

    def _hide(self, *keys: str) -> None:
        long = (key.strip() for key in keys if len(key.strip()) >= _SHORTEST_KEY)
        self._keys = self._keys | dict.fromkeys(long, "[key]")

    def _serve_locally(self, route: Route) -> Route:
        from pytest_armeval.models.local import LocalModel

        if route.model not in self._local:
            self._local[route.model] = LocalModel(route.model)
        served = self._local[route.model]
        return replace(route, api_base=served.url, key=served.token)

    async def _prepared(self, request: Request, usage: TrialUsage) -> Request:
        """The request as its server takes it, with the translator running if it needs that."""
        self._retries.check_running()
        request = self._features.adapt(request)
        if request.translate and not self._translator.is_ready:
            with usage.waiting():
                await loop.in_background(self._translator.wait_until_ready)
        return request

    def _explained(self, error: ProviderError, attempt: Attempt, call: Reservation) -> Exception:
        """What the retry layer is told of a failure."""
        sent = attempt.request
        if call.cap and error.cause in _ABOUT_THE_REQUEST:
            self._budget.lower_cap(call)
            return _without_cap(call)
        if not attempt.shown and self._features.refused(sent, error):
            return ProviderError(ADAPTED, error.message, retry_after=0)
        if error.cause is ErrorKind.KEY and sent.route.keyless:
            setting = "judge_api_key_env" if sent.judging else "api_key_env"
            error.advice = f"no key was sent: name its variable with {setting}"
        return HandedBack(error) if sent.from_program and _is_for_program(error, attempt) else error

    async def _close(self) -> None:
        await self._retries.cancel()
        if "upstream" in vars(self):
            await self.upstream.close()
        while self._local:
            await self._local.popitem()[1].close()


def _without_cap(call: Reservation) -> ProviderError:
    """The next attempt waits for the money for a whole reply."""
    call.cap, call.cappable = None, False
    return ProviderError(ADAPTED, "its reply needs more of the budget", retry_after=0)


def _is_for_program(error: ProviderError, attempt: Attempt) -> bool:
    """It may compact its context or drop an option. Once it has had a byte, only it can retry."""
    if error.cause is ErrorKind.PASSING:
        return attempt.shown
    return error.status >= 400 and (error.cause in _ABOUT_THE_REQUEST or attempt.request.aside)
