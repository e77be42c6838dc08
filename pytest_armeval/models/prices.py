"""Token counts, from the `usage` of any protocol, and what they cost."""

import math
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from pytest_armeval.config.options import Price
from pytest_armeval.models.catalog import LOCAL, facts, locate
from pytest_armeval.records import Endpoint

FREE = Price(0.0, 0.0)
# What the budget counts for a model with no known price.
ASSUMED = Price(15.0, 75.0)
# Anthropic's surcharges for writing to a prompt cache, where no rate is listed.
_CACHE_WRITE, _CACHE_WRITE_HOUR = 1.25, 2.0
# The longest reply of a model that the price table does not list.
LONGEST_REPLY = 64_000
_TIER = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")
# A guess, for where a provider reports no count.
CHARACTERS_PER_TOKEN = 3


@dataclass(frozen=True)
class Tokens:
    """`input` includes those read from the prompt cache and `written` to it, for however long.

    `model` is set for a step that another model took within the call.
    """

    input: int = 0
    output: int = 0
    cached: int = 0
    written: int = 0
    written_for_an_hour: int = 0
    model: str | None = None


def steps_of(usage: dict[str, Any]) -> list[Tokens]:
    """Anthropic lists a call's steps, such as a compaction, and leaves some out of its totals."""
    match usage:
        case {"iterations": [_, *_] as steps} if all(isinstance(step, dict) for step in steps):
            return [_tokens(step) for step in steps]
    return [_tokens(usage)]


def stated_cost(usage: dict[str, Any]) -> float | None:
    """The dollars that the provider says it charged."""
    match usage:
        # With a key of one's own, OpenRouter's figure is its fee alone.
        case {
            "is_byok": True,
            "cost": float() | int() as fee,
            "cost_details": {"upstream_inference_cost": float() | int() as upstream},
        }:
            cost = fee + upstream
        case {"cost": {"total_cost": float() | int() as cost} | (float() | int() as cost)}:
            pass
        case _:
            return None
    return float(cost) if 0 <= cost < math.inf else None


def _tokens(usage: dict[str, Any]) -> Tokens:
    def count(*paths: str) -> int:
        return max(_number(usage, path) for path in paths)

    if "promptTokenCount" in usage:
        return Tokens(
            count("promptTokenCount") + count("toolUsePromptTokenCount"),
            count("candidatesTokenCount") + count("thoughtsTokenCount"),
            count("cachedContentTokenCount"),
        )
    details = "prompt_tokens_details" if "prompt_tokens" in usage else "input_tokens_details"
    cached = count(f"{details}.cached_tokens", "cache_read_input_tokens", "num_cached_tokens")
    written = count(f"{details}.cache_write_tokens", "cache_creation_input_tokens")
    hour = count(
        "cache_creation.ephemeral_1h_input_tokens",
        f"{details}.cache_creation_token_details.ephemeral_1h_input_tokens",
    )
    inputs = count("prompt_tokens", "input_tokens")
    if "prompt_tokens" not in usage and details not in usage:
        inputs += cached + written
    outputs = count("completion_tokens", "output_tokens")
    if inputs:
        # Some servers count reasoning in the total alone.
        outputs = max(outputs, count("total_tokens") - inputs)
    model = usage.get("model") if isinstance(usage.get("model"), str) else None
    return Tokens(inputs, outputs, cached, written, min(hour, written), model)


def _number(value: Any, path: str) -> int:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return int(value) if isinstance(value, int | float) and 0 < value < 1e12 else 0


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
