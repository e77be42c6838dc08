"""A Claude Code or Codex log as actions, read line by line and as far as it can be.

Each program has two formats: its session files, and what it prints when it is asked for JSON.
"""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import zstandard

from pytest_armeval.agents.programs import claude, codex
from pytest_armeval.agents.programs.log import Outcome, Step, steps_of
from pytest_armeval.records import Action

MAX_LINE_MEGABYTES = 8
# What can be wrong with a log, as the end of a sentence.
NOT_JSON = "with lines that are not JSON"
TOO_LONG = f"with lines over {MAX_LINE_MEGABYTES} MB"
CUT = "cut short"
UNREADABLE = "unreadable"
# A resumed session starts with a snapshot for each earlier prompt.
_HEAD_EVENTS = 5000
_CODEX_TYPES = ("session_meta", "turn_context", "response_item", "event_msg", "thread.started")


class Origin(NamedTuple):
    """`parent` is the session that started this one as a subagent."""

    cwd: object = None
    id: object = None
    parent: object = None


@dataclass(frozen=True)
class LogFile:
    path: Path
    origin: Origin

    @property
    def folder(self) -> str:
        """Where its session was started. Empty if it does not say."""
        cwd = self.origin.cwd
        return cwd if isinstance(cwd, str) and cwd.startswith("/") and "\0" not in cwd else ""


@dataclass(frozen=True)
class _LoggedStep(Step):
    """It keeps its `deeds` in place of its arguments, which may be whole files."""

    deeds: tuple[Action, ...] = ()
    place: str = ""


def open_log(path: Path) -> LogFile | None:
    """From its first events. None if it is not a log of Claude Code or Codex."""
    found = None
    for _, event in itertools.islice(_events(path, set()), _HEAD_EVENTS):
        if origin := origin_of(event):
            if isinstance(origin.cwd, str):
                return LogFile(path, origin)
            found = found or LogFile(path, origin)
    return found


def read_session(
    logs: Sequence[LogFile], top: str, faults: Mapping[Path, set[str]]
) -> list[tuple[Action, str]]:
    """The actions of a log and of its subagents' logs, each with its file and line.

    `faults` gains what is wrong with each file.
    """

    def logged(step: Step, place: str) -> _LoggedStep:
        deeds = replace(step, folder=step.folder or logs[0].folder).actions(top)
        return _LoggedStep(step.id, step.name, None, deeds=tuple(deeds), place=place)

    def read(event: Any) -> Iterator[Step | Outcome]:
        for entry in (*claude.steps_in(event), *codex.steps_in(event)):
            if isinstance(entry, Step):
                yield logged(entry, event["place"])
            else:
                yield replace(entry, steps=[logged(step, event["place"]) for step in entry.steps])

    files = (_placed(log.path, faults[log.path], timed=len(logs) > 1) for log in logs)
    return [
        # A command's failure says nothing of the reads in its line.
        (action if index else replace(action, ok=step.ok), step.place)
        for step in cast(list[_LoggedStep], steps_of(files, read))
        for index, action in enumerate(step.deeds)
    ]


def _placed(path: Path, faults: set[str], *, timed: bool) -> Iterator[dict[str, Any]]:
    """Unless they are `timed`, to be merged with other files, events keep the order of lines."""
    running = False
    for number, event in _events(path, faults):
        if isinstance(event, dict):
            if (state := is_running(event)) is not None:
                running = state
            yield event | {"place": f"{path}:{number}"} | ({} if timed else {"timestamp": ""})
    if running:
        faults.add(CUT)


def _events(path: Path, faults: set[str]) -> Iterator[tuple[int, Any]]:
    try:
        # Codex compresses its older sessions.
        opener: Any = zstandard.open if path.suffix == ".zst" else open
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            for number, line in enumerate(_lines(file, faults), 1):
                try:
                    data = json.loads(line) if line.strip() else []
                except (ValueError, RecursionError):
                    faults.add(NOT_JSON if line.endswith("\n") else CUT)
                    continue
                # With --output-format=json, Claude Code prints all its events as one list.
                yield from ((number, each) for each in (data if type(data) is list else [data]))
    except (OSError, zstandard.ZstdError):
        faults.add(UNREADABLE)


def _lines(file: IO[str], faults: set[str]) -> Iterator[str]:
    limit = MAX_LINE_MEGABYTES << 20
    while line := file.readline(limit):
        if len(line) < limit or line.endswith("\n"):
            yield line
            continue
        faults.add(TOO_LONG)
        while line and not line.endswith("\n"):
            line = file.readline(limit)
        yield ""


def origin_of(event: Any) -> Origin | None:
    """What an event tells of its session. None if it is no event of either program."""
    match event:
        case {"type": "session_meta", "payload": dict(meta)}:
            match meta.get("source"):
                case {"subagent": {"thread_spawn": {"parent_thread_id": parent}}}:
                    return Origin(meta.get("cwd"), meta.get("id"), parent)
            return Origin(meta.get("cwd"), meta.get("id"), meta.get("parent_thread_id"))
        case {"isSidechain": True, "agentId": agent, "sessionId": parent}:
            return Origin(event.get("cwd"), agent, parent)
        case {"type": "user" | "assistant", "message": _} | {"type": "system", "subtype": _}:
            return Origin(event.get("cwd"), event.get("sessionId"))
        case {"type": str(kind)} if kind in _CODEX_TYPES or kind.startswith(("item.", "turn.")):
            return Origin()
    return None


def is_running(event: Any) -> bool | None:
    """In printed output: True for the event that opens a turn, False for the one that ends it."""
    match event:
        case {"type": "system", "subtype": "init"} | {"type": "turn.started"}:
            return True
        case {"type": "result" | "turn.completed" | "turn.failed"}:
            return False
    return None
