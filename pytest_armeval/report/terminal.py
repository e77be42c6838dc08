"""The summary at the end of a run: 80 columns, and no colour."""

import textwrap
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence

from pytest_armeval.report import tables
from pytest_armeval.report.ablation import parts_table
from pytest_armeval.report.findings import findings, footnote, title
from pytest_armeval.report.model import Comparison, Report
from pytest_armeval.report.tables import Table
from pytest_armeval.text import count, one_line, plain, shorten, some

# One short of the screen, for a wide character that a line break parts from its filler.
_WIDTH = 79
_BREAKDOWN_ROWS = 16
_NAMED_TASKS = 3
_REASONS = 4
# Past this many rules, those that tell nothing share a line.
_LISTED_RULES = 8
# `one_line` leaves neither of these in a text. The filler gives a wide character its second
# column while lines are measured; the glue is a space at which no line breaks.
_FILLER, _GLUE = "\0", "\1"


def summary_lines(report: Report, shown: Collection[str] = ()) -> list[str]:
    """`shown` are the notes that the header already gave."""
    blocks: list[Iterable[str]] = [_decision(report)]
    blocks += (_comparison(report, each) for each in report.overall)
    if report.parts:
        rows = parts_table(report)
        blocks.append(_columns([row[:-1] for row in rows], [row[-1] for row in rows]))
    for section in () if report.ablated else tables.sections(report):
        blocks.append(_wrap(f"{section.cell}: {section.about}"))
        if section.comparisons:
            blocks += (_comparison(report, each) for each in section.comparisons)
        elif len(section.arms[0]) > 1 or len(section.rules) > 1:
            blocks += (_columns(section.arms), _breakdown(section.rules, len(section.rules)))
        blocks.append(_breakdown(section.breakdown, _BREAKDOWN_ROWS))
    blocks += (_comparison(report, each) for each in report.cell_comparisons)
    blocks.append(line for row in tables.scorecard(report) for line in _wrap(": ".join(row)))
    blocks.append(_closing(report, shown))
    text = "\n\n".join(filter(None, map("\n".join, blocks)))
    # Wrapping can bring a CI command to the start of a line.
    return plain(text.replace(_FILLER, "").replace(_GLUE, " ")).split("\n")


def _decision(report: Report) -> Iterator[str]:
    yield from _wrap(f"{report.decision.headline}.")
    for reason in _first([reason.text for reason in report.decision.reasons], _REASONS):
        yield from _wrap(reason, "  ")


def _columns(table: Table, notes: Sequence[str] = ()) -> Iterator[str]:
    """Figures line up on the right. A name that leaves them no room gets a line to itself.

    Each row's note follows it if there is room, and else stands below.
    """
    rows = [[_measured(text) for text in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    room = max(_WIDTH - sum(width + 2 for width in widths[1:]), 0)
    first = max((len(row[0]) for row in rows if len(row[0]) <= room), default=0)
    for (name, *figures), note in zip(rows, notes or [""] * len(rows), strict=True):
        if len(name) > first:
            yield from _fill(name)
            name = ""
        cells = (text.rjust(width) for text, width in zip(figures, widths[1:], strict=True))
        line = "  ".join([name.ljust(first), *cells])
        fits = len(line) + 2 + len(_measured(note)) <= _WIDTH
        yield from _fill(f"{line}  {_measured(note) * fits}".rstrip())
        yield from () if fits else _wrap(note, "  ")


def _measured(text: str) -> str:
    wide = unicodedata.east_asian_width
    return "".join(_FILLER + each if wide(each) in "WF" else each for each in one_line(text))


def _fill(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, initial_indent=indent, subsequent_indent=indent + "  ", break_on_hyphens=False
    )


def _wrap(text: str, indent: str = "") -> list[str]:
    return _fill(_measured(text), indent)


def _listed(label: str, items: Sequence[str]) -> list[str]:
    glued = ", ".join(_measured(item).replace(" ", _GLUE) for item in items)
    return _fill(f"{label}: {glued}", "  ") if items else []


def _breakdown(table: Table, most: int) -> Iterator[str]:
    heading, *rows = table
    if not rows:
        return
    shown = rows[:most]
    labels = min(max(len(row[0]) for row in shown), 24)
    if labels + sum(len(name) + 2 for name in heading[1:]) > _WIDTH:
        heading = ["(arms in order)", *(f"arm {n}" for n in range(1, len(heading)))]
    yield from _columns([heading, *shown])
    if rest := len(rows) - len(shown):
        yield f"and {rest} more in the report"


def _comparison(report: Report, comparison: Comparison) -> Iterator[str]:
    yield from _wrap(title(report, comparison))
    yield from _findings(comparison)
    yield from _wrap(footnote(report, comparison), "  ")
    drops = [
        f"{shorten(c.task, 56)} {c.before} -> {c.after}" for c in comparison.changes if c.delta < 0
    ]
    yield from _listed("down", _first(drops, _NAMED_TASKS))
    rows = zip(comparison.measures, tables.measures(comparison)[1:], strict=True)
    pass_fail = comparison.before.pass_fail and comparison.after.pass_fail
    said = {"cost_usd", "tokens", "pass_rate" if pass_fail else ""}
    moved = [
        f"{label} {change}"
        for each, (label, old, new, change) in rows
        if each.metric not in said and old != new and not (each.ci and each.ci[0] < 0 < each.ci[1])
    ]
    yield from _listed("also", moved)


def _findings(comparison: Comparison) -> Iterator[str]:
    found = findings(comparison)
    many = len(comparison.rules) > _LISTED_RULES
    idle = {r.id for r in comparison.rules if many and r.state in ("never-broken", "not-exercised")}
    if rows := [each for each in found if each.rule not in idle]:
        table = [["", "before", "after"], *(each.row for each in rows)]
        yield from _columns(table, ["", *(each.reading for each in rows)])
    for words in sorted({each.verdict for each in found if each.rule in idle}):
        rules = [each.label for each in found if each.rule in idle and each.verdict == words]
        yield from _wrap(f"{count(len(rules), 'rule')} {words}: {some(rules)}")


def _first(items: list[str], most: int) -> list[str]:
    return [*items[:most], f"and {len(items) - most} more"] if len(items) > most else items


def _closing(report: Report, shown: Collection[str]) -> Iterator[str]:
    for times, message in tables.common_errors(report):
        yield from _wrap(f"{count(times, 'error')}: {message}")
    for note in report.notes:
        if note not in shown:
            yield from _wrap(f"note: {shorten(note, 600)}")
    yield from _wrap(tables.closing(report, why=True))
