"""What `armeval mine` says as it goes, and when it is done."""

import os
from collections.abc import Iterable, Iterator

from pytest_armeval.tasks.mining.miner import Dropped, Kept
from pytest_armeval.text import count, one_line, some


def mined_lines(results: Iterable[Kept | Dropped], next_run: str) -> Iterator[str]:
    """A line for each result as it comes, then the totals and the command to run next."""
    commits, kept = set(), []
    for result in results:
        commits.add(result.commit.id)
        if isinstance(result, Dropped):
            subject, reason = one_line(result.commit.subject, 40), one_line(str(result.reason), 400)
            fate = "set aside" if result.set_aside else "dropped"
            yield f"{fate:9} {result.commit.id[:8]} ({subject}): {reason}"
            continue
        kept.append(result)
        yield f"kept      {os.path.relpath(result.folder)}{_note(result)}"
    ungraded = sum(not each.graded for each in kept)
    of_them = f", {ungraded} of them with only a prompt, for rules and cost" if ungraded else ""
    yield f"\n{count(len(kept), 'task')} from {count(len(commits), 'commit')}{of_them}."
    if kept:
        yield f"Next: {next_run}"


def _note(kept: Kept) -> str:
    if not kept.graded:
        return " (prompt only)"
    note = " (less the part of its message that spells out the fix)" if kept.prompt.cut else ""
    if kept.prompt.unseen:
        files = one_line(some(kept.prompt.unseen), 200)
        note += f" (check it: the prompt does not show {files}, which may be exact output)"
    return note
