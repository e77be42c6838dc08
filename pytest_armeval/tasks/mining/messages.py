"""A commit message as a request: without its bookkeeping, and without the fix."""

import re
from collections.abc import Callable, Sequence

from pytest_armeval.tasks.mining.changes import Change, added_code
from pytest_armeval.tasks.mining.interface import is_private, new_definitions

_FEWEST_WORDS = 6
_SHORTEST_LINE = 10
_BOOKKEEPING = re.compile(
    r"""^(?:[\w-]+-(?:by|id)|Cc):\ .* | ^\(cherry\ picked\ from\ .* | ^-{3,}$ | \ ?\(\#\d+\)
    | \ ?\((?:fix|close|resolve)\w*\ \#\d+\)
    | ^(?:fix(?:e[sd])?|closes?|resolves?|refs?|see|follow.up(?:\ \w+)?):?
      \ (?:\#\d+|\d+(?=[,:])|https?://\S+)[,:.]?\ ?""",
    re.I | re.M | re.X,
)
_ASIDE = re.compile(
    r"\bbump\w*\b.*\bversion|^\W*add\w* (\w+ )?(tests?|coverage|regressions)\b", re.I
)
_REFERENCE = re.compile(r"https?://\S+|#?\d+")
_CHORE = re.compile(
    r"(chore|ci|build|style|release|revert|merge|bump|wip|fixup)\b|\[|.*\bbump", re.I
)
_CODE_TERM = re.compile(r"`+([^`\n]+)`|(\b\w+(?:_\w+|\.\w\w+|\(\S*\))+|\b[a-z]+[A-Z]\w+|\b_\w+)")
_METHOD = re.compile(
    r"""^(?:[-*]\ )?(?:\w+(?:\(.*\))?!?:\ )?(?:use|cache|call|wrap|replace|switch|swap|rewrite)\b
    | \bby\ (?!\w*(?:th|str)ing)\w+ing\b | \bthe\ (?:fix|solution)\ is\b | ^instead\b
    | (?<!\w)[<>!=]=?`?\ instead\ of\b
    | \b(?:we|it|this)\ now\ (?:use|call|check|track|cache)""",
    re.I | re.X,
)


def without_bookkeeping(message: str) -> str:
    """Less trailers, issues that the agent cannot open, and asides on tests and versions."""
    subject, gap, body = _BOOKKEEPING.sub("", message.replace("\r", "")).strip().partition("\n\n")
    return (subject + gap + cut(body.strip(), lambda text: bool(_ASIDE.search(text)))).strip()


def is_thin(text: str) -> bool:
    """Whether it says too little to act on, once links and issue numbers are set aside."""
    # Chinese and Japanese put no spaces between words, which are about two characters long.
    found = re.findall(r"[\u3040-\u9fff]{1,2}|[^\W\u3040-\u9fff]+", _REFERENCE.sub("", text))
    return len(found) < _FEWEST_WORDS


def is_chore(message: str) -> bool:
    return bool(_CHORE.match(message))


def describes_method(sentence: str) -> bool:
    """Whether it reads as how the fix was made, and not as what was wrong."""
    return bool(_METHOD.search(sentence))


def quotes_fix(code: Sequence[Change], tests: Sequence[Change]) -> Callable[[str], bool]:
    """A test of whether a sentence has code that the fix added or removed, and no test needs."""
    fix = added_code(code)
    before, after = "\n".join(c.before for c in code), "\n".join(c.after for c in code)
    public = (new for c in code for new, _ in new_definitions(c) if not is_private(new.name))
    needed = "\n".join([*(t.before + t.after for t in tests), *(new.text for new in public)])
    lines = {line.strip(" \t;") for line in fix.split("\n")}

    def quotes(sentence: str) -> bool:
        terms = {"".join(groups).removesuffix("()") for groups in _CODE_TERM.findall(sentence)}
        terms |= {line for line in lines if len(line) >= _SHORTEST_LINE and line in sentence}
        changed = (t for t in terms if (t not in after if t in before else t in fix))
        return any(term not in needed for term in changed)

    return quotes


def cut(text: str, unwanted: Callable[[str], bool]) -> str:
    """End each paragraph before its first unwanted sentence."""
    kept = []
    for paragraph in re.split(r"\n[ \t]*\n", text):
        sentences = re.split(r"(?<=[.!?]\s)|(?<=\n)(?=[-*] |```)", paragraph)
        told = (n for n, each in enumerate(sentences) if unwanted(" ".join(each.split())))
        kept.append("".join(sentences[: next(told, None)]).rstrip())
    return "\n\n".join(filter(None, kept))
