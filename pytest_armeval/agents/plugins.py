"""Cell plugins: changes that apply to every arm of a cell alike."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from pytest_armeval.errors import UsageError, suggest


@dataclass(frozen=True)
class Effect:
    """`system` joins the system prompt. `answer` rewrites each answer before it is scored."""

    system: str = ""
    answer: Callable[[str], str] = str


@dataclass(frozen=True)
class CellPlugin:
    """`make` takes the text after `name:`, which may be empty, and raises UsageError."""

    name: str
    make: Callable[[str], Effect]


_BREVITY = {
    "lite": "Answer briefly, in whole sentences. Leave out greetings, hedges and repetition.",
    "full": (
        "Answer in clipped fragments, like a caveman. Leave out articles, greetings, hedges and "
        "repetition, and prefer the short word."
    ),
    "ultra": (
        "Answer in the fewest words that carry the facts: keywords, abbreviations and arrows, "
        "with no sentences and no explanation that was not asked for."
    ),
}
_EXACT = "Keep every technical fact, and write code, commands, names and numbers exactly."


def _caveman(level: str) -> Effect:
    brevity = _BREVITY.get(level or "full")
    if brevity is None:
        raise UsageError(f"plugin caveman:{level}: unknown level; {suggest(level, _BREVITY)}")
    return Effect(system=f"{brevity} {_EXACT}")


def _truncate(length: str) -> Effect:
    if length and not re.fullmatch(r"[1-9][0-9]{0,8}", length):
        raise UsageError(f"plugin truncate:{length}: give a number of characters, as truncate:800")
    return Effect(answer=lambda text: text[: int(length or 800)])


PLUGINS = (CellPlugin("caveman", _caveman), CellPlugin("truncate", _truncate))
