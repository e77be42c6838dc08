"""The value of the `workspace` fixture."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pytest_armeval.errors import TrialError
from pytest_armeval.tasks.grading import check_disk, protect
from pytest_armeval.trial.context import ControllerClient
from pytest_armeval.workspace.sandbox import Result
from pytest_armeval.workspace.workspace import Workspace


class WorkspaceView:
    """A test's commands grade the agent, so the protected files are put back around them.

    What the test itself has written, such as a hidden test, is left as it is. `restored` are the
    agent's files that any command did not see.
    """

    def __init__(
        self,
        workspace: Workspace,
        client: ControllerClient,
        has_agent: bool,
        protected: Sequence[str] | None,
    ) -> None:
        self._workspace, self._client = workspace, client
        self._has_agent, self._protected = has_agent, protected
        self._agent_worked = False
        self._own: set[str] = set()
        self._stamps = workspace.checkout.scan() if has_agent else {}
        self.path = workspace.path
        self.restored: tuple[str, ...] = ()

    @contextmanager
    def agent_turn(self) -> Iterator[None]:
        self._own |= self._written()
        self._agent_worked = True
        yield
        self._own -= self._written()

    def run(self, command: str | Sequence[str], **options: Any) -> Result:
        """Run a command in the sandbox. Options: `stdin`, `env`, `timeout`."""
        with self._client.guard():
            # The command could be the model's text, or run its code.
            if self._has_agent and (problem := self._workspace.sandbox.problem):
                raise TrialError(f"workspace.run beside an agent needs a sandbox, but {problem}")
            if not self._agent_worked:
                return self._workspace.run(command, **options)
            self._own |= self._written()
            before = self._stamps.keys()
            restored, undo = protect(self._workspace, self._protected, keep=self._own)
            self.restored = tuple(sorted({*self.restored, *restored}))
            try:
                result = self._workspace.run(command, **options)
            finally:
                undo()
                self._own |= self._written() - before
            check_disk(self._workspace, result, str(command))
            return result

    def _written(self) -> set[str]:
        """The files that have changed since this was last asked."""
        before, self._stamps = self._stamps, self._workspace.checkout.scan()
        return {path for path, stamp in self._stamps.items() if before.get(path) != stamp}

    def diff(self) -> str:
        """What has changed since setup, as a unified diff."""
        with self._client.guard():
            return self._workspace.diff()

    def changed_files(self) -> list[str]:
        with self._client.guard():
            return self._workspace.changed_files()
