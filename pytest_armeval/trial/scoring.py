"""The values of the `judge` and `record_score` fixtures."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Real
from statistics import fmean
from typing import Any

from pytest_armeval.errors import TrialError
from pytest_armeval.judging.panel import Panel, checklist
from pytest_armeval.records import Answer, Judgement
from pytest_armeval.trial.context import ControllerClient


class Judge:
    """`asked` is set even if the judge then fails, so that the answer is kept for a resume."""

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
            judgement = score(question, reference, rubric, criteria, topics, diff)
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
    """Values recorded under one name count as their mean."""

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
