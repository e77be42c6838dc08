"""Proof of delivery: which text sets an arm apart, and whether a request held it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pytest_armeval.agents.guidance import expand, is_settings
from pytest_armeval.records import Arm, File
from pytest_armeval.text import strings_in

MOST_LINES = 40
# A shorter line could stand in a request by chance, so it counts only if there is no other.
TELLING_LENGTH = 16
# Programs rewrite or expand `@word`, so a line is known by its longest stretch without one.
_MENTION = re.compile(r"@\S+")


@dataclass(frozen=True)
class DistinctText:
    """Lines that one arm has and another lacks. `due` names files that an agent should load."""

    lines: tuple[str, ...] = ()
    due: tuple[str, ...] = ()


def loads_by_itself(path: str) -> bool:
    """Nested files, rules and skills are opened when the agent sees fit; these are not."""
    return not is_settings(path) and ("/" not in path or path == ".github/copilot-instructions.md")


def lines_of(text: str) -> list[str]:
    stretches = (max(_MENTION.split(line), key=len).strip() for line in text.splitlines())
    return [line for line in stretches if any(char.isalnum() for char in line)]


def distinct_text(
    arm: Arm, files: Sequence[File], other: Arm, others: Sequence[File]
) -> DistinctText:
    mine, theirs = _texts(arm, files), _texts(other, others)
    changed = {path: text for path, text in mine.items() if text != theirs.get(path)}
    everything = "\n".join(theirs.values())
    new = {path: _lacking(text, everything) for path, text in changed.items()}
    if not any(new.values()):
        # The same words in another file, as under guidance:bridge.
        new = {path: _lacking(text, theirs.get(path, "")) for path, text in changed.items()}
    due = sorted(path for path, lines in new.items() if path and lines and loads_by_itself(path))
    ordered = [*due, *(path for path in new if path not in due)]
    share = max(2, MOST_LINES // max(1, len(due)))
    lines = dict.fromkeys(line for path in ordered for line in _telling(new[path])[:share])
    return DistinctText(tuple(lines)[:MOST_LINES], tuple(due))


def edges(files: Sequence[File]) -> tuple[tuple[str, str], ...]:
    """The first and last line of each file: one without the other shows that it was cut."""
    texts = [expand(file, ())[0] for file in files if loads_by_itself(file.path)]
    # Front matter and comments are left out by some programs, which is no cut.
    bodies = [re.sub(r"(?s)\A---\n.*?\n---\n|<!--.*?-->", "", text) for text in texts]
    lines = [_telling(lines_of(body)) for body in bodies]
    return tuple(
        (found[0], found[-1])
        for index, found in enumerate(lines)
        if found and not any(found[0] in text for text in texts[:index] + texts[index + 1 :])
    )


class RequestSearch:
    """Looks for some lines in each request of one trial."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.pending = set(lines)
        self.seen: set[str] = set()
        self.requests = 0

    def __call__(self, request: object) -> None:
        self.requests += 1
        if self.pending:
            text = "\n".join(text for _, text in strings_in(request))
            self.seen |= {line for line in self.pending if line in text}
            self.pending -= self.seen


def _texts(arm: Arm, files: Sequence[File]) -> dict[str, str]:
    """Each guidance file's text by path, and under "" what the arm itself adds."""
    added = [part.system for part in arm.parts]
    added += [skill.body if skill.loaded else skill.description for skill in arm.skills]
    texts = {f.path: "\n".join(expand(f, files)) for f in files if not is_settings(f.path)}
    return {"": "\n".join(added), **texts}


def _lacking(text: str, other: str) -> list[str]:
    known = set(lines_of(other))
    new = [line for line in lines_of(text) if line not in known]
    return [line for line in new[: 10 * MOST_LINES] if line not in other]


def _telling(lines: list[str]) -> list[str]:
    return [line for line in lines if len(line) >= TELLING_LENGTH] or lines
