"""A request to a model, and how it is adapted to what its server turns out to lack."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pytest_armeval.models.failures import ErrorKind, ProviderError
from pytest_armeval.models.prices import CHARACTERS_PER_TOKEN
from pytest_armeval.models.routes import Route
from pytest_armeval.records import Endpoint, Wire

_RESPONSES, _SCHEMA = "responses", "response_format"


@dataclass(frozen=True, kw_only=True)
class Request:
    """One request. If it is passed on, so are `path`, `query`, `headers` and the `raw` body.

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


class ServerFeatures:
    """Learns what each server refuses, and adapts requests. What it once took is never dropped."""

    def __init__(self) -> None:
        self._takes: dict[tuple[Route, str], bool] = {}

    def adapt(self, request: Request) -> Request:
        for name in _used_by(request):
            if self._takes.get((request.route, name)) is False:
                passed_on = name == _RESPONSES
                request = replace(request, translate=True) if passed_on else request.without(name)
        return request

    def accepted(self, sent: Request) -> None:
        for name in _used_by(sent):
            self._takes[sent.route, name] = True

    def refused(self, sent: Request, error: ProviderError) -> bool:
        """Whether the error shows a lack that the request can be adapted to."""
        for name in _used_by(sent):
            if not self._takes.get((sent.route, name)) and _is_about(error, name):
                self._takes[sent.route, name] = False
                return True
        return False


def _used_by(request: Request) -> list[str]:
    if request.wire == _RESPONSES and request.route.third_party and not request.translate:
        return [_RESPONSES]
    return [name for name in request.optional if name in request.body]


def _is_about(error: ProviderError, name: str) -> bool:
    no_such_path = error.status in (404, 405, 501)
    if name == _RESPONSES:
        return no_such_path
    rejected = error.cause in (ErrorKind.SETTING, ErrorKind.REQUEST)
    named = name in error.message.lower()
    if name == _SCHEMA:
        # Servers have many words, and statuses, for a schema that they do not take.
        return named or rejected or no_such_path or error.status == 500
    return named and (rejected or error.status == 500)
