"""Grade a workspace with tests that the agent never saw and could not change."""

import re
import shlex
import time
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pytest_armeval.errors import LimitReached, TrialError, UsageError
from pytest_armeval.records import File, Patch
from pytest_armeval.tasks.folders import TaskFolder
from pytest_armeval.tasks.junit import Case, collected, first_unmet, merged, reporting
from pytest_armeval.workspace.failures import FULL_DISK
from pytest_armeval.workspace.globs import matcher
from pytest_armeval.workspace.patches import Misfit, touched
from pytest_armeval.workspace.sandbox import Result
from pytest_armeval.workspace.workspace import Workspace


def anywhere(names: str) -> tuple[str, ...]:
    return tuple(f"**/{name}" for name in names.split())


TEST_FILES = anywhere(
    "test_*.* *_test.* *.test.* *.spec.* *_spec.* *Test.* *Tests.* test.* tests.* test-*.*js"
)
TESTS = (
    *TEST_FILES,
    *anywhere("test tests spec __tests__ __mocks__ __snapshots__ testdata conftest.py"),
)
RUNNER_CONFIG = anywhere("""
    pytest.ini .pytest.ini pytest.toml .pytest.toml pyproject.toml setup.cfg tox.ini noxfile.py
    uv.toml .python-version Makefile makefile GNUmakefile justfile Justfile Taskfile.yml
    package.json .npmrc .yarnrc* jest.config.* jest.setup.* vitest.config.* vitest.setup.*
    vitest.workspace.* vite.config.* .mocharc* .taprc babel.config.* .babelrc* bunfig.toml
    Cargo.toml .cargo go.work .rspec Rakefile phpunit.xml* pom.xml .mvn mvnw gradlew
    build.gradle* settings.gradle*
""")
# What runs before the tests do, or in the runner's place. A task's own list never lifts these.
_STARTUP_HOOKS = (
    *anywhere("sitecustomize* usercustomize* __pycache__ *.dist-info *.egg-info"),
    *anywhere("site-packages pyvenv.cfg node_modules .venv"),
    *("pytest.py*", "pytest", "_pytest", "pluggy.py*", "pluggy", "unittest.py*", "unittest"),
)
OUT_OF_TIME = "the grader ran out of time"
_PYTEST_LOG = "pytest.log"
# A command that must leave a report: it names the report, or starts pytest or unittest.
_RUNS_TESTS = re.compile(
    r"""ARMEVAL_JUNIT | -m\ ?pytest\b | -m\ ?unittest\b(?![^;&\n]*>)
    | (^|[;&|(\n]|\b(run|exec)(\ -\S+)*\ )\s*(\w+=\S*\s+)*(\S*/)?py\.?test(\s|$)""",
    re.VERBOSE,
)
_FEIGNS_FULL_DISK = re.compile(f"{FULL_DISK.pattern}|ENOSPC|/dev/full", re.IGNORECASE)
_EXPECTS_FAILURE = re.compile(r"(^|\s)(!|if)\s|\|\||\$\?")
_ONLY_ASKS = re.compile(r"pytest\b[^;&|\n]* --(version|help|fixtures|markers)\b")
_SUMMARY = re.compile(
    r"\b[1-9]\d* (passed|passing|tests? collected)\b|^Ran [1-9]\d* tests? in |\[100%\]$", re.M
)
_ADDS_AN_EXIT = re.compile(r"^\+.*(exit|quit\(|kill|\bexec[lv])", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Grade:
    """`reason` says why it failed. `cases` are those of the grader's JUnit reports, if any.

    `restored` are the files of the agent's that were put back first.
    """

    passed: bool
    reason: str = ""
    output: str = ""
    cases: tuple[Case, ...] = ()
    started: bool = True
    seconds: float = 0.0
    restored: tuple[str, ...] = ()


def protect(
    workspace: Workspace,
    globs: Sequence[str] | None,
    solution: Patch | None = None,
    hidden: Sequence[File] = (),
    test_patch: Patch | None = None,
    keep: Container[str] = (),
) -> tuple[tuple[str, ...], Callable[[], None]]:
    """Take back what the agent or the arm did to the tests and their runner, and add hidden tests.

    With no globs: tests and their runners' config, less what the solution changes. Gives the
    changed files that were put back, and the way to undo it all.
    """
    solved = set(touched(solution, workspace.checkout.prefix)) if solution else set()
    listed = matcher(globs or ())
    usual = matcher((*_STARTUP_HOOKS, *((*TESTS, *RUNNER_CONFIG) if globs is None else ())))

    def is_protected(path: str) -> bool:
        return path not in keep and (listed(path) or (usual(path) and path not in solved))

    restored = tuple(filter(is_protected, workspace.changed_files()))
    return restored, workspace.restore(is_protected, hidden, test_patch)


def check_disk(workspace: Workspace, result: Result, tests: str) -> None:
    """Raises TrialError if a command failed on a full disk, unless tests or the agent feign one."""
    said = not result.ok and FULL_DISK.search(result.output)
    if said and not _FEIGNS_FULL_DISK.search(tests + workspace.diff()):
        raise TrialError(f"the disk was full during grading ({said[0]}): make room, or set TMPDIR")


def grade(folder: TaskFolder, workspace: Workspace) -> Grade:
    """Raises TrialError if the grader cannot start, unless that is the agent's doing."""
    may_exit = not folder.must_pass and _ADDS_AN_EXIT.search(workspace.diff())
    result = run_grader(folder, workspace)
    if not result.started and not (control := _without_agent(folder, workspace)).started:
        raise TrialError(f"{folder.task.origin}: {control.reason}")
    if result.passed and may_exit:
        # Tests that the solution itself adds are not asked of the agent.
        control = _without_agent(folder, workspace, solution=None, protect=None)
        summed_up = _SUMMARY.search(result.output) or not _SUMMARY.search(control.output)
        if len(result.cases) < len(control.cases) or (control.passed and not summed_up):
            reason = "the grader exited 0, but ran fewer tests than without the agent's change"
            return replace(result, passed=False, reason=reason)
    return result


def _without_agent(folder: TaskFolder, workspace: Workspace, **changes: Any) -> Grade:
    """The grade of the solution, or else of the base. `changes` are to the task, for its grader."""
    with workspace.throwaway():
        workspace.start_over()
        if folder.solution:
            with suppress(Misfit):
                workspace.checkout.apply(folder.solution.content)
        return run_grader(replace(folder, **changes), workspace)


def run_grader(folder: TaskFolder, workspace: Workspace) -> Grade:
    if not folder.grader:
        return Grade(True)
    try:
        restored, _ = protect(
            workspace, folder.protect, folder.solution, folder.hidden, folder.test_patch
        )
    except UsageError as error:
        raise TrialError(f"{folder.task.origin}: {error}") from None
    hidden = (file.content for file in (*folder.hidden, folder.test_patch) if file)
    tests = b"".join(hidden).decode(errors="replace")
    command, env, wrapper = reporting(folder.grader, tests, workspace.inside_home)
    # The log shows that pytest started, even from within a script.
    env["PYTEST_ADDOPTS"] += " -o " + shlex.quote(f"log_file={workspace.inside_home}/{_PYTEST_LOG}")
    start = time.monotonic()
    try:
        result = workspace.run(command, env=env, wrapper=wrapper)
    except LimitReached:
        return Grade(False, OUT_OF_TIME, restored=restored)
    seconds, reports = time.monotonic() - start, collected(workspace)
    cases = merged(reports)
    check_disk(workspace, result, tests)
    if not result.ok:
        how = f"exited {result.exit_code}" if result.started else "cannot start"
        reason = f"the grader {how}: {_failures(cases) or result.gist}"
    elif folder.must_pass:
        reason = first_unmet(folder.must_pass, cases) or ""
        reason += ": the grader reported no test in $ARMEVAL_JUNIT" if reason and not cases else ""
    else:
        pytest_started = (workspace.home / _PYTEST_LOG).exists()
        reason = _early_exit(folder.grader, result, reports[-1] if reports else (), pytest_started)
    return Grade(not reason, reason, result.output, cases, result.started, seconds, restored)


def _failures(cases: Sequence[Case]) -> str:
    failed = [case.id for case in cases if case.outcome == "failure"]
    return f"{len(failed)} failed, first {failed[0]}" if failed else ""


def _early_exit(grader: str, result: Result, cases: Sequence[Case], pytest_started: bool) -> str:
    """Why an exit code of 0 is not the test runner's own: the code under test can set it too."""
    runs_tests = _RUNS_TESTS.search(grader)
    if runs_tests and not _EXPECTS_FAILURE.search(grader) and (failures := _failures(cases)):
        return f"the grader exited 0, but {failures}"
    # A grader may send pytest's report elsewhere, and unittest writes none.
    ran = any(c.outcome != "skipped" for c in cases) if cases else _SUMMARY.search(result.output)
    if (runs_tests or pytest_started) and not ran and not _ONLY_ASKS.search(grader):
        return "the grader exited 0, but no test was seen to pass"
    return ""
