"""The value of the `workspace` fixture."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pytest_armeval.errors import TrialError
from pytest_armeval.tasks.grading import check_disk, protect
from pytest_armeval.trial.context import ControllerClient
from pytest_armeval.workspace.sandbox import Result
from pytest_armeval.workspace.workspace import Workspace


@dataclass(eq=False, repr=False)
class WorkspaceView:
    """A test's commands grade the agent, so the protected files are put back around them.

    What the test itself has written, such as a hidden test, is left as it is. `restored` are the
    agent's files that any command did not see.
    """

    _workspace: Workspace
    _client: ControllerClient
    _has_agent: bool
    _protected: Sequence[str] | None
    restored: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.path, self._agent_worked = self._workspace.path, False
        self._own: set[str] = set()
        self._stamps = self._workspace.checkout.scan() if self._has_agent else {}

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
