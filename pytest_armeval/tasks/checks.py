"""Scoring an answer without a judge. A reply is read as Markdown, a reference as literal text."""

import re
import string
from collections.abc import Iterator
from functools import cached_property

import regex

from pytest_armeval.regexes import first_match
from pytest_armeval.tasks import replies
from pytest_armeval.tasks.fields import LETTERS
from pytest_armeval.tasks.questions import Question

# The scripts with letter case are those in which spaces and punctuation end every word.
_WORD = r"[\p{Cased}\d]"
_INSIDE_A_WORD = regex.compile(
    rf"""(?<={_WORD})(?=_*{_WORD}) | (?<={_WORD}_)(?={_WORD})
    | (?<=\p{{Cased}})(?='(?!s\b)\p{{Cased}})                                 # can|'t
    | (?<=\d)(?=[.,/^]\d) | (?<=\d[.,/^])(?=\d) | (?<=[^\w-]-\p{{Sc}}?|\s\.)(?=\d)  # 3|/4, -|6, .|5
    """,
    regex.VERBOSE,
)
# The one that ends a sentence, in any script, but not the one in `git add .`.
_FULL_STOP = regex.compile(r"(?<=[^\s./])(?![?!])\p{Sentence_Terminal}$")
# What may stand around an exact answer: quotes, LaTeX's marks, a choice's brackets, an exclamation
# mark, an emoji.
_WRAPPED = regex.compile(
    r""" "(.+)" | '(.+)' | \$(.+)\$ | \[\ (.+)\ \] | \\boxed\{(.+)\} | \(?(\w+)\) | (.*\D)!
    | \p{Extended_Pictographic}(.+) | (.+)\p{Extended_Pictographic}""",
    regex.VERBOSE,
)
# A letter on its own: not the d of I'd, the e of e.g., the A of N/A or the C of C++.
_LETTER = regex.compile(rf"(?<!{_WORD}['._/&]?){_WORD}(?!['._/&]?{_WORD}|[+#])")
# The article and the pronoun. What follows tells "A cache helps" from "A is right".
_ENGLISH_WORD = regex.compile(r"""(a|[Ii]|(?<=(^|[\n.!?:]) *)A) +(?!(is|because|and|or)\b)[\w"]""")
_MOST_LAYERS = 5
_STATED = re.compile(r"(?i)(?:answer(?: is)?|(?:option|choice) is|\\boxed)[\s:({]+([A-Z])\b")
_RULED_OUT = re.compile(r"\b[Nn]ot [A-Z]\b")
_NAMES_MARKUP = re.compile(r"[`#]|\\\*|\[[^]]*\*")


def failed_check(question: Question, answer: str) -> str | None:
    """Why the answer fails, or None. TrialError if a regex takes too long."""
    reply = _Reply(replies.without_thinking(answer))
    for wanted in question.contains:
        if not reply.contains(wanted):
            return f"the answer does not contain {wanted!r}"
    for unwanted in question.not_contains:
        if reply.contains(unwanted):
            return f"the answer contains {unwanted!r}"
    for pattern in question.regex:
        if not reply.matches(pattern):
            return f"the answer does not match the regex {pattern!r}"
    if not question.match:
        return None
    exact = question.match == "exact"
    if question.choices:
        picked = reply.picks(question.choices, exact)
        if picked and picked <= set(question.references):
            return None
        said = " and ".join(sorted(picked)) or "no choice"
        return f"the answer picks {said}, where {' or '.join(question.references)} is right"
    if any(map(reply.equals if exact else reply.holds, question.references)):
        return None
    verb = "is not" if exact else "does not contain"
    return f"the answer {verb} the reference {' or '.join(map(repr, question.references))}"


class _Reply:
    def __init__(self, written: str) -> None:
        self._written, self._visible = written, replies.visible(written)
        self._shown = _spellings(f" {self._visible} ")

    def contains(self, text: str) -> bool:
        return any(replies.folded(text) in reading for reading in self._readings(text))

    def matches(self, pattern: str) -> bool:
        shown = () if _NAMES_MARKUP.search(pattern) else (self._visible,)
        return first_match(pattern, (self._written, *shown)) is not None

    def equals(self, reference: str) -> bool:
        wanted = set(map(_unstopped, _spellings(reference)))
        return any(wanted.intersection(_unwrapped(each)) for each in self._readings(reference))

    def holds(self, reference: str) -> bool:
        """As whole words and numbers: "no" is not in "know" or "no_op", nor "6" in "6.5"."""
        wanted = set(map(_unstopped, _spellings(reference)))
        if len(letter := min(wanted).upper()) == 1 and letter in LETTERS:
            return letter in map(str.upper, _letters(self._visible))
        return any(_holds(text, each) for text in self._readings(reference) for each in wanted)

    def picks(self, choices: tuple[str, ...], exact: bool) -> set[str]:
        """The letters that it chooses: its "answer", else the first named, else by text."""
        texts = dict(zip(LETTERS, choices, strict=False))
        if exact:
            forms = ("{0}", "{0}. {1}", "{0}) {1}", "{1}")
            return {x for x in texts if any(self.equals(f.format(x, texts[x])) for f in forms)}
        whole = {letter for letter, text in texts.items() if len(text) > 1 and self.equals(text)}
        text = _RULED_OUT.sub("", replies.plain_characters(self._visible))
        letters = [letter for letter in _letters(text) if letter.upper() in texts]
        stated = [x for x in reversed(_STATED.findall(text)) if x in letters]
        named = [x.upper() for x in (*stated, *filter(str.isupper, letters), *letters)][:1]
        hedged = re.findall(rf"\b{named[0]} or ([A-Z])\b", text) if named and not stated else ()
        return whole or {*named, *hedged} or {x for x in texts if self.holds(texts[x])}

    def _readings(self, wanted: str) -> set[str]:
        """Markdown would take the punctuation of `__init__` or `2*3*4` for style."""
        is_plain = set(wanted).isdisjoint(string.punctuation)
        return self._shown if is_plain else self._shown | self._with_markup

    @cached_property
    def _with_markup(self) -> set[str]:
        underscored = replies.visible(self._written, keep="_") if "_" in self._written else ""
        return _spellings(f" {self._written} ") | _spellings(f" {underscored or self._visible} ")


def _letters(shown: str) -> Iterator[str]:
    text = replies.plain_characters(shown)
    for found in _LETTER.finditer(text):
        if not _ENGLISH_WORD.match(text, found.start()):
            yield found[0]


def _spellings(text: str) -> set[str]:
    folded = replies.folded(text)
    return {folded, replies.plain_numbers(folded)}


def _unstopped(text: str) -> str:
    return _FULL_STOP.sub("", text.strip())


def _unwrapped(text: str) -> Iterator[str]:
    """The text, and what is left as each layer around it comes off."""
    for _ in range(_MOST_LAYERS):
        yield (text := _unstopped(text))
        if not (wrapped := _WRAPPED.fullmatch(text)):
            return
        text = "".join(wrapped.groups(""))


def _holds(text: str, wanted: str) -> bool:
    start = text.find(wanted)
    while start >= 0:
        if not any(_INSIDE_A_WORD.match(text, at) for at in (start, start + len(wanted))):
            return True
        start = text.find(wanted, start + 1)
    return False
