"""What a program did: chat messages from its output, and tool calls from its session files.

Those hold what its output leaves out: subagents' calls, exit codes, and calls that never ended.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pytest_armeval.agents.actions import actions_of
from pytest_armeval.records import Action, Message
from pytest_armeval.workspace.workspace import Workspace


class Log:
    """`ended` is set by the event that closes a turn, and `failure` by one that reports a fault.

    `stray` is the last line that was no event, such as a request to log in. `final` is the answer
    where the program names it.
    """

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.events: list[object] = []
        self.ended = False
        self.stray = self.final = ""
        self._source: object = None
        self.failure: str | None = None

    @property
    def answer(self) -> str:
        said = (m["content"] for m in reversed(self.messages) if m["role"] == "assistant")
        return self.final or str(next(filter(None, said), ""))

    def say(self, text: str) -> None:
        if text:
            self.messages.append({"role": "assistant", "content": text})

    def go_on(self, text: str, source: object = None, joint: str = "\n\n") -> None:
        """Add to the message in progress, unless the text has another reply as its `source`."""
        if source != self._source:
            self._source = source
            self.say(text)
        elif text:
            message = self._reply()
            message["content"] = joint.join(filter(None, (message["content"], text)))

    def call(self, id: str, name: str, arguments: object) -> None:
        function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
        calls = self._reply().setdefault("tool_calls", [])
        calls.append({"id": id, "type": "function", "function": function})

    def result(self, id: str, output: object) -> None:
        self.messages.append({"role": "tool", "tool_call_id": id, "content": _text(output)})

    def _reply(self) -> Message:
        if not self.messages or self.messages[-1]["role"] != "assistant":
            self.messages.append({"role": "assistant", "content": None})
        return self.messages[-1]


def _text(output: object) -> str:
    match output:
        case None:
            return ""
        case str():
            return output
        case list():
            return "\n".join(map(_text, output))
        case {"text": inner} | {"content": inner} | {"message": inner}:
            return _text(inner)
    return json.dumps(output, ensure_ascii=False)


@dataclass(frozen=True)
class Step:
    """A tool call. One with no `name` only wraps others. `folder` is where its shell was."""

    id: str
    name: str
    arguments: object
    folder: str = ""
    ok: bool | None = None
    time: str = ""

    def actions(self, top: str) -> list[Action]:
        return actions_of(self.name, self.arguments, self.ok, top, self.folder) if self.name else []


@dataclass(frozen=True)
class Outcome:
    """How the latest step with this id went. `steps` stand in if it was never logged."""

    id: str
    ok: bool | None
    steps: Sequence[Step] = ()


StepReader = Callable[[Any], Iterable[Step | Outcome]]


def json_lines(glob: str) -> Callable[[Workspace], Iterator[list[Any]]]:
    """The events of each file under the home that matches."""

    def sessions(workspace: Workspace) -> Iterator[list[Any]]:
        for path in sorted(workspace.home.glob(glob)):
            with suppress(OSError):
                text = workspace.read(path.relative_to(workspace.home), home=True)
                yield [*events_in(text.split("\n"))]

    return sessions


def events_in(lines: Iterable[str | bytes]) -> Iterator[Any]:
    for line in lines:
        with suppress(ValueError, RecursionError):
            yield json.loads(line)


def steps_of(sessions: Iterable[Iterable[Any]], read: StepReader) -> list[Step]:
    """The steps of an agent and its subagents, by time."""
    steps: list[Step] = []
    for events in sessions:
        # The session of a forked subagent begins with a copy of its parent's.
        known = {(step.id, repr(step.arguments)) for step in steps}
        steps += [s for s in _in_session(events, read) if (s.id, repr(s.arguments)) not in known]
    return sorted(steps, key=lambda step: step.time)


def _in_session(events: Iterable[Any], read: StepReader) -> list[Step]:
    steps: list[Step] = []
    places: dict[str, range] = {}
    for event in events:
        for entry in read(event):
            if isinstance(entry, Step) or entry.id not in places:
                new = [entry] if isinstance(entry, Step) else entry.steps
                places[entry.id] = range(len(steps), len(steps) + len(new))
                steps += [replace(step, time=str(event.get("timestamp", ""))) for step in new]
            if isinstance(entry, Outcome):
                for place in places[entry.id]:
                    steps[place] = replace(steps[place], ok=entry.ok)
    return steps


def missing(others: Sequence[Step], steps: Sequence[Step], top: str) -> list[Step]:
    """Those of `others`, from another source, that `steps` lack by id and by what they do."""
    ids, other_ids = {step.id for step in steps}, {step.id for step in others}
    spare = Counter(_deed(step, top) for step in steps if step.id not in other_ids)
    lacking = []
    for step in others:
        if step.id not in ids:
            deed = _deed(step, top)
            spare[deed] -= 1
            lacking += [step] if spare[deed] < 0 else []
    return lacking


def _deed(step: Step, top: str) -> tuple[str, ...]:
    return next(((action.kind, action.text) for action in step.actions(top)), ())
