"""Run a commit's tests with its fix and without it."""

import functools
import re
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_armeval.tasks.checking import attempt
from pytest_armeval.tasks.folders import TaskFolder
from pytest_armeval.tasks.grading import OUT_OF_TIME, Grade
from pytest_armeval.tasks.junit import Case
from pytest_armeval.tasks.mining.cases import title_of
from pytest_armeval.tasks.mining.history import Unfit
from pytest_armeval.workspace.factory import WorkspaceFactory

_GRACE_SECONDS = 10
_ERROR_LINE = re.compile(r"^(?:E +)?([\w.]*(?:Error|Exception)\b.*)", re.M)


@dataclass(frozen=True)
class Grading:
    """`fixed` are the ids of the tests that the fix made pass, `passed` the others' titles.

    `tests` are the files that hold the fixed ones, as far as the report tells.
    """

    grader: str
    fixed: tuple[str, ...]
    passed: frozenset[str]
    tests: tuple[str, ...]


@dataclass(frozen=True)
class Prover:
    workspaces: WorkspaceFactory
    hidden: tuple[str, ...]
    test_command: str
    timeout: float

    def prove(self, tests: Sequence[str], draft: Callable[[str], TaskFolder]) -> Grading:
        """`draft` gives the task with a grader. Unfit unless it passes with its solution alone."""
        running = tests
        while True:
            arguments = shlex.join(f"./{path}" if path[0] == "-" else path for path in running)
            grader = self.test_command.replace("{tests}", arguments)
            folder = draft(grader)
            recipe = self.workspaces.recipe(folder.task.start, (), self.hidden)
            fresh = functools.partial(self.workspaces.temporary, recipe, own=folder.folder.parent)
            started = time.monotonic()
            after = attempt(folder, functools.partial(fresh, self.timeout), solved=True)
            if after.passed:
                break
            # One file that needs a database or a fast machine need not cost the whole commit.
            failed = [case for case in after.cases if case.outcome in ("failure", "error")]
            failing = _files_of(failed, running)
            others = [path for path in running if path not in failing]
            if not (0 < len(others) < len(running) and "{tests}" in self.test_command):
                raise Unfit(f"fails with its own change: {_cause(after, failed)}")
            running = others
        # The time limit also covers putting back what setup left, which may be slow to copy.
        whole = time.monotonic() - started
        patience = min(self.timeout, _GRACE_SECONDS + whole + 5 * after.seconds)
        before = attempt(folder, functools.partial(fresh, patience), solved=False)
        if before.reason == OUT_OF_TIME:
            raise Unfit("hangs without its change, so each failed trial would use all its time")
        if before.passed:
            raise Unfit("passes without its change")
        unmoved = {case.id for case in after.cases if case.outcome != "passed"}
        unmoved |= {case.id for case in before.cases if case.outcome == "passed"}
        fixed = [case for case in after.cases if case.id not in unmoved]
        passed = {title_of(c.name) for c in after.cases} - {title_of(c.name) for c in fixed}
        ids = tuple(sorted({case.id for case in fixed}))
        return Grading(grader, ids, frozenset(passed), tuple(_files_of(fixed, running) or running))


def _files_of(cases: Sequence[Case], files: Sequence[str]) -> list[str]:
    """Each runner writes a test's file in its own way, but always with the file's name."""
    named = set(re.findall(r"[\w-]+", " ".join(f"{case.file} {case.id}" for case in cases)))
    return [path for path in files if Path(path).name.partition(".")[0] in named]


def _cause(grade: Grade, failed: Sequence[Case]) -> str:
    """With the first test's own error. For a file that cannot load, only the output has that."""
    message = failed[0].message.partition("\n")[0] if failed else ""
    if not (message and failed[0].outcome == "failure"):
        message = next(iter(_ERROR_LINE.findall(grade.output)), message)
    return grade.reason if message in grade.reason else f"{grade.reason}: {message}"
