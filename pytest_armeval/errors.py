"""What can go wrong. The type of an error decides a trial's status or the exit code."""

import difflib
from collections.abc import Iterable


class ArmevalError(Exception):
    """Its message is one line for the user: what was wrong, where, and what to do."""


class UsageError(ArmevalError):
    """Bad input, found before any spending. Exit code 4."""


class TrialError(ArmevalError):
    """The provider, judge, sandbox or workspace failed. The score is missing, never 0."""


class LimitReached(ArmevalError):
    """The agent ran out of turns, context or time. The trial failed."""


class NotRun(ArmevalError):
    """The run stopped before this trial could finish. The trial counts as skipped."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest spelling, or else every choice."""
    names = sorted(choices)
    nearest = difflib.get_close_matches(word.lower(), names, n=1)
    if nearest:
        return f"did you mean {nearest[0]!r}?"
    return f"choose from {', '.join(names)}" if names else "none is defined"
