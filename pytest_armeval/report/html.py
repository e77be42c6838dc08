"""One self-contained page. Its data travels as JSON, which the scripts in page/ show as text."""

import base64
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.resources import files
from string import Template

from pytest_armeval.records import Details, dumps
from pytest_armeval.report import tables
from pytest_armeval.report.findings import findings, remarks, settling, unsettled
from pytest_armeval.report.model import ArmRow, Comparison, Report, TaskRow, TrialRow
from pytest_armeval.report.page.trial_text import GAP, trial_text
from pytest_armeval.text import shorten

# Characters of the trials' text. Each trial gets an even share of what the page has left.
PAGE_LIMIT = 30_000_000
_SHARES = (1000, 500_000)
# Characters of all tasks' prompts, of their references, and of each arm's diffs.
_HEAD_LIMIT = 2_000_000
_ASSETS = files(__package__) / "page"
_COMPARISONS = ("overall", "comparisons", "cell_comparisons")
_SCRIPTS = "dom data address selection marks plots align trials task grid questions ablation page"


def render_html(report: Report, details: Callable[[TrialRow], Details]) -> Iterator[str]:
    names = ("page.html", "page.css", *(f"{name}.js" for name in _SCRIPTS.split()))
    html, style, *scripts = ((_ASSETS / name).read_text(encoding="utf-8") for name in names)
    script = "".join(scripts)
    hashes = {"style_hash": _hash(style), "script_hash": _hash(script)}
    yield Template(html).substitute(
        hashes, style=style, script=script, data=_embedded(_data(report))
    )
    left = PAGE_LIMIT
    for index, trial in enumerate(report.trials):
        text = _embedded(trial_text(details(trial), _share(left, len(report.trials) - index)))
        left -= len(text)
        yield f'<script type="application/json" id="trial-{index}">{text}</script>\n'
    yield "</body>\n</html>\n"


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _embedded(data: object) -> str:
    """With no `<`, no text can end the script element that holds it."""
    return dumps(data).replace("<", r"\u003c")


def _share(characters: int, among: int) -> int:
    least, most = _SHARES
    return min(max(characters // max(among, 1), least), most)


def _data(report: Report) -> dict[str, object]:
    share = _share(_HEAD_LIMIT, len(report.tasks))
    return {
        **vars(report),
        "arms": [_arm(arm) for arm in report.arms],
        "tasks": [_task(task, share) for task in report.tasks],
        # As rows, without their keys, the trials take a third of the space.
        "fields": list(TrialRow.__annotations__),
        "trials": [tuple(vars(trial).values()) for trial in report.trials],
        **{key: [_comparison(report, each) for each in vars(report)[key]] for key in _COMPARISONS},
        "sections": [replace(section, comparisons=[]) for section in tables.sections(report)],
        "spending": tables.spending(report),
        "errors": tables.common_errors(report),
        "scorecard": tables.scorecard(report),
    }


def _arm(arm: ArmRow) -> ArmRow:
    share = _share(_HEAD_LIMIT, len(arm.changes))
    changes = tuple(shorten(diff, share, GAP) for diff in arm.changes)
    return replace(arm, changes=changes, text=shorten(arm.text, share, GAP))


def _task(task: TaskRow, share: int) -> TaskRow:
    prompt, reference = (t and shorten(t, share, GAP) for t in (task.prompt, task.reference))
    return replace(task, prompt=prompt, reference=reference)


def _comparison(report: Report, comparison: Comparison) -> dict[str, object]:
    """What would settle a question stands under that question."""
    gaps = reversed(unsettled(report, comparison))
    return {
        **vars(comparison),
        "findings": findings(comparison),
        "settling": {
            g.metric if g.metric in ("score", "cost") else "rule": settling(g) for g in gaps
        },
        "remarks": remarks(comparison),
        "measures": tables.measures(comparison),
    }
