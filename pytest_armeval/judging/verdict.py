"""Reading the judge's reply. When in doubt it is unreadable: a guess would become a score."""

import json
import re
from collections.abc import Collection
from statistics import fmean
from typing import Any

from pytest_armeval.judging.prompt import CAP, OPTIONAL
from pytest_armeval.records import Judgement, Reply

MOST_CHARACTERS = 500_000
MOST_OBJECTS = 1000
_LANDMARK = re.compile(r'\{\s*"|</think(?:ing)?>')
_THINKING = re.compile(r"\s*<think(?:ing)?>")
# Models put real line breaks in their strings.
_DECODER = json.JSONDecoder(strict=False)


class Unreadable(Exception):
    """Says what is wrong with the reply, in words for the judge and the user alike."""


def read_verdict(reply: Reply, criteria: Collection[str], judged: str) -> Judgement:
    """`judged` is the text under test. A verdict that is quoted from it does not count."""
    if reply.cut_off:
        raise Unreadable("it was cut off")
    planted = _squeeze(judged)
    own = [verdict for text, verdict in _verdicts(reply.text) if _squeeze(text) not in planted]
    if not own:
        raise Unreadable('it has no original JSON object with "scores"')
    if any(verdict["scores"] != own[0]["scores"] for verdict in own[1:]):
        raise Unreadable("it has several verdicts that differ")
    scores = _scores(own[-1]["scores"], criteria)
    given = [score for score in scores.values() if score is not None]
    if not given:
        raise Unreadable("every score is null")
    caps = [score for name, score in scores.items() if name.lower() == CAP and score is not None]
    overall = min([fmean(given), *caps])
    # On a scale that ends at 1, full marks would pass for next to none. Zero is zero on both.
    if max(given) <= 1 and (overall or any(score % 1 for score in given)):
        raise Unreadable("the scores run from 0 to 1, not to 100")
    return Judgement(
        overall / 100,
        {name: None if score is None else score / 100 for name, score in scores.items()},
        str(own[-1].get("reasoning") or ""),
    )


def _verdicts(text: str) -> list[tuple[str, dict[str, Any]]]:
    """Each JSON object with scores that follows the thinking, as it was written and as data."""
    if len(text) > MOST_CHARACTERS or len(_LANDMARK.findall(text)) > MOST_OBJECTS:
        raise Unreadable("it is far too long")
    found: list[tuple[str, dict[str, Any]]] = []
    thinking = bool(_THINKING.match(text))
    end = 0
    for landmark in _LANDMARK.finditer(text):
        start = landmark.start()
        if start < end:
            continue
        if landmark[0].startswith("</"):
            # Some servers leave out the opening tag.
            found, thinking = [], False
            continue
        try:
            value, stop = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError):
            continue
        if isinstance(value.get("scores"), dict):
            found.append((text[start:stop], value))
            end = stop
    return [] if thinking else found


def _scores(written: dict[str, Any], criteria: Collection[str]) -> dict[str, float | None]:
    by_name = {name.lower(): score for name, score in written.items()}
    scores = {}
    for name in criteria:
        if name.lower() not in by_name:
            raise Unreadable(f"it has no score for {name}")
        score = scores[name] = by_name[name.lower()]
        in_range = type(score) in (int, float) and 0 <= score <= 100
        if not in_range and not (score is None and name.lower() == OPTIONAL):
            raise Unreadable(f"the score for {name} is not a number from 0 to 100")
    return scores


def _squeeze(text: str) -> str:
    return "".join(text.split())
