"""`armeval list`. Each run keeps its own lines, so that no trial is read to show them."""

from collections.abc import Iterator

from pytest_armeval.errors import UsageError
from pytest_armeval.report.model import Report, Summary
from pytest_armeval.store import RunFolder, Store
from pytest_armeval.text import count, dollars, one_line

LISTING = "listing.txt"


def render_listing(report: Report) -> str:
    cost = "cost unknown" if report.cost_usd is None else dollars(report.cost_usd)
    facts = [count(len(report.trials), "trial"), cost, f"exit {report.exit_code}"]
    if report.config.shard:
        facts.append(f"shard {report.config.shard}")
    lines = [f"{', '.join(facts)}, on {', '.join(cell.name for cell in report.cells)}"]
    if report.ablated:
        lines.append(f"{report.ablated}: {report.decision.headline}")
    for each in () if report.ablated else report.summaries:
        place = f" in {each.cell}" if len(report.cells) > 1 else ""
        results = ", ".join(_results(report, each))
        lines.append(f"{each.arm}{place}: {results}" if results else each.arm + place)
    return "".join(f"{one_line(line)}\n" for line in lines)


def _results(report: Report, summary: Summary) -> Iterator[str]:
    if summary.score is not None:
        yield f"score {summary.score:.2f}"
    if summary.cost_per_trial is not None:
        yield f"{dollars(summary.cost_per_trial)} a trial"
    for row in report.comparisons:
        if (row.cell, row.arm) == (summary.cell, summary.arm):
            yield row.verdict or "no verdict"
            if row.cost.verdict in ("cheaper", "dearer"):
                yield row.cost.verdict
            changed = [rule for rule in row.rules if rule.verdict not in (None, "inconclusive")]
            yield from (f"{rule.verdict} on {rule.id}" for rule in changed)


def run_lines(store: Store) -> Iterator[str]:
    folders = store.runs()
    if not folders:
        yield f"There are no runs in {store.path}."
    for folder in folders:
        first, *arms = _lines(folder)
        yield f"{folder.path.name}  {first}"
        yield from (f"  {arm}" for arm in arms)


def _lines(folder: RunFolder) -> list[str]:
    try:
        return (folder.path / LISTING).read_text("utf-8", "replace").rstrip("\n").split("\n")
    except FileNotFoundError:
        try:
            return ["not finished", *(arm.name for arm in folder.plan().arms)]
        except UsageError as error:
            return [str(error)]
