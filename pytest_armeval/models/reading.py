"""Reads a reply in any protocol, whole or event by event: what it holds, and how it ended."""

import json
import re
from dataclasses import replace
from enum import Enum
from typing import Any

from pytest_armeval.models.failures import ProviderError, error_within
from pytest_armeval.models.prices import CHARACTERS_PER_TOKEN, Tokens, steps_of
from pytest_armeval.records import ToolCall


class StopReason(Enum):
    """Why a reply ended early."""

    LENGTH = "reached its token limit"
    FILTER = "was stopped by the provider's content filter"
    REFUSAL = "was refused"


# Each protocol's stop reasons, in lower case.
_STOPS = {
    StopReason.LENGTH: "length|model_length|max_(output_)?tokens|model_context_window_exceeded",
    StopReason.FILTER: "content_filter|sensitive|recitation|language",
    StopReason.REFUSAL: "refusal|(image_)?safety|blocklist|prohibited_content|spii|model_armor",
}
_BREAKDOWNS = r"(network_)?error|abort|insufficient_system_resource|(malformed|unexpected)_.*|other"


class ReplyParser:
    """Takes in one reply, piece by piece. `whole` is the last event, or the entire body.

    `events` omits keep-alives. It has `started` once the model writes, and `finished` at its end.
    """

    def __init__(self) -> None:
        self.version: str | None = None
        self.usage: dict[str, Any] = {}
        self.whole: dict[str, Any] = {}
        self.events = 0
        self.streamed = self.started = self.finished = self.has_text = False
        self.stop: StopReason | None = None
        self.reason = ""
        self.error: ProviderError | None = None
        self._characters = 0
        self._calls: dict[object, ToolCall] = {}

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [replace(call, arguments=call.arguments or "{}") for call in self._calls.values()]

    def feed(self, data: bytes) -> None:
        """Take one event's data, or a whole body."""
        try:
            value = json.loads(data)
        except (ValueError, RecursionError):
            self.finished |= self.started and data.strip() == b"[DONE]"
            return
        for event in value if isinstance(value, list) else [value]:
            if isinstance(event, dict) and event.get("type") not in ("ping", "keepalive"):
                self._enter(event)

    def steps(self, prompt_tokens: int) -> list[Tokens]:
        """What it used. A server that counts nothing must not get past the budget."""
        *earlier, last = steps_of(self.usage)
        if not (self.finished and last.input):
            written = max(last.output, self._characters // CHARACTERS_PER_TOKEN)
            last = replace(last, input=last.input or prompt_tokens, output=written)
        return [*earlier, last]

    def _enter(self, event: dict[str, Any]) -> None:
        self.events += 1
        self.whole = event
        inner = event.get("response") or event.get("message")
        reply = inner if isinstance(inner, dict) else event
        match reply:
            case (
                {"usage": dict(usage)}
                | {"usageMetadata": dict(usage)}
                | {"x_groq": {"usage": dict(usage)}}
            ):
                # Counts are running totals, and a later event may leave some out.
                self.usage = usage | self.usage | {k: v for k, v in usage.items() if v}
        if isinstance(version := reply.get("model") or reply.get("modelVersion"), str):
            self.version = version or self.version
        if reply.get("error") or event.get("type") in ("error", "response.failed"):
            self.error = self.error or error_within(reply.get("error") or event)
        match event:
            case {"choices": [dict(choice), *_]}:
                self._chat(choice)
            case {"candidates": [dict(candidate), *_]}:
                self._gemini(candidate)
            case {"promptFeedback": {"blockReason": str(reason)}}:
                self.stop, self.reason, self.finished = StopReason.REFUSAL, reason, True
            case {"type": str(kind)} if kind.startswith("response."):
                self._responses(event)
            case {"object": "response"}:
                self._response(event)
            case _:
                self._messages(event)

    def _chat(self, choice: dict[str, Any]) -> None:
        whole = isinstance(choice.get("message"), dict) and "delta" not in choice
        if isinstance(message := choice.get("delta") or choice.get("message"), dict):
            self._write(text_of(message.get("content")))
            self._write(message.get("reasoning_content") or message.get("reasoning"), shown=False)
            if message.get("refusal"):
                self.stop, self.reason = StopReason.REFUSAL, "refusal"
            for place, call in enumerate(_objects(message.get("tool_calls"))):
                if isinstance(function := call.get("function"), dict):
                    key = place if whole else str(call.get("index", call.get("id")))
                    self._call(key, call.get("id"), function.get("name"), function.get("arguments"))
        if choice.get("error"):
            self.error = error_within(choice["error"])
        self._end(choice.get("finish_reason"))
        self.finished |= whole

    def _gemini(self, candidate: dict[str, Any]) -> None:
        content = candidate.get("content")
        for part in _objects(content.get("parts") if isinstance(content, dict) else None):
            self._write(part.get("text"), shown=not part.get("thought"))
            if isinstance(call := part.get("functionCall"), dict):
                key = len(self._calls)
                self._call(key, call.get("id") or f"call_{key}", call.get("name"), call.get("args"))
        self._end(candidate.get("finishReason"))

    def _messages(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "content_block_start", "index": int(index), "content_block": dict(block)}:
                self._block(index, block)
            case {"type": "content_block_delta", "index": int(index), "delta": dict(delta)}:
                self._block(index, delta)
            case {"type": "message_delta", "delta": {"stop_reason": reason}}:
                self._end(reason)
            case {"type": "message_stop"}:
                self.finished = True
            case {"type": "message"} | {"stop_reason": str()}:
                for index, block in enumerate(_objects(event.get("content"))):
                    self._block(index, block)
                self._end(event.get("stop_reason") or "end_turn")

    def _block(self, index: int, block: dict[str, Any]) -> None:
        self.started |= block.get("type") != "text"
        self._write(block.get("text"))
        self._write(block.get("thinking"), shown=False)
        if block.get("type") == "tool_use" or index in self._calls:
            arguments = block.get("input") or block.get("partial_json")
            self._call(index, block.get("id"), block.get("name"), arguments)

    def _responses(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "response.output_item.added", "item": {"type": kind}}:
                self.started |= kind != "message"
            case {"type": "response.output_item.done", "item": dict(item)}:
                self._item(item)
            case {"type": "response.completed" | "response.incomplete", "response": dict(response)}:
                self._response(response)
            case {"type": kind, "delta": delta}:
                self._write(delta, shown=kind == "response.output_text.delta")

    def _response(self, response: dict[str, Any]) -> None:
        for item in _objects(response.get("output")):
            self._item(item)
        details = response.get("incomplete_details")
        self._end((details.get("reason") if isinstance(details, dict) else None) or "completed")

    def _item(self, item: dict[str, Any]) -> None:
        """The Responses protocol repeats each item in several closing events."""
        if item.get("type") == "message":
            if not self.has_text:
                self._write(text_of(item.get("content")))
            if any(part.get("type") == "refusal" for part in _objects(item.get("content"))):
                self.stop, self.reason = StopReason.REFUSAL, "refusal"
        elif (id := item.get("call_id")) and str(id) not in self._calls:
            arguments = item.get("arguments") or item.get("action") or {"input": item.get("input")}
            self._call(str(id), id, item.get("name") or item.get("type"), arguments)

    def _write(self, text: object, *, shown: bool = True) -> None:
        if text and isinstance(text, str):
            self.started = True
            self.has_text |= shown and not text.isspace()
            self._characters += len(text)

    def _call(self, key: object, id: object, name: object, arguments: object) -> None:
        """Begin a tool call, or add to its arguments."""
        piece = arguments if isinstance(arguments, str) else arguments and json.dumps(arguments)
        known = self._calls.get(key, ToolCall(str(id or ""), "", ""))
        text = known.arguments + str(piece or "")
        self._calls[key] = ToolCall(known.id, known.name or str(name or ""), text)
        self._write(piece, shown=False)
        self.started = True

    def _end(self, reason: object) -> None:
        if not (reason and isinstance(reason, str)):
            return
        self.finished = True
        if re.fullmatch(_BREAKDOWNS, reason.lower()):
            self.error = self.error or ProviderError(500, f"its reply ended with {reason}")
        elif not self.stop:
            stops = (stop for stop, words in _STOPS.items() if re.fullmatch(words, reason.lower()))
            self.stop, self.reason = next(stops, None), reason


def text_of(content: object) -> str:
    """A message's text, which may come as a list of parts."""
    if isinstance(content, str):
        return content
    texts = (part.get("text") for part in _objects(content))
    return "".join(text for text in texts if isinstance(text, str))


def _objects(items: object) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
