"""What tokens cost."""

import re
from dataclasses import dataclass
from typing import Any

from pytest_armeval.config.settings import Price
from pytest_armeval.models.library import litellm
from pytest_armeval.models.routes import LOCAL, locate
from pytest_armeval.records import Endpoint

FREE = Price(0.0, 0.0)
# What the budget counts for a model with no known price.
ASSUMED = Price(15.0, 75.0)
# Where no rate is listed for writing to a prompt cache, Anthropic's surcharge is assumed.
_CACHE_WRITE = 1.25
_TIER = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")


@dataclass(frozen=True)
class Tier:
    """The rates for a request of more than `above` input tokens."""

    price: Price
    cache_write: float | None = None
    above: int = 0


def tariff(endpoint: Endpoint) -> tuple[Tier, ...]:
    """The model's tiers, from the lowest. There are none if its price is unknown."""
    if endpoint.price:
        return (Tier(endpoint.price),)
    provider, model = locate(endpoint)
    if provider == LOCAL:
        return (Tier(FREE),)
    table = litellm().model_cost
    entry = table.get(f"{provider}/{model}") or table.get(model, {})
    # The same name has another price at another provider.
    listed = entry.get("litellm_provider", "").startswith(provider)
    if not listed or "input_cost_per_token" not in entry or "output_cost_per_token" not in entry:
        return ()
    steps = sorted((int(m[2]) * 1000, m[1]) for m in map(_TIER.fullmatch, entry) if m)
    return tuple(_tier(entry, above, suffix) for above, suffix in [(0, ""), *steps])


def cost(
    tiers: tuple[Tier, ...], inputs: int, outputs: int, cached: int = 0, written: int = 0
) -> float:
    """Dollars. `inputs` includes the tokens read from the prompt cache and written to it."""
    tier = next((tier for tier in reversed(tiers) if inputs > tier.above), tiers[0])
    price = tier.price
    read = price.input if price.cached_input is None else price.cached_input
    write = tier.cache_write or price.input * _CACHE_WRITE
    plain = max(0, inputs - cached - written)
    return (plain * price.input + cached * read + written * write + outputs * price.output) / 1e6


def _tier(entry: dict[str, Any], above: int, suffix: str) -> Tier:
    def rate(name: str) -> Any:
        per_token = entry.get(name + suffix, entry.get(name))
        return None if per_token is None else round(per_token * 1e6, 9)

    price = Price(
        rate("input_cost_per_token"),
        rate("output_cost_per_token"),
        rate("cache_read_input_token_cost"),
    )
    return Tier(price, rate("cache_creation_input_token_cost"), above)
