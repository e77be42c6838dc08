"""Scoring an answer without a judge."""

import re
import unicodedata
from typing import Literal

from pytest_armeval.tasks.questions import Question

# Letters and digits of the scripts that put spaces between words: Latin, Greek and Cyrillic.
_WORD = "[0-9a-z\u00df-\u00f6\u00f8-\u052f]"
_SPLITS_A_WORD = re.compile(
    rf"""(?<={_WORD})(?=_*{_WORD}) | (?<={_WORD}_)(?={_WORD})
    | (?<=\d)(?=[.,]\d) | (?<=\d[.,])(?=\d) | (?<=[^\w-]-)(?=\d)""",
    re.VERBOSE,
)
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


def failed_check(
    question: Question, answer: str, match: Literal["contains", "exact"] | None
) -> str | None:
    """Why the answer fails, or None. Only `regex` minds letter case and line breaks."""
    text = _plain(f" {answer} ")
    for wanted in question.contains:
        if _plain(wanted) not in text:
            return f"the answer does not contain {wanted!r}"
    for unwanted in question.not_contains:
        if _plain(unwanted) in text:
            return f"the answer contains {unwanted!r}"
    for pattern in question.regex:
        if not re.search(pattern, answer):
            return f"the answer does not match the regex {pattern!r}"
    if match and question.references:
        fits = _holds if match == "contains" else _equals
        if not any(fits(text, _unstopped(_plain(each))) for each in question.references):
            verb = "does not contain" if match == "contains" else "is not"
            return f"the answer {verb} the reference {' or '.join(map(repr, question.references))}"
    return None


def _plain(text: str) -> str:
    folded = unicodedata.normalize("NFC", text).casefold().translate(_STRAIGHT_QUOTES)
    return re.sub(r"\s+", " ", folded)


def _unstopped(text: str) -> str:
    """Less the full stop that ends a sentence, but not the one in `git add .`."""
    return re.sub(r"(?<=[^\s./])\.$", "", text.strip())


def _equals(answer: str, reference: str) -> bool:
    return _unstopped(answer) == reference


def _holds(answer: str, reference: str) -> bool:
    """As whole words and numbers: "no" is not in "know" or "no_op", nor "6" in "6.5" or "-6"."""
    start = answer.find(reference)
    while start >= 0:
        if not any(_SPLITS_A_WORD.match(answer, at) for at in (start, start + len(reference))):
            return True
        start = answer.find(reference, start + 1)
    return False
