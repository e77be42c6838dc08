"""The value of the `workspace` fixture."""

from collections.abc import Callable, Sequence
from typing import Any

from pytest_armeval.errors import TrialError
from pytest_armeval.runner.line import TrialLine
from pytest_armeval.tasks.grading import protect
from pytest_armeval.workspace.sandbox import Result
from pytest_armeval.workspace.workspace import Workspace


class WorkspaceView:
    """A test's own commands grade the agent, so the protected files are put back around them."""

    def __init__(
        self,
        workspace: Workspace,
        line: TrialLine,
        *,
        has_agent: bool,
        agent_worked: Callable[[], bool],
        protected: Sequence[str] | None,
    ) -> None:
        self._workspace, self._line = workspace, line
        self._has_agent, self._agent_worked, self._protected = has_agent, agent_worked, protected
        self.path = workspace.path

    def run(self, command: str | Sequence[str], **options: Any) -> Result:
        """Run a command in the sandbox. Options: `stdin`, `env`, `timeout`."""
        with self._line.guard():
            # The command could be the model's text, or run its code.
            if self._has_agent and (problem := self._workspace.sandbox.problem):
                raise TrialError(f"workspace.run beside an agent needs a sandbox, but {problem}")
            if not self._agent_worked():
                return self._workspace.run(command, **options)
            undo = protect(self._workspace, self._protected, None)
            try:
                return self._workspace.run(command, **options)
            finally:
                undo()

    def diff(self) -> str:
        """What has changed since setup, as a unified diff."""
        with self._line.guard():
            return self._workspace.diff()

    def changed_files(self) -> list[str]:
        with self._line.guard():
            return self._workspace.changed_files()
