"""One attempt at a request: its reply is read as it passes, judged whole or broken, and charged."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from typing import Protocol

from pytest_armeval.errors import LimitReached, TrialError
from pytest_armeval.models.budget import Budget, Reservation
from pytest_armeval.models.failures import CUT, SILENT, UNUSABLE, ProviderError
from pytest_armeval.models.prices import Tokens, stated_cost, tariff_of
from pytest_armeval.models.reading import ReplyParser, StopReason
from pytest_armeval.models.request import Request
from pytest_armeval.records import Endpoint, Usage
from pytest_armeval.text import strings_in

# A stream with nothing but keep-alives for so long is given up, and so is one that has finished.
STALL_SECONDS, CLOSING_SECONDS = 300.0, 2.0
# A call that ends without a count is taken to have written at least so fast.
_TOKENS_PER_SECOND = 50

Pieces = Callable[[Request, ReplyParser, ReplyParser], AsyncGenerator[bytes]]
_CONTEXT_LENGTHS = [2**power for power in range(11, 19)]
_TEXT_FIELDS = frozenset(("content", "text", "system", "instructions", "input", "output"))
# No tokenizer gets so many characters into a token, over a long text.
_CHARACTERS_PER_TOKEN = 6


class Listener(Protocol):
    """Where the bytes of a streamed reply are written as they arrive.

    During an attempt, `heard` is when the provider last sent more than a keep-alive.
    """

    heard: float | None

    async def write(self, data: bytes) -> None: ...


class Attempt:
    """One try at a request. It is `shown` once the listener has had a part of the reply.

    `rest` is what the listener has not had, as the end is kept back until the reply is accepted.
    """

    def __init__(self, request: Request, reservation: Reservation, budget: Budget) -> None:
        self.request, self.reading, self.usage = request, ReplyParser(), Usage()
        self._began = time.monotonic()
        self.shown = self._stalled = False
        self.rest = bytearray()
        self._original = ReplyParser()
        self._reservation, self._budget = reservation, budget

    async def run(self, pieces: Pieces, listener: Listener | None) -> None:
        """Raises ProviderError unless a whole reply came."""
        try:
            await self._receive(pieces, listener)
            self._require_whole()
        except ProviderError as error:
            own = self._original
            # litellm cannot translate some refusals, which are whole replies all the same.
            if own.error or own.has_text or not (own.finished and own.stop):
                raise self._charge_failure(self._source.error or error) from None
        except BaseException:
            self._charge_unreported(cut_by_provider=False)
            raise
        self.usage = self._charge()

    def accept(self) -> None:
        """Count the reply for its trial. Raises LimitReached or TrialError if it is no answer."""
        request, source, trial = self.request, self._source, self._reservation.usage
        self.reading.stop = stop = self.stop
        version = source.version or self.reading.version
        trial.add(self.usage, None if request.aside else version, judging=request.judging)
        if was_truncated(request, self.usage.input_tokens):
            raise TrialError(
                f"{request.endpoint.model} read only {self.usage.input_tokens:,} tokens of a "
                "longer prompt; raise its server's context length, as with OLLAMA_CONTEXT_LENGTH"
            )
        if request.judging:
            return
        if trial.on_request:
            trial.on_request(request.body)
        if request.from_program:
            trial.tool_calls += self.reading.tool_calls
            trial.translated |= request.translate
        if stop and not request.aside:
            trial.cut_off += 1
            if stop is StopReason.REFUSAL or not (self.reading.has_text or self.reading.tool_calls):
                reason = source.reason if source.stop else self.reading.reason
                empty = "" if stop is StopReason.REFUSAL else " before any text"
                raise LimitReached(f"the model's reply {stop.value}{empty} ({reason})")

    @property
    def stop(self) -> StopReason | None:
        return self._source.stop or self.reading.stop

    @property
    def _source(self) -> ReplyParser:
        """The provider's own reply, if it is in a protocol that we read."""
        own = self._original
        return own if own.streamed or own.finished or own.error else self.reading

    async def _receive(self, pieces: Pieces, listener: Listener | None) -> None:
        reading, events = self.reading, 0

        def hear(when: float | None) -> None:
            if listener:
                listener.heard = when

        try:
            hear(self._began)
            async with (
                asyncio.timeout(STALL_SECONDS if self.request.stream else None) as stall,
                aclosing(pieces(self.request, reading, self._original)) as reply,
            ):
                async for piece in reply:
                    self.rest += piece
                    if self._source.error or reading.error:
                        return
                    if events < (events := reading.events + self._original.events):
                        hear(time.monotonic())
                        if reading.streamed:
                            seconds = CLOSING_SECONDS if reading.finished else STALL_SECONDS
                            stall.reschedule(asyncio.get_running_loop().time() + seconds)
                    # Until the model writes, a failure can still be retried unseen.
                    if listener and reading.streamed and reading.started and not reading.finished:
                        self.shown = True
                        await listener.write(bytes(self.rest))
                        self.rest.clear()
        except TimeoutError:
            if not stall.expired():
                raise
            self._stalled = True
        finally:
            hear(None)

    def _require_whole(self) -> None:
        reading, source = self.reading, self._source
        if error := source.error or reading.error:
            raise error
        if reading.finished and source.finished:
            return
        body = bytes(self.rest).strip()
        if source.started or (not reading.streamed and not reading.events and body[:1] == b"{"):
            raise ProviderError(CUT, "its reply was cut off")
        if reading.streamed or not body:
            raise ProviderError(SILENT, "its reply ended before any content")
        raise ProviderError(
            UNUSABLE, f"its reply is no completion: {body.decode(errors='replace')}"
        )

    def _charge_failure(self, error: ProviderError) -> ProviderError:
        source = self._source
        if source.usage and source.finished:
            self._charge()
        elif error.status == CUT or source.started or (source.error and error.status in (500, 502)):
            self._charge_unreported(cut_by_provider=True)
        elif self._stalled:
            self._charge_unreported(cut_by_provider=False)
        return error

    def _charge_unreported(self, *, cut_by_provider: bool) -> None:
        written = int((time.monotonic() - self._began) * _TOKENS_PER_SECOND)
        seen = self._source.steps(0)[-1]
        seen = replace(seen, output=max(seen.output, min(written, self._reservation.longest_reply)))
        self._budget.settle_unreported(self._reservation, seen, cut_by_provider=cut_by_provider)

    def _charge(self) -> Usage:
        source, tariff = self._source, self._reservation.tariff
        steps = source.steps(self.request.prompt_tokens)
        # A cost in a translated reply is litellm's own estimate.
        translated = self.request.translate and source is self.reading
        stated = None if translated else stated_cost(source.usage)
        dollars = sum(map(self._cost, steps)) if stated is None else stated
        total = Tokens(sum(step.input for step in steps), sum(step.output for step in steps))
        self._budget.settle(self._reservation, total, dollars, stated=stated is not None)
        cost = dollars if tariff.known or stated is not None else None
        return Usage(total.input, total.output, sum(step.cached for step in steps), cost, 1)

    def _cost(self, step: Tokens) -> float:
        other = step.model and tariff_of(Endpoint(f"anthropic/{step.model}"))
        return (other if other and other.known else self._reservation.tariff).cost(step)


def was_truncated(request: Request, counted: int) -> bool:
    """Whether the server cut the prompt to a usual context length in silence, as Ollama does."""
    if not (request.route.third_party or request.route.provider.startswith("ollama")):
        return False
    if not any(0.99 * length <= counted <= length + 8 for length in _CONTEXT_LENGTHS):
        return False
    texts = (text.split() for key, text in strings_in(request.body) if key in _TEXT_FIELDS)
    sizes = ((len(words), len(" ".join(words).encode(errors="replace")) + 1) for words in texts)
    return counted < sum(max(words, size // _CHARACTERS_PER_TOKEN) for words, size in sizes)
