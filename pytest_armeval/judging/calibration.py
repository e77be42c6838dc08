"""Whether the judge can tell each reference from a damaged copy of it."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from pytest_armeval.errors import TrialError
from pytest_armeval.judging.panel import Complete, Panel

NEEDED_PERCENT = 80
CUT = "a copy cut short"
OTHER = "another question's answer"


def rank_references(
    panel: Panel, complete: Complete, items: Sequence[tuple[str, str]], workers: int
) -> tuple[bool, str]:
    """Whether the judge passes, and its result in words. A tie or an error is a miss.

    `items` are questions with their references. Each costs three judgements.
    """
    if not items:
        return False, "the judge could not be checked: no selected task has a reference"
    references = list(dict.fromkeys(reference for _, reference in items))
    # From the far side of the suite, since neighbours are often variants of one question.
    half = len(references) // 2
    others = dict(zip(references, references[half:] + references[:half], strict=True))
    damages = (CUT, OTHER) if half else (CUT,)
    errors: list[str] = []

    def outscored(item: tuple[str, str]) -> list[str]:
        """The kinds of damage that scored below this reference."""
        question, reference = item
        damaged = {CUT: reference[: len(reference) // 3], OTHER: others[reference]}

        def score(answer: str) -> float:
            return panel.score(complete, answer, question=question, reference=reference).score

        try:
            best = score(reference)
            return [damage for damage in damages if best > score(damaged[damage])]
        except TrialError as error:
            errors.extend([str(error)] * len(damages))
            return []

    pool = ThreadPoolExecutor(workers)
    try:
        wins = Counter(damage for found in pool.map(outscored, items) for damage in found)
    finally:
        # After Ctrl-C or a spent budget, start no more.
        pool.shutdown(wait=False, cancel_futures=True)
    percent = 100 * wins.total() // (len(items) * len(damages))
    counts = " and ".join(f"{damage} {wins[damage]} of {len(items)} times" for damage in damages)
    missed = f"; {len(errors)} missed by an error ({errors[0]})" if errors else ""
    summary = f"the judge ranked the reference above {counts}: {percent}%"
    return percent >= NEEDED_PERCENT, f"{summary}, where {NEEDED_PERCENT}% is needed{missed}"
