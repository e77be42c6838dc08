"""Cut pages into passages, and find those that best match a query, by BM25."""

import logging
import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import chain

import bm25s
import numpy as np
import Stemmer
from bm25s.stopwords import STOPWORDS_EN_PLUS

# bm25s turns its own debug messages on.
logging.getLogger("bm25s").setLevel(logging.WARNING)

# A code fence is matched so as to be passed over: a comment in it is no heading.
_FENCE_OR_HEADING = re.compile(
    r"^ *(```|~~~).*?(?:^ *\1|\Z)|^(#{1,6}) +([^\n]{1,200})$", re.M | re.S
)
# At most 1,500 characters, ending with a paragraph if possible, else a line, else a word.
_PASSAGE = re.compile(r".{1,1500}\Z|.{300,1500}\n\n|.{300,1500}\n|.{300,1500}\s|.{1500}", re.S)
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[^\W_\u3040-\u9fff]+|[\u3040-\u9fff]")
_STOP_WORDS = frozenset(STOPWORDS_EN_PLUS)


def split(pages: Mapping[str, str]) -> list[str]:
    """Each passage starts with its page and the headings above it, which are searched too."""
    return [
        f"[{' > '.join([page, *headings])}]\n{passage.strip()}"
        for page, text in pages.items()
        for headings, section in _sections(text)
        for passage in _PASSAGE.findall(section.strip())
        if not passage.isspace()
    ]


def _sections(text: str) -> Iterator[tuple[list[str], str]]:
    headings: dict[int, str] = {}
    start = 0
    for found in _FENCE_OR_HEADING.finditer(text):
        if found[2]:
            yield list(headings.values()), text[start : found.start()]
            level, start = len(found[2]), found.end()
            headings = {n: title for n, title in headings.items() if n < level}
            headings[level] = found[3].strip()
    yield list(headings.values()), text[start:]


def _words(text: str, stemmer: Stemmer.Stemmer) -> list[str]:
    folded = unicodedata.normalize("NFKC", text).casefold()
    words = [word for word in _WORD.findall(folded) if word not in _STOP_WORDS]
    return stemmer.stemWords(words)  # type: ignore[no-any-return]


class Index:
    """Read-only once built, so any number of threads may search it."""

    def __init__(self, passages: list[str]) -> None:
        self.passages = passages
        stemmer = Stemmer.Stemmer("english", 0)
        ids = {"": 0}

        # Text repeats itself, so each run of characters is stemmed and numbered only once.
        @cache
        def numbered(run: str) -> list[int]:
            return [ids.setdefault(word, len(ids)) for word in _words(run, stemmer)]

        words = [list(chain.from_iterable(map(numbered, text.split()))) for text in passages]
        numbered.cache_clear()
        self._bm25 = bm25s.BM25()
        self._bm25.index((words, ids), show_progress=False)

    def search(self, query: str, top_k: int, threshold: float) -> list[str]:
        """The best first; of equals, the earlier, so that every machine gives the same order."""
        # A stemmer must not be shared between threads, and costs little to make.
        words = self._bm25.get_tokens_ids(_words(query, Stemmer.Stemmer("english", 0)))
        scores = self._bm25.get_scores_from_ids(words)
        hits = np.flatnonzero((scores > 0) & (scores >= threshold * scores.max()))
        best = hits[np.argsort(-scores[hits], kind="stable")[:top_k]]
        return [self.passages[hit] for hit in best]
