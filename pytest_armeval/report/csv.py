"""One row a trial, for a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator

from pytest_armeval.records import Details
from pytest_armeval.report.model import Report, TrialRow
from pytest_armeval.report.text import plain, shorten

_FIELDS = (
    *("task", "arm", "cell", "repeat", "status", "score", "judge_score"),
    *("cost_usd", "tokens", "turns", "seconds", "delivered", "reused", "error"),
)
# Excel holds 32,767 characters in a cell.
_LONGEST = 32_000
# Some spreadsheets trim white space first, and some take the full-width signs too.
_FORMULA = re.compile(r"[\s\ufeff]*[-+=@\uff0d\uff0b\uff1d\uff20]")


def render_csv(report: Report, details: Callable[[TrialRow], Details]) -> Iterator[str]:
    tasks = {task.id: task for task in report.tasks}
    metrics = sorted({name for trial in report.trials for name in trial.metrics})
    recorded = [f"metric:{name}" for name in metrics]
    # Without the byte-order mark, Excel reads the file in a legacy encoding.
    yield "\ufeff" + _line(["run", *_FIELDS, "category", "difficulty", *recorded, "answer"])
    for trial in report.trials:
        task, turns = tasks[trial.task], details(trial).turns
        yield _line(
            [
                report.run,
                *(vars(trial)[name] for name in _FIELDS),
                task.category,
                task.difficulty,
                *map(trial.metrics.get, metrics),
                turns[-1].text if turns else None,
            ]
        )


def _line(values: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(_text(each) if isinstance(each, str) else each for each in values)
    return line.getvalue()


def _text(text: str) -> str:
    text = shorten(plain(text), _LONGEST)
    return f"'{text}" if _FORMULA.match(text) else text
