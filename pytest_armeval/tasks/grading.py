"""Grade a workspace with tests that the agent never saw and could not change."""

import re
import shlex
import time
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pytest_armeval.errors import LimitReached, TrialError
from pytest_armeval.records import Patch
from pytest_armeval.tasks.folders import TaskFolder
from pytest_armeval.tasks.junit import Case, first_unmet, read_cases
from pytest_armeval.workspace.globs import matcher
from pytest_armeval.workspace.patches import Misfit, touched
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
_RUNNER_CONFIG = anywhere("""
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
_NOT_STARTED = re.compile(
    r"""^\S*python[\d.]*:\ (No\ module\ named|can't\ open\ file)
    | ^ERROR:\ (file\ or\ directory\ not\ found|usage:) | ^error:\ Failed\ to\ spawn
    | ^\ +requireStack:\ \[\]$ | ^Could\ not\ find\ '
    | ^npm\ \S+\ Missing\ script | ^make:\ \*\*\*\ (No\ rule\ to\ make|.*Error\ 127$)""",
    re.MULTILINE | re.VERBOSE,
)


@dataclass(frozen=True)
class Grade:
    """`reason` says why it failed. `cases` are those of the grader's JUnit report, if any."""

    passed: bool
    reason: str = ""
    output: str = ""
    cases: tuple[Case, ...] = ()
    started: bool = True
    seconds: float = 0.0


def protect(
    workspace: Workspace,
    globs: Sequence[str] | None,
    solution: Patch | None,
    keep: Container[str] = (),
) -> Callable[[], None]:
    """Take back what the agent or the arm did to the tests and their runner. Gives the undo.

    With no globs: tests and their runners' config, less what the solution changes.
    """
    solved = set(touched(solution, workspace.checkout.prefix)) if solution else set()
    listed = matcher(globs or ())
    usual = matcher((*_STARTUP_HOOKS, *((*TESTS, *_RUNNER_CONFIG) if globs is None else ())))
    return workspace.restore(
        lambda path: path not in keep and (listed(path) or (usual(path) and path not in solved))
    )


def grade(folder: TaskFolder, workspace: Workspace) -> Grade:
    """Raises TrialError if the grader cannot start, unless that is the agent's doing."""
    result = run_grader(folder, workspace)
    if not result.started:
        workspace.start_over()
        if folder.solution:
            with suppress(Misfit):
                workspace.checkout.apply(folder.solution.content)
        if not (again := run_grader(folder, workspace)).started:
            raise TrialError(f"{folder.task.origin}: {again.reason}")
    return result


def run_grader(folder: TaskFolder, workspace: Workspace) -> Grade:
    if not folder.grader:
        return Grade(True)
    protect(workspace, folder.protect, folder.solution)
    workspace.checkout.overlay(folder.hidden)
    report = f"{workspace.inside_home}/junit.xml"
    env = {"ARMEVAL_JUNIT": report, "PYTEST_ADDOPTS": shlex.quote(f"--junitxml={report}")}
    start = time.monotonic()
    try:
        result = workspace.run(folder.grader, env=env)
    except LimitReached:
        return Grade(False, OUT_OF_TIME)
    try:
        cases = read_cases(workspace.read(report, home=True))
    except (OSError, ValueError):
        cases = ()
    if not result.ok:
        started = result.exit_code not in (126, 127) and not _NOT_STARTED.search(result.stderr)
        how = f"exited {result.exit_code}" if started else "cannot start"
        failed = [case.id for case in cases if case.outcome == "failure"]
        why = f"{len(failed)} failed, first {failed[0]}" if failed else result.gist
        return Grade(False, f"the grader {how}: {why}", result.output, cases, started)
    unmet = first_unmet(folder.must_pass, cases)
    if unmet and not cases:
        unmet += ": the grader reported no test in $ARMEVAL_JUNIT"
    return Grade(not unmet, unmet or "", result.output, cases, seconds=time.monotonic() - start)
