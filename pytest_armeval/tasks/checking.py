"""`--armeval-check`: a task must fail untouched and pass with its solution, twice over."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from pytest_armeval.errors import TrialError
from pytest_armeval.tasks.folders import TaskFolder
from pytest_armeval.tasks.grading import Grade, run_grader
from pytest_armeval.workspace.patches import Misfit
from pytest_armeval.workspace.workspace import Workspace

OpenWorkspace = Callable[[], AbstractContextManager[Workspace]]
_OTHER_COPY = "an installed copy of the project and not the workspace's code"


def check_folder(folder: TaskFolder, open_workspace: OpenWorkspace) -> str | None:
    """How the task is broken or flaky, or None. One with no grader has only its setup to show."""
    try:
        if not folder.grader:
            with open_workspace():
                return None
        untouched = [attempt(folder, open_workspace, solved=False) for _ in range(2)]
        if all(grade.passed for grade in untouched):
            return f"passes untouched: the grader misses the fault, or tests {_OTHER_COPY}"
        if any(grade.passed for grade in untouched):
            return "is flaky: untouched, it both passed and failed"
        if not folder.solution:
            return "has no solution, so nothing shows that it can pass: add one"
        solved = [attempt(folder, open_workspace, solved=True) for _ in range(2)]
    except (TrialError, Misfit) as error:
        return f"is broken: {error}"
    failures = [grade for grade in solved if not grade.passed]
    if len(failures) == 1:
        return f"is flaky: with its solution it passed once, and once {failures[0].reason}"
    if not failures:
        return None
    unmoved = failures[0].started and failures[0].cases == untouched[0].cases
    hint = f" (just as untouched: it may test {_OTHER_COPY})" if unmoved else ""
    return f"fails with its solution: {failures[0].reason}{hint}"


def attempt(folder: TaskFolder, open_workspace: OpenWorkspace, *, solved: bool) -> Grade:
    """Grade a fresh workspace, as it is or with the solution."""
    with open_workspace() as workspace:
        if solved and folder.solution:
            workspace.checkout.apply(folder.solution.content, folder.solution.path)
        return run_grader(folder, workspace)
