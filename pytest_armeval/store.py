"""Stored runs: one folder each under `.armeval/runs`, safe to read while another run writes."""

import fcntl
import os
import secrets
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pytest_armeval.errors import UsageError
from pytest_armeval.records import Details, Ending, Plan, Run, Schedule, Trial, TrialKey
from pytest_armeval.records.codec import dumps, loads

FORMAT = 1
FOLDER = ".armeval"
T = TypeVar("T")


@dataclass(frozen=True)
class _Header:
    format: int


@dataclass(frozen=True)
class _Line:
    """A line of trials.jsonl: the result, and the offset of its details in details.jsonl."""

    trial: Trial
    details: int | None = None


def new_run_id() -> str:
    return time.strftime("%Y%m%d-%H%M%S-", time.gmtime()) + secrets.token_hex(2)


def write_file(path: Path, text: str) -> None:
    """Replace a file at once, so that a crash or a full disk leaves the old one whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8", errors="replace", newline="")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def total(amounts: Iterable[float | None]) -> float | None:
    """A sum of dollars, unknown if any of them is."""
    known = 0.0
    for amount in amounts:
        if amount is None:
            return None
        known += amount
    return known


class RunFolder:
    """One stored run. Its writer appends; a torn line loses that trial alone."""

    def __init__(self, path: Path, scrub: Callable[[str], str] = str) -> None:
        """`scrub` takes keys out of each line before it is written."""
        self.path, self._scrub = path, scrub
        self._lock: int | None = None
        self._offsets: dict[TrialKey, int | None] | None = None

    def begin(self, plan: Plan, schedule: Schedule) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"run {plan.run} is still going in another process") from None
        self._lines()
        write_file(self.path.parent.parent / ".gitignore", "*\n")
        write_file(self.path / "plan.json", dumps(plan))
        write_file(self.path / "schedule.json", dumps(schedule))
        self.end(Ending(stopped="it did not finish"))
        write_file(self.path / "format.json", dumps(_Header(FORMAT)))

    def release(self) -> None:
        """Let another process resume the run."""
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def append(self, trial: Trial, details: Details | None = None) -> None:
        offset = self._append("details.jsonl", details) if details else None
        self._append("trials.jsonl", _Line(trial, offset))
        if self._offsets is not None:
            self._offsets[trial.key] = offset

    def end(self, ending: Ending) -> None:
        write_file(self.path / "ending.json", dumps(ending))

    def plan(self) -> Plan:
        version = self._read(_Header, "format.json").format
        if version > FORMAT:
            raise UsageError(f"{self.path} is stored in format {version}; upgrade pytest-armeval")
        return self._read(Plan, "plan.json")

    def load(self) -> Run:
        plan, schedule = self.plan(), self._read(Schedule, "schedule.json")
        history = self.history()
        latest = {trial.key: trial for trial in history}
        return Run(
            plan=plan,
            schedule=schedule,
            trials=tuple(latest[key] for key in schedule.trials if key in latest),
            ending=self._read(Ending, "ending.json"),
            paid_usd=total(trial.paid_usd for trial in history),
            charged_usd=sum(trial.charged_usd for trial in history),
        )

    def history(self) -> list[Trial]:
        """Every result, in the order of writing."""
        return [line.trial for line in self._lines()]

    def written(self) -> float:
        """When the last result was added; 0 if none was."""
        with suppress(OSError):
            return (self.path / "trials.jsonl").stat().st_mtime
        return 0.0

    def details(self, key: TrialKey) -> Details:
        """A trial's text, read from disk on each call; empty if it has none."""
        if self._offsets is None:
            self._lines()
        offset = (self._offsets or {}).get(key)
        if offset is not None:
            with suppress(OSError, ValueError), (self.path / "details.jsonl").open("rb") as file:
                file.seek(offset)
                return loads(Details, file.readline())
        return Details()

    def _lines(self) -> list[_Line]:
        lines = []
        with suppress(FileNotFoundError), (self.path / "trials.jsonl").open("rb") as file:
            for text in file:
                with suppress(ValueError):
                    lines.append(loads(_Line, text))
        self._offsets = {line.trial.key: line.details for line in lines}
        return lines

    def _append(self, name: str, record: object) -> int:
        with (self.path / name).open("a+b") as file:
            end = file.tell()
            if end and os.pread(file.fileno(), 1, end - 1) != b"\n":
                end += file.write(b"\n")
            file.write(self._scrub(dumps(record)).encode() + b"\n")
        return end

    def _read(self, kind: type[T], name: str) -> T:
        try:
            return loads(kind, (self.path / name).read_bytes())
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise UsageError(f"{self.path / name} is not a readable stored run: {cause}") from None


class Store:
    """The runs of one project."""

    def __init__(self, root: Path) -> None:
        self.path = root / FOLDER / "runs"

    def folder(self, run: str) -> RunFolder:
        return RunFolder(self.path / run)

    def runs(self) -> list[RunFolder]:
        """Oldest first. An id tells the second; within it, the plan's age decides."""
        headers = self.path.glob("*/format.json")
        ordered = sorted(headers, key=lambda path: (path.parent.name[:15], path.stat().st_mtime_ns))
        return [RunFolder(path.parent) for path in ordered]

    def find(self, name: str) -> RunFolder:
        """By id, a unique start of one, `last`, or the path of a run's folder."""
        if (Path(name) / "format.json").is_file():
            return RunFolder(Path(name).resolve())
        runs = self.runs()
        found = runs[-1:] if name == "last" else [r for r in runs if r.path.name.startswith(name)]
        if len(found) == 1:
            return found[0]
        choices = ", ".join(run.path.name for run in (found or runs)[-10:]) or "none"
        problem = "is ambiguous" if found else "was not found"
        raise UsageError(f"run {name!r} {problem} in {self.path}; stored runs: {choices}")
