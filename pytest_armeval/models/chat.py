"""Our own calls, as Chat Completions requests and replies."""

import re
from typing import Any

from pytest_armeval.errors import LimitReached, TrialError
from pytest_armeval.models.catalog import facts, without_options
from pytest_armeval.models.reading import ReplyParser, text_of
from pytest_armeval.models.request import Request
from pytest_armeval.models.routes import Route
from pytest_armeval.models.schemas import repaired
from pytest_armeval.records import Call, Reply, Tool, Usage

# Reasoning models need their own thoughts back on the next turn. Servers refuse some other fields.
_SENT_BACK = (
    *("content", "tool_calls", "phase", "provider_specific_fields", "extra_content"),
    *("thinking_blocks", "reasoning_content", "reasoning_items", "reasoning_details"),
)
# Some servers leave a model's reasoning at the start of its text. It is no part of the answer.
_THOUGHTS = re.compile(r"\s*<(think|thinking)>.*?(</\1>\s*|\Z)", re.DOTALL)


def request_for(call: Call, route: Route) -> Request:
    known = facts(route.provider, route.model)
    reasons = route.provider == "openai" and known.get("supports_reasoning")
    limit_field = "max_completion_tokens" if reasons else "max_tokens"
    settings: dict[str, Any] = {
        "tools": [_function(tool) for tool in call.tools] or None,
        "temperature": call.temperature,
        "seed": call.seed,
        limit_field: call.max_tokens,
        "reasoning_effort": call.endpoint.reasoning_effort,
    }
    optional: dict[str, Any] = {}
    if call.judging and call.temperature is None:
        optional["temperature"] = 0.0
    if call.schema and (not known or known.get("supports_response_schema")):
        schema = {"name": "reply", "strict": True, "schema": call.schema}
        optional["response_format"] = {"type": "json_schema", "json_schema": schema}
    body = {"model": without_options(route.model), "messages": list(call.messages)}
    body |= {name: value for name, value in settings.items() if value is not None} | optional
    return Request(
        endpoint=call.endpoint,
        route=route,
        body=body,
        translate=needs_litellm(route)
        or bool(reasons and call.tools and "reasoning_effort" in body),
        optional=tuple(optional),
        # Some providers derive the time to think from the limit.
        limit_field=None if call.endpoint.reasoning_effort else limit_field,
        cache_prompt=call.cache_prompt,
        judging=call.judging,
    )


def needs_litellm(route: Route) -> bool:
    """Whether our own calls need it: for another protocol, or for its provider's quirks."""
    if route.provider == "openai":
        only_responses = facts("openai", route.model).get("mode") == "responses"
        return only_responses or route.model.startswith("responses/") or not route.third_party
    return "chat" not in route.wires or route.provider in ("mistral", "fireworks_ai")


def reply_from(request: Request, reading: ReplyParser, usage: Usage) -> Reply:
    match reading.whole:
        case {"choices": [{"message": dict(given)}, *_]}:
            message = {name: given[name] for name in _SENT_BACK if given.get(name)}
        case _:
            raise TrialError(f"{request.endpoint.model} gave no Chat Completions reply")
    calls, text = tuple(reading.tool_calls), text_of(message.get("content"))
    if thoughts := _THOUGHTS.match(text):
        text = message["content"] = text[thoughts.end() :]
        if reading.stop and not (text or calls or request.judging):
            raise LimitReached(f"the model's reply {reading.stop.value} while it was thinking")
    message = {"role": "assistant", "content": None if calls else "", **message}
    return Reply(text, message, calls, cut_off=reading.stop is not None, usage=usage)


def _function(tool: Tool) -> dict[str, Any]:
    function = vars(tool) | {"parameters": repaired(tool.parameters)}
    return {"type": "function", "function": function}
