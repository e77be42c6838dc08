"""Markdown for a pull-request comment or a job summary."""

import re
from collections.abc import Iterator

from pytest_armeval.report import tables
from pytest_armeval.report.ablation import parts_table
from pytest_armeval.report.findings import findings, footnote, title
from pytest_armeval.report.model import Comparison, Report
from pytest_armeval.report.tables import Table
from pytest_armeval.text import count, one_line

# GitHub refuses a comment of over 65,536 characters. This leaves room for a job's own words.
LIMIT = 60_000
_ROWS = 25
_FOLD = "<details>"
_CUT = "Some of this report was left out for size; the HTML report has all of it."
_WORD = re.compile(r"""(\(*)(.+?)([).,:;]*)""")
_HARMLESS = re.compile(r"[A-Za-z]+(['-][A-Za-z]+)*|[+-]?\$?\.?\d[\d.,/]*%?|[=<]|->|n/a|\$/trial")


def render_markdown(report: Report) -> str:
    blocks = list(_blocks(report))
    excess = sum(len(block.encode()) + 2 for block in blocks) - LIMIT
    if excess > 0:
        # The folded detail goes first, and then whatever is last.
        for index in sorted(range(len(blocks)), key=lambda i: (blocks[i][:9] != _FOLD, -i)):
            if excess > -len(_CUT):
                excess -= len(blocks[index].encode()) + 2
                blocks[index] = ""
        blocks.append(_CUT)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    yield f"## armeval: {_prose(report.decision.headline)}"
    yield from (f"- {_prose(reason.text)}" for reason in report.decision.reasons[:_ROWS])
    yield _prose(tables.closing(report, why=False))
    for comparison in report.overall:
        yield from _comparison(report, comparison)
    if report.parts:
        yield _table(parts_table(report), len(report.parts))
    for section in () if report.ablated else tables.sections(report):
        yield f"### {_code(one_line(section.cell))}\n\n{_prose(section.about)}"
        for comparison in section.comparisons:
            yield from _comparison(report, comparison)
        if not section.comparisons:
            yield from (_table(t, len(t)) for t in (section.arms, section.rules) if len(t) > 1)
        if len(section.breakdown) > 1:
            yield _folded("Counts, metrics and groups", _table(section.breakdown))
    for comparison in report.cell_comparisons:
        yield from _comparison(report, comparison)
    if card := tables.scorecard(report):
        yield _table(card)
    for times, message in tables.common_errors(report):
        yield f"- {count(times, 'error')}: {_code(message)}"
    for note in report.notes:
        yield f"- {_prose(note)}"
    yield f"Run {_code(one_line(report.run))}"


def _comparison(report: Report, comparison: Comparison) -> Iterator[str]:
    yield f"#### {_prose(title(report, comparison))}"
    if rows := [[*each.row, each.reading] for each in findings(comparison)]:
        yield _table([["", "before", "after", "verdict"], *rows], len(rows))
    yield _prose(footnote(report, comparison))
    parts = []
    if comparison.measures:
        parts.append(_table(tables.measures(comparison)))
    if comparison.changes:
        rows = [[each.task, each.before, each.after] for each in comparison.changes]
        parts.append(_table([["task", "baseline", "arm"], *rows]))
    if comparison.left_out:
        parts.append(_table([["left out"], *([task] for task in comparison.left_out)]))
    if parts:
        changed = f" and {count(len(comparison.changes), 'changed task')}"
        yield _folded("Measures" + changed * bool(comparison.changes), "\n\n".join(parts))


def _folded(summary: str, body: str) -> str:
    return f"{_FOLD}<summary>{summary}</summary>\n\n{body}\n\n</details>"


def _table(table: Table, most: int = _ROWS) -> str:
    heading, *rows = [
        "| " + " | ".join(_prose(text, 200).replace("|", r"\|") for text in row) + " |"
        for row in table[: most + 1]
    ]
    rule = "|:--|" + "--:|" * (len(table[0]) - 1)
    rest = len(table) - 1 - len(rows)
    return "\n".join([heading, rule, *rows]) + (f"\n\nand {rest} more" if rest else "")


def _prose(text: str, limit: int = 2000) -> str:
    """All but plain words and numbers become code: no escape stops a mention or a bare link."""
    words = " ".join(map(_word, one_line(text, limit).split()))
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", words)


def _word(word: str) -> str:
    parts = _WORD.fullmatch(word)
    assert parts, "a word is never empty"
    before, core, after = parts.groups()
    return word if _HARMLESS.fullmatch(core) else before + _code(core) + after


def _code(text: str) -> str:
    text = text or " "
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
