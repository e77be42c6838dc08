"""What tokens cost."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from pytest_armeval.config.options import Price
from pytest_armeval.models.catalog import LOCAL, facts, locate
from pytest_armeval.models.tokens import Tokens
from pytest_armeval.records import Endpoint

FREE = Price(0.0, 0.0)
# What the budget counts for a model with no known price.
ASSUMED = Price(15.0, 75.0)
# Anthropic's surcharges for writing to a prompt cache, where no rate is listed.
_CACHE_WRITE, _CACHE_WRITE_HOUR = 1.25, 2.0
# The longest reply of a model that the price table does not list.
LONGEST_REPLY = 64_000
_TIER = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")


@dataclass(frozen=True)
class Tier:
    """The rates for a request of more than `above` input tokens."""

    price: Price
    cache_write: float | None = None
    above: int = 0


@dataclass(frozen=True)
class Tariff:
    """A model's tiers, from the lowest. Unless it is `known`, the price is the assumed one."""

    tiers: tuple[Tier, ...] = (Tier(ASSUMED),)
    known: bool = False
    longest_reply: int = LONGEST_REPLY

    @property
    def price(self) -> Price | None:
        return self.tiers[0].price if self.known else None

    def cost(self, tokens: Tokens) -> float:
        """In dollars."""
        tier = next((t for t in reversed(self.tiers) if tokens.input > t.above), self.tiers[0])
        price = tier.price
        read = price.input if price.cached_input is None else price.cached_input
        millionths = (
            max(0, tokens.input - tokens.cached - tokens.written) * price.input
            + tokens.cached * read
            + (tokens.written - tokens.written_for_an_hour)
            * (tier.cache_write or price.input * _CACHE_WRITE)
            + tokens.written_for_an_hour * price.input * _CACHE_WRITE_HOUR
            + tokens.output * price.output
        )
        return millionths / 1e6


@cache
def tariff_of(endpoint: Endpoint) -> Tariff:
    provider, model = locate(endpoint)
    row = facts(provider, model)
    longest = row.get("max_output_tokens") or LONGEST_REPLY
    if endpoint.price:
        # With a price of its own, it may be another model than the listed one.
        return Tariff((Tier(endpoint.price),), True, max(longest, LONGEST_REPLY))
    if provider == LOCAL:
        return Tariff((Tier(FREE),), known=True)
    if "input_cost_per_token" not in row or "output_cost_per_token" not in row:
        return Tariff()
    steps = sorted((int(m[2]) * 1000, m[1]) for m in map(_TIER.fullmatch, row) if m)
    tiers = tuple(_tier(row, above, suffix) for above, suffix in [(0, ""), *steps])
    return Tariff(tiers, True, longest)


def _tier(row: dict[str, Any], above: int, suffix: str) -> Tier:
    def rate(name: str) -> Any:
        per_token = row.get(name + suffix, row.get(name))
        return None if per_token is None else round(per_token * 1e6, 9)

    price = Price(
        rate("input_cost_per_token"),
        rate("output_cost_per_token"),
        rate("cache_read_input_token_cost"),
    )
    return Tier(price, rate("cache_creation_input_token_cost"), above)
