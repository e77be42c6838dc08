"""A request to a model, from our own harnesses and judge or from a program."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pytest_armeval.models.routes import Route
from pytest_armeval.models.tokens import CHARACTERS_PER_TOKEN
from pytest_armeval.records import Endpoint, Wire


@dataclass(frozen=True, kw_only=True)
class Request:
    """`path`, `query`, `headers` and `raw`, the body as it came, are used if it is passed on.

    `optional` names the fields of the body that are left out for a model that refuses them.
    `limit_field` is where the budget may put a cap on the reply.
    `aside`: a program asks for something else than the agent's next step, such as a title.
    """

    endpoint: Endpoint
    route: Route
    body: dict[str, Any]
    translate: bool
    wire: Wire = "chat"
    path: str = "/chat/completions"
    query: Mapping[str, str] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    raw: bytes | None = None
    stream: bool = False
    optional: tuple[str, ...] = ()
    limit_field: str | None = None
    cache_prompt: bool = False
    judging: bool = False
    from_program: bool = False
    aside: bool = False

    @cached_property
    def data(self) -> bytes:
        return self.raw or json.dumps(self.body).encode()

    @property
    def prompt_tokens(self) -> int:
        """A guess."""
        return len(self.data) // CHARACTERS_PER_TOKEN

    @property
    def max_tokens(self) -> int | None:
        match self.body:
            case (
                {"max_tokens": int(limit)}
                | {"max_completion_tokens": int(limit)}
                | {"max_output_tokens": int(limit)}
                | {"generationConfig": {"maxOutputTokens": int(limit)}}
            ) if limit > 0:
                return limit
        return None

    def capped(self, tokens: int | None) -> "Request":
        if not (tokens and self.limit_field):
            return self
        return replace(self, body=self.body | {self.limit_field: tokens})

    def without(self, name: str) -> "Request":
        body = {key: value for key, value in self.body.items() if key != name}
        return replace(self, body=body, raw=None)
