"""Splitting a Markdown file into the parts that an ablation tests. No byte is lost."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token

from pytest_armeval.records import Section

MOST_PARTS = 24
LONGEST_TITLE = 60
# The parser's own idea of a line.
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_FRONT_MATTER = re.compile(r"\A---[ \t]*\r?\n.*?^(?:---|\.\.\.)[ \t]*(?=[\r\n]|\Z)", re.S | re.M)


@dataclass(frozen=True)
class _Span:
    """The lines from `start` up to `end`. A heading has its `level`."""

    title: str
    start: int
    end: int
    level: int = 0


def split(text: str) -> tuple[tuple[Section, ...], str]:
    """The parts, and the text after the last one."""
    lines = _LINE.findall(text)
    # Blanked line by line, or its closing rule would underline a heading.
    body = _FRONT_MATTER.sub(
        lambda found: re.sub(r"[^\r\n]", "", found[0]), text.removeprefix("\ufeff")
    )
    tokens = MarkdownIt("commonmark").enable("table").parse(body)
    spans = _by_headings(tokens, lines)
    spans = _joined(spans if len(spans) > 1 else _by_paragraphs(tokens, lines), lines)
    parts, done = [], 0
    for span in spans:
        lead, own = "".join(lines[done : span.start]), "".join(lines[span.start : span.end])
        if own.startswith("\ufeff") and not span.start:
            lead, own = own[0], own[1:]
        parts.append(Section(title=_short(span.title), text=own, lead=lead))
        done = span.end
    return tuple(parts), "".join(lines[done:])


def _by_headings(tokens: Sequence[Token], lines: Sequence[str]) -> list[_Span]:
    """At the deepest level that gives few enough parts, or else the first that gives several."""
    headings = [
        _Span(_words(inline), token.map[0], token.map[1], int(token.tag[1]))
        for token, inline in pairwise(tokens)
        if token.type == "heading_open" and token.level == 0 and token.map
    ]
    depths = [_sections([h for h in headings if h.level <= n], lines) for n in range(1, 7)]
    several = [spans for spans in depths if len(spans) > 1]
    fitting = [spans for spans in several if len(spans) <= MOST_PARTS]
    return fitting[-1] if fitting else next(iter(several), [])


def _sections(headings: list[_Span], lines: Sequence[str]) -> list[_Span]:
    spans = []
    for heading, after in pairwise([*headings, _Span("", len(lines), len(lines))]):
        is_title = heading is headings[0] and all(h.level > heading.level for h in headings[1:])
        if after.level <= heading.level:
            spans.append(replace(heading, end=after.start))
        elif not is_title and "".join(lines[heading.end : after.start]).strip():
            # It stays for the parts below it, but its own text is a part.
            spans.append(replace(heading, start=heading.end, end=after.start))
    return spans


def _by_paragraphs(tokens: Sequence[Token], lines: Sequence[str]) -> list[_Span]:
    """Code, tables and quotes go with the paragraph above them. A list's lead-in stays."""
    spans: list[_Span] = []
    for place, token in enumerate(tokens):
        is_item = token.type == "list_item_open" and token.level == 1
        is_block = token.level == 0 and token.type not in ("heading_open", "hr")
        if not (token.map and (is_item or is_block)):
            continue
        start, end = token.map
        # Blank lines stay, so that what is left of a list cannot run into the next paragraph.
        while not lines[end - 1].strip() and end > start + 1:
            end -= 1
        follows = bool(spans) and not "".join(lines[spans[-1].end : start]).strip()
        if token.type.endswith("_list_open"):
            if follows and lines[spans[-1].end - 1].rstrip().endswith(":"):
                spans.pop()
        elif follows and not is_item and token.type != "paragraph_open":
            spans[-1] = replace(spans[-1], end=end)
        else:
            first = next((t for t in tokens[place : place + 5] if t.content), token)
            spans.append(_Span(_words(first), start, end))
    return spans


def _joined(spans: list[_Span], lines: Sequence[str]) -> list[_Span]:
    """Too many parts are joined to their neighbours in equal runs, but never across a heading."""
    stretches: list[list[_Span]] = []
    for span in spans:
        if not stretches or "".join(lines[stretches[-1][-1].end : span.start]).strip():
            stretches.append([])
        stretches[-1].append(span)
    size = -(-len(spans) // MOST_PARTS) or 1
    while size < len(spans) and sum(-(-len(each) // size) for each in stretches) > MOST_PARTS:
        size += 1 + size // 8
    runs = (each[at : at + size] for each in stretches for at in range(0, len(each), size))
    return [
        _Span(
            _short(run[0].title) + f" (+{len(run) - 1})" * (len(run) > 1), run[0].start, run[-1].end
        )
        for run in runs
    ]


def _words(token: Token) -> str:
    if token.children is None:
        return token.content
    return "".join(" " if each.type.endswith("break") else each.content for each in token.children)


def _short(title: str) -> str:
    words = " ".join(title.split()) or "(untitled)"
    return words if len(words) <= LONGEST_TITLE else words[: LONGEST_TITLE - 3] + "..."
