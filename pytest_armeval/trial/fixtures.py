"""What a test is given as `judge`, `record_score` and `workspace`."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from numbers import Real
from statistics import fmean
from typing import Any

from pytest_armeval.errors import TrialError
from pytest_armeval.judging.panel import Panel, checklist
from pytest_armeval.records import Answer, Judgement
from pytest_armeval.tasks.grading import check_disk, protect
from pytest_armeval.trial.context import ControllerClient
from pytest_armeval.workspace.sandbox import Result
from pytest_armeval.workspace.workspace import Workspace


class Judge:
    """The `judge` fixture. `asked` is set even if it fails, to keep the answer for a resume."""

    def __init__(self, panel: Callable[[], Panel], client: ControllerClient) -> None:
        self._panel, self._client = panel, client
        self.judgements: list[Judgement] = []
        self.asked = False

    def score(
        self,
        answer: Answer | str,
        reference: str | None = None,
        rubric: str | None = None,
        question: str | None = None,
        criteria: Sequence[str] | Mapping[str, str] | None = None,
        *,
        topics: Sequence[str] = (),
        diff: str | None = None,
    ) -> Judgement:
        """Judge an answer. The question defaults to the prompt that it answers."""
        with self._client.guard():
            if not isinstance(answer, Answer | str):
                raise TrialError(
                    f"judge.score takes an answer or text, not {type(answer).__name__}"
                )
            self.asked = True
            question = question or (answer.prompt if isinstance(answer, Answer) else None)
            score = partial(self._panel().score, self._client.meter.complete, str(answer))
            given = {"question": question, "reference": reference, "rubric": rubric, "diff": diff}
            judgement = score(criteria=criteria, topics=topics, **given)
        self.judgements.append(judgement)
        return judgement

    def checklist(self, statements: Sequence[str], **work: Any) -> None:
        """Score the share of these that hold. `work` is as for `Panel.holds`."""
        with self._client.guard():
            self.asked = True
            holds, complete = self._panel().holds, self._client.meter.complete
            answers = {each: holds(complete, each, **work) for each in statements}
            self.judgements.append(checklist(answers))


class Scores:
    """The `record_score` fixture. Values under one name count as their mean."""

    def __init__(self, client: ControllerClient) -> None:
        self._client = client
        self._values: defaultdict[str, list[float]] = defaultdict(list)

    def __call__(self, value: float, name: str = "score") -> None:
        with self._client.guard():
            if not isinstance(value, Real) or not math.isfinite(value):
                raise TrialError(f"record_score takes a finite number, not {value!r}")
            if name == "score" and not 0 <= float(value) <= 1:
                raise TrialError(f"a score is from 0 to 1, not {value}; name= records a metric")
        self._values[str(name)].append(float(value))

    def means(self) -> dict[str, float]:
        return {name: fmean(values) for name, values in self._values.items()}


@dataclass(eq=False, repr=False)
class WorkspaceView:
    """The `workspace` fixture. Around its commands, the agent's edits to tests are undone.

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
