"""A trial's text as the page shows it, cut to fit its share of the page."""

import json
import zlib
from collections.abc import Iterator
from itertools import accumulate, chain
from typing import Any, NamedTuple

from pytest_armeval.records import Details, Message, dumps
from pytest_armeval.text import shorten

GAP = "\n[... cut; the run's folder has it all ...]\n"
_SHORTEST_MESSAGE = 300
_LONGEST_ACTION = 600
# What an action takes in the page besides its text.
_ACTION_OVERHEAD = 25


class Piece(NamedTuple):
    """`kind` is prompt, answer, evidence, judge, diff, output, message or call."""

    kind: str
    title: str
    text: str


class ShownStep(NamedTuple):
    """An action, or the prompt that starts a turn. `rules` are those that it decided."""

    kind: str
    text: str
    ok: bool | None = None
    rules: tuple[str, ...] = ()


def trial_text(details: Details, share: int) -> dict[str, object]:
    """The first actions get up to half of the share, then comes the result, then the transcript."""
    messages = [piece for message in details.transcript for piece in _message(message)]
    steps = [step._replace(text=_brief(step.text)) for step in _steps(details, messages)]
    sizes = accumulate(len(step.text) + _ACTION_OVERHEAD for step in steps)
    fitting = [size for size in sizes if size <= share // 2]
    return {
        "steps": steps[: len(fitting)],
        "whole": len(fitting) == len(steps),
        "pieces": _pieces(list(_result(details)), messages, share - max(fitting, default=0)),
    }


def _steps(details: Details, messages: list[Piece]) -> list[ShownStep]:
    if details.actions is None:
        calls = (piece for piece in messages if piece.kind == "call")
        return [ShownStep("tool", f"{call.title}\n{call.text}") for call in calls]
    steps = [ShownStep(action.kind, action.text, action.ok) for action in details.actions]
    for rule, evidence in details.evidence.items():
        if (at := evidence.action) is not None and at < len(steps):
            steps[at] = steps[at]._replace(rules=(*steps[at].rules, rule))
    if steps:
        for at in range(len(details.turns) - 1, 0, -1):
            steps.insert(
                details.turns[at - 1].actions, ShownStep("prompt", details.turns[at].prompt)
            )
    return steps


def _brief(text: str) -> str:
    """The checksum keeps two actions apart that differ only in what was cut."""
    if len(text) <= _LONGEST_ACTION:
        return text
    checksum = zlib.crc32(text.encode(errors="surrogatepass"))
    return shorten(text, _LONGEST_ACTION, f" [... cut, checksum {checksum:08x} ...] ")


def _pieces(result: list[Piece], messages: list[Piece], share: int) -> list[Piece]:
    """The transcript gets what the result leaves, and a long one loses its middle messages."""
    if _size(result + messages) <= share:
        return result + messages
    reserved = min(_size(messages), share // 3)
    result = _fitted(result, share - reserved)
    left = max(share - _size(result), 0)
    ends = left // _SHORTEST_MESSAGE // 2
    if _size(messages) > left and len(messages) > 2 * ends + 1:
        messages[ends : len(messages) - ends] = [Piece("message", "", GAP.strip())]
    return result + _fitted(messages, left)


def _size(pieces: list[Piece]) -> int:
    return sum(map(len, chain.from_iterable(pieces)))


def _result(details: Details) -> Iterator[Piece]:
    for turn in details.turns:
        yield Piece("prompt", "", turn.prompt)
        yield Piece("answer", "", turn.text)
    for rule, evidence in details.evidence.items():
        yield Piece("evidence", rule, evidence.text)
    for judgement in details.judgements:
        scores = {"score": judgement.score, **judgement.criteria, **judgement.members}
        shown = (f"{name} {score:.0%}" for name, score in scores.items() if score is not None)
        yield Piece("judge", ", ".join(shown), judgement.reasoning)
    if details.diff:
        yield Piece("diff", "", details.diff)
    if details.output:
        yield Piece("output", "", details.output)


def _message(message: Message) -> Iterator[Piece]:
    if content := message.get("content"):
        parts = content if isinstance(content, list) else [content]
        texts = (part.get("text", part) if isinstance(part, dict) else part for part in parts)
        yield Piece("message", str(message.get("role")), "\n".join(map(_text, texts)))
    for call in message.get("tool_calls") or ():
        function = call.get("function", call)
        yield Piece("call", str(function.get("name")), _arguments(function.get("arguments", "")))


def _arguments(arguments: Any) -> str:
    """A lone argument as it is, and several as `name: value` lines, without JSON's escapes."""
    try:
        named = json.loads(arguments) if isinstance(arguments, str) else arguments
        if len(named) == 1:
            return _text(*named.values())
        return "\n".join(f"{name}: {_text(value)}" for name, value in named.items())
    except (ValueError, TypeError, AttributeError, RecursionError):
        return _text(arguments)


def _text(value: object) -> str:
    return value if isinstance(value, str) else dumps(value)


def _fitted(pieces: list[Piece], share: int) -> list[Piece]:
    """Cut the longest texts to one length, so that all together fit the share."""
    lengths = sorted(len(piece.text) for piece in pieces)
    for index, length in enumerate(lengths):
        even = max(share // (len(lengths) - index), len(GAP))
        if length > even:
            return [Piece(kind, title, shorten(text, even, GAP)) for kind, title, text in pieces]
        share -= length
    return pieces
