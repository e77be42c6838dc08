"""A call to a model, and what comes back."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pytest_armeval.config.options import Price
from pytest_armeval.config.settings import Cell
from pytest_armeval.records.codec import from_fields

# A chat message in the OpenAI format, which litellm takes for every provider.
Message = dict[str, Any]
# A wire protocol: Anthropic's Messages, OpenAI's Responses or Chat Completions, or Gemini's.
Wire = Literal["messages", "responses", "chat", "gemini"]


@dataclass(frozen=True)
class Endpoint:
    """A model and the way to it. Calls with one `lane` share the `concurrency` limit."""

    model: str
    provider: str | None = None
    api_base: str | None = None
    api_key_env: str | None = None
    price: Price | None = None
    lane: str = ""
    concurrency: int | None = None
    reasoning_effort: str | None = None

    @classmethod
    def of(cls, cell: Cell) -> "Endpoint":
        assert cell.model, "the schedule refuses a cell that needs a model and has none"
        return from_fields(cls, cell, lane=cell.name)


@dataclass(frozen=True)
class Tool:
    """A tool as a model is offered it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Any]

    @classmethod
    def of(cls, name: str, description: str, *required: str, **optional: str) -> "Tool":
        """The `required` parameters are text. Each `optional` one has its JSON type."""
        types = dict.fromkeys(required, "string") | optional
        properties = {key: {"type": kind} for key, kind in types.items()}
        return cls(
            name, description, {"type": "object", "properties": properties, "required": [*required]}
        )


@dataclass(frozen=True)
class ToolCall:
    """`arguments` is the model's text, which need not be valid JSON."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Usage:
    """`input_tokens` includes the cached ones. `cost_usd` is None if the price is unknown."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost_usd: float | None = 0.0
    calls: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cached_share(self) -> float | None:
        return self.cached_tokens / self.input_tokens if self.input_tokens else None

    def __sub__(self, other: "Usage") -> "Usage":
        return self + Usage(**{name: value and -value for name, value in vars(other).items()})

    def __add__(self, other: "Usage") -> "Usage":
        mine, theirs = self.cost_usd, other.cost_usd
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            None if mine is None or theirs is None else mine + theirs,
            self.calls + other.calls,
        )


@dataclass(frozen=True)
class Spend:
    """A change in a run's spending: money set aside before a call, or its correction afterwards.

    `charged_usd` is as the budget counts it. `paid_usd` is None if the price is unknown.
    """

    charged_usd: float = 0.0
    paid_usd: float | None = 0.0


@dataclass(frozen=True)
class Call:
    """One request. A sampling setting that is None is not sent."""

    endpoint: Endpoint
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    temperature: float | None = None
    seed: int | None = None
    max_tokens: int | None = None
    cache_prompt: bool = False
    # A judge's call is billed apart, and gets temperature 0 if it has none and the model takes one.
    judging: bool = False
    # A JSON Schema for the reply. It is left out for a model without structured output.
    schema: dict[str, Any] | None = None


@dataclass(frozen=True)
class Reply:
    """`message` goes back into the conversation."""

    text: str
    message: Message
    tool_calls: tuple[ToolCall, ...] = ()
    cut_off: bool = False
    usage: Usage = Usage()


@dataclass(frozen=True)
class GatewayPass:
    """How a program in one trial's sandbox reaches its model: a unix socket and a token.

    The gateway serves every protocol. It passes on the `native` ones, and translates the others.
    """

    socket: str
    token: str
    provider: str
    model: str
    subscription: bool = False
    native: tuple[Wire, ...] = ()

    def choose(self, spoken: Sequence[Wire]) -> Wire:
        """The best protocol for a program that speaks these. Chat Completions translates best."""
        return next(wire for wire in (*self.native, "chat", *spoken) if wire in spoken)


def total(amounts: Iterable[float | None]) -> float | None:
    """A sum of dollars, unknown if any of them is."""
    given = list(amounts)
    known = [amount for amount in given if amount is not None]
    return math.fsum(known) if len(known) == len(given) else None
