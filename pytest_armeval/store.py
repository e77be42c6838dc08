"""Stored runs: one folder each under `.armeval/runs`, safe to read while another run writes."""

import fcntl
import math
import os
import secrets
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pytest_armeval.errors import UsageError
from pytest_armeval.records import (
    Details,
    Ending,
    Plan,
    Run,
    Schedule,
    Spend,
    Trial,
    TrialKey,
    dumps,
    loads,
    total,
)

FORMAT = 2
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


def _sum(records: Sequence[Spend | Trial]) -> Spend:
    charged = round(math.fsum(each.charged_usd for each in records), 10)
    return Spend(charged, total(each.paid_usd for each in records))


class RunFolder:
    """One stored run. Its writer appends; a torn line loses that trial alone."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._spend: int | None = None
        self._lock: int | None = None
        self._offsets: dict[TrialKey, int | None] | None = None

    def begin(self, plan: Plan, schedule: Schedule) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"run {plan.run} is still going in another process") from None
        # One line for all that was spent so far, which format 1 has only in its trials.
        write_file(self.path / "spend.jsonl", dumps(self.spend()) + "\n")
        self._spend = os.open(self.path / "spend.jsonl", os.O_WRONLY | os.O_APPEND)
        write_file(self.path.parent.parent / ".gitignore", "*\n")
        write_file(self.path / "plan.json", dumps(plan))
        write_file(self.path / "schedule.json", dumps(schedule))
        self.end(Ending(stopped="it did not finish"))
        write_file(self.path / "format.json", dumps(_Header(FORMAT)))

    def release(self) -> None:
        """Let another process resume the run."""
        handles, self._spend, self._lock = (self._spend, self._lock), None, None
        for handle in handles:
            if handle is not None:
                os.close(handle)

    def append(self, trial: Trial, details: Details | None = None) -> None:
        offset = self._append("details.jsonl", details) if details else None
        self._append("trials.jsonl", _Line(trial, offset))
        if self._offsets is not None:
            self._offsets[trial.key] = offset

    def add_spend(self, spend: Spend) -> None:
        """Unbuffered, so that a killed run's spending still counts when it is resumed."""
        if self._spend is not None:
            os.write(self._spend, dumps(spend).encode() + b"\n")

    def end(self, ending: Ending) -> None:
        write_file(self.path / "ending.json", dumps(ending))

    def format(self) -> int:
        version = self._read(_Header, "format.json").format
        if version > FORMAT:
            raise UsageError(f"{self.path} is stored in format {version}; upgrade pytest-armeval")
        return version

    def plan(self) -> Plan:
        self.format()
        return self._read(Plan, "plan.json")

    def schedule(self) -> Schedule:
        return self._read(Schedule, "schedule.json")

    def load(self) -> Run:
        plan, schedule, history = self.plan(), self.schedule(), self.history()
        latest, spend = {trial.key: trial for trial in history}, self.spend(history)
        trials = tuple(latest[key] for key in schedule.trials if key in latest)
        ending = self._read(Ending, "ending.json")
        return Run(plan=plan, schedule=schedule, trials=trials, ending=ending, **vars(spend))

    def spend(self, history: Iterable[Trial] | None = None) -> Spend:
        """The sum over all calls; over the trials of `history`, if those show more."""
        trials = list(self.history() if history is None else history)
        sums = [_sum(self._records(Spend, "spend.jsonl")), _sum(trials)]
        return max(sums, key=lambda spend: (spend.charged_usd, spend.paid_usd or 0.0))

    def latest(self) -> dict[TrialKey, Trial]:
        return {trial.key: trial for trial in self.history()}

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
        lines = self._records(_Line, "trials.jsonl")
        self._offsets = {line.trial.key: line.details for line in lines}
        return lines

    def _records(self, kind: type[T], name: str) -> list[T]:
        records = []
        with suppress(FileNotFoundError, NotADirectoryError), (self.path / name).open("rb") as file:
            for text in file:
                with suppress(ValueError):
                    records.append(loads(kind, text))
        return records

    def _append(self, name: str, record: object) -> int:
        with (self.path / name).open("a+b") as file:
            end = file.tell()
            if end and os.pread(file.fileno(), 1, end - 1) != b"\n":
                end += file.write(b"\n")
            file.write(dumps(record).encode() + b"\n")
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
