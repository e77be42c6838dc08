"""The run's money: what is spent, what is set aside for calls in flight, and who may go next.

Each call is covered at its worst, unless it is alone in flight. Where that leaves too little for
others, the request gets a cap on its reply, and is made again if it reaches that.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from pytest_armeval.models.prices import CHARACTERS_PER_TOKEN, FREE, LONGEST_REPLY, Tariff, Tokens
from pytest_armeval.models.usage import TrialUsage
from pytest_armeval.records import Endpoint, Spend

# No cap is lower than this, nor than twice the model's longest reply so far.
LOWEST_CAP = 1000
# Until a model has answered, a prompt may count this much more than its text, as with a document.
UNSEEN_INPUT = 32_000
# Until a trial has finished, each is expected to make so many calls.
CALLS_PER_TRIAL = 25


@dataclass(eq=False)
class Reservation:
    """One call's claim on the budget, renewed for each attempt.

    `prompt` is a guess of its tokens.
    If it is `cappable`, the budget may set a `cap` on the reply, below the `longest_reply`.
    """

    endpoint: Endpoint
    tariff: Tariff
    usage: TrialUsage
    prompt: int
    longest_reply: int
    cappable: bool
    cap: int | None = None
    dollars: float = 0.0


@dataclass
class _Unreported:
    """An attempt with no token count, whose charge is a guess. `seen` is the least it used."""

    reservation: Reservation
    seen: Tokens
    cut_by_provider: bool
    charged: float = 0.0
    paid: float = 0.0


@dataclass
class _CostEstimator:
    """Estimates a call's cost from one model's replies so far.

    `surplus` is the most by which a prompt's count passed our guess, and `markup` the highest ratio
    of a cost that the provider stated to the one that we expected.
    """

    replies: int = 0
    dollars: float = 0.0
    largest: Tokens = field(default_factory=Tokens)
    surplus: int = 0
    markup: float | None = None
    highest_cap: float = math.inf
    unreported: list[_Unreported] = field(default_factory=list)

    def cost(self, call: Reservation, inputs: int, outputs: int) -> float:
        """What it costs with at least these tokens, if it is as large as any before."""
        guess = max(call.prompt + self.surplus, min(call.prompt, self.largest.input))
        tokens = Tokens(max(inputs, guess), max(outputs, self.largest.output))
        return call.tariff.cost(tokens) * (1.0 if self.markup is None else self.markup)

    def worst(self, call: Reservation, outputs: int, unseen: int = 0) -> float:
        """No text has more tokens than bytes."""
        inputs = call.prompt * CHARACTERS_PER_TOKEN + max(self.surplus, 0)
        return self.cost(call, inputs + (0 if self.replies else unseen), outputs)


class Budget:
    """A run's money, on the loop. `spent` omits what is only set aside; `on_spend` hears both."""

    def __init__(
        self, limit: float, spent: float, concurrency: int, on_spend: Callable[[Spend], None]
    ) -> None:
        self.limit, self.spent, self.concurrency = limit, spent, concurrency
        self._on_spend = on_spend
        self._histories: defaultdict[Endpoint, _CostEstimator] = defaultdict(_CostEstimator)
        self._reserved: set[Reservation] = set()
        self._open_trials: set[TrialUsage] = set()
        self._finished_trials, self._finished_dollars = 0, 0.0

    @property
    def is_spent(self) -> bool:
        # Sums of floats may fall short by a rounding error.
        return self.spent >= self.limit - 1e-9

    @property
    def is_idle(self) -> bool:
        return not self._reserved

    def open_trial(self, usage: TrialUsage) -> None:
        self._open_trials.add(usage)

    def close_trial(self, usage: TrialUsage, complete: bool) -> None:
        self._open_trials.discard(usage)
        if complete and usage.charged_usd:
            self._finished_trials += 1
            self._finished_dollars += usage.charged_usd

    def is_free(self, call: Reservation) -> bool:
        return call.tariff.price == FREE and not self._histories[call.endpoint].dollars

    def leaves_enough_for_older(self, call: Reservation) -> bool:
        """Whether the money will see this call's block to its end, after those of a lower rank."""
        rank, left = call.usage.rank, self.limit - self.spent
        replies = sum(history.replies for history in self._histories.values())
        a_call = sum(history.dollars for history in self._histories.values()) / max(replies, 1)
        a_trial = self._finished_dollars / max(self._finished_trials, 1)
        if a_trial and len(self._open_trials) * max(a_trial, a_call) <= left:
            return True

        def still_needs(trial: TrialUsage) -> float:
            total = a_trial or max(CALLS_PER_TRIAL * a_call, 2 * trial.charged_usd)
            return max(total - trial.charged_usd, a_call)

        ahead = [trial for trial in self._open_trials if trial.rank <= rank]
        return all(trial.rank == rank for trial in ahead) or sum(map(still_needs, ahead)) <= left

    def reserve(self, call: Reservation) -> bool:
        """Set money aside, if there is enough. A call with no other in flight takes the rest."""
        history = self._histories[call.endpoint]
        free = self.limit - self.spent - sum(other.dollars for other in self._reserved)
        cap, dollars = None, history.worst(call, call.longest_reply, UNSEEN_INPUT)
        if shorter := self._cap(call, history):
            less = history.worst(call, shorter)
            if dollars + (self.concurrency - len(self._reserved) - 1) * less > free >= less:
                cap, dollars = shorter if shorter < call.longest_reply else None, less
        if self._reserved and dollars > free:
            return False
        self._on_spend(Spend(min(dollars, free)))
        call.cap, call.dollars = cap, min(dollars, free)
        self._reserved.add(call)
        return True

    def lower_cap(self, call: Reservation) -> None:
        """The server refused the request, perhaps as the cap is more than its model can write."""
        history = self._histories[call.endpoint]
        history.highest_cap = min(history.highest_cap, (call.cap or 0) // 2)

    def _cap(self, call: Reservation, history: _CostEstimator) -> int | None:
        """Replies that reach their cap are lost, so all caps together risk half the money left."""
        half = (self.limit - self.spent) / 2
        # Some servers ignore a cap. A dear model must first show that its replies are short.
        is_dear = (
            not history.replies and history.worst(call, LONGEST_REPLY, UNSEEN_INPUT) > half / 2
        )
        if is_dear or not call.cappable:
            return None
        rate = call.tariff.tiers[0].price.output / 1e6 * (history.markup or 1.0)
        affordable = half / rate if rate else math.inf
        lowest = max(LOWEST_CAP, 2 * history.largest.output)
        cap = min(max(affordable / self.concurrency, lowest), history.highest_cap)
        if cap >= call.longest_reply:
            return call.longest_reply
        room = affordable - sum(other.cap or 0 for other in self._reserved)
        return int(cap) if lowest <= cap <= room + 1 else None

    def release(self, call: Reservation) -> None:
        """It cost nothing, or it is settled already."""
        self._charge(call, 0.0, 0.0)

    def settle(self, call: Reservation, tokens: Tokens, dollars: float, *, stated: bool) -> None:
        """Charge what the provider reported. `stated`: it gave the dollars too."""
        self._charge(call, dollars, dollars if stated or call.tariff.known else None)
        history, largest = self._histories[call.endpoint], self._histories[call.endpoint].largest
        surplus = tokens.input - call.prompt
        history.surplus = max(history.surplus, surplus) if history.replies else surplus
        history.largest = Tokens(
            max(largest.input, tokens.input), max(largest.output, tokens.output)
        )
        if stated and (expected := call.tariff.cost(Tokens(tokens.input, tokens.output))):
            history.markup = max(history.markup or 0.0, dollars / expected)
        if call.cap and tokens.output > call.cap:
            history.highest_cap = 0
        history.replies += 1
        history.dollars += dollars
        # Each change is stored, so a long run corrects its guesses less and less often.
        if history.largest != largest or history.replies.bit_count() == 1:
            for attempt in history.unreported:
                self._estimate(attempt)

    def settle_unreported(self, call: Reservation, seen: Tokens, *, cut_by_provider: bool) -> None:
        """The provider may bill it all the same, so it counts as much as the largest reply."""
        # A copy, as the call's next attempt uses the same reservation.
        ended = replace(call, longest_reply=call.cap or call.longest_reply)
        attempt = _Unreported(ended, seen, cut_by_provider)
        self._histories[call.endpoint].unreported.append(attempt)
        self._reserved.discard(call)
        call.dollars = 0.0
        self._estimate(attempt)

    def _estimate(self, attempt: _Unreported) -> None:
        call = attempt.reservation
        history = self._histories[call.endpoint]
        charged = history.cost(call, attempt.seen.input, attempt.seen.output)
        paid = charged if attempt.cut_by_provider else 0.0
        longest = call.longest_reply
        if attempt.cut_by_provider and history.replies:
            # The fewer replies there are to go by, the more it may pass the largest.
            outputs = int(history.largest.output * (1 + 2 / history.replies))
            charged = max(charged, history.cost(call, attempt.seen.input, min(outputs, longest)))
        elif attempt.cut_by_provider:
            # One such guess must not end the run, as the first reply will correct it.
            charged = max(charged, min(history.worst(call, longest), self.limit / 2))
        unknown = paid and not call.tariff.known and history.markup is None
        self._charge(call, charged - attempt.charged, None if unknown else paid - attempt.paid)
        attempt.charged, attempt.paid = charged, paid

    def _charge(self, call: Reservation, dollars: float, paid: float | None) -> None:
        set_aside, call.dollars = call.dollars, 0.0
        self._reserved.discard(call)
        self.spent += dollars
        call.usage.charged_usd += dollars
        if dollars or set_aside or paid != 0:
            self._on_spend(Spend(dollars - set_aside, paid))
