"""Reads what a reply used from its lines, as they pass."""

import json
from collections.abc import Iterator
from typing import Any, TypedDict

from pytest_armeval.models.completion import CHARACTERS_PER_TOKEN
from pytest_armeval.models.gateway_wire import Wire

# The text that is counted where a provider reports no usage, as when a stream is cut off.
_OUTPUT_KEYS = frozenset(
    ("text", "content", "delta", "arguments", "partial_json", "thinking", "reasoning_content")
)


class Tokens(TypedDict):
    """The counts that `Models.bill` takes."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cache_write_tokens: int


class Reading:
    """`finished`: the reply came to its proper end. `error`: the provider's, within the stream."""

    def __init__(self, wire: Wire, request_size: int) -> None:
        self.version: str | None = None
        self.finished = False
        self.error: str | None = None
        self._wire, self._request_size = wire, request_size
        self._usage: dict[str, Any] = {}
        self._characters = 0

    def feed(self, data: bytes) -> None:
        """Take one event's data, or a whole body."""
        try:
            value = json.loads(data)
        except (ValueError, RecursionError):
            self.finished |= data.strip() == b"[DONE]"
            return
        for event in value if isinstance(value, list) else [value]:
            if isinstance(event, dict):
                self._enter(event)

    def tokens(self) -> Tokens:
        count, written = self._count, 0
        if self._wire == "messages":
            cached, written = count("cache_read_input_tokens"), count("cache_creation_input_tokens")
            inputs, outputs = count("input_tokens") + cached + written, count("output_tokens")
        elif self._wire == "responses":
            cached = count("input_tokens_details", "cached_tokens")
            inputs, outputs = count("input_tokens"), count("output_tokens")
        elif self._wire == "chat":
            cached = count("prompt_tokens_details", "cached_tokens")
            inputs, outputs = count("prompt_tokens"), count("completion_tokens")
        else:
            cached = count("cachedContentTokenCount")
            inputs = count("promptTokenCount") + count("toolUsePromptTokenCount")
            outputs = count("candidatesTokenCount") + count("thoughtsTokenCount")
        if not (self.finished and inputs):
            outputs = max(outputs, self._characters // CHARACTERS_PER_TOKEN)
        return {
            "input_tokens": inputs or self._request_size // CHARACTERS_PER_TOKEN,
            "output_tokens": outputs,
            "cached_tokens": cached,
            "cache_write_tokens": written,
        }

    def _enter(self, event: dict[str, Any]) -> None:
        inner = event.get("response") or event.get("message")
        reply = inner if isinstance(inner, dict) else event
        usage = reply.get("usage") or reply.get("usageMetadata")
        if isinstance(usage, dict):
            # Counts are running totals, and a later event may leave some out.
            self._usage |= {name: value for name, value in usage.items() if value}
        if isinstance(version := reply.get("model") or reply.get("modelVersion"), str):
            self.version = version
        if error := reply.get("error") or (event if event.get("type") == "error" else None):
            self.error = json.dumps(error)
        match event:
            case (
                {"type": "message_stop" | "message" | "response.completed" | "response.incomplete"}
                | {"object": "response"}
                | {"choices": [{"finish_reason": str()}, *_]}
                | {"candidates": [{"finishReason": str()}, *_]}
                | {"promptFeedback": {"blockReason": str()}}
            ):
                self.finished = True
        # The Responses protocol repeats each text in several closing events.
        if self._wire != "responses" or "delta" in event or reply.get("object") == "response":
            self._characters += sum(map(len, _output(event)))

    def _count(self, *path: str) -> int:
        value: Any = self._usage
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return max(value, 0) if isinstance(value, int) else 0


def _output(event: object) -> Iterator[str]:
    stack: list[tuple[str, object]] = [("", event)]
    while stack:
        match stack.pop():
            case key, str(text) if key in _OUTPUT_KEYS:
                yield text
            case _, dict(mapping):
                stack.extend(mapping.items())
            case key, list(items):
                stack.extend((key, item) for item in items)
