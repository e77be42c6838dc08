"""Notices a server that cuts a prompt to its context length and says nothing, as Ollama does."""

from pytest_armeval.models.request import Request
from pytest_armeval.text import strings_in

_CONTEXT_LENGTHS = [2**power for power in range(11, 19)]
_TEXT_FIELDS = frozenset(("content", "text", "system", "instructions", "input", "output"))
# No tokenizer gets so many characters into a token, over a long text.
_CHARACTERS_PER_TOKEN = 6


def was_truncated(request: Request, counted: int) -> bool:
    """Whether the count is that of a usual context length, and too low for the prompt."""
    if not (request.route.third_party or request.route.provider.startswith("ollama")):
        return False
    if not any(0.99 * length <= counted <= length + 8 for length in _CONTEXT_LENGTHS):
        return False
    texts = (text.split() for key, text in strings_in(request.body) if key in _TEXT_FIELDS)
    sizes = ((len(words), len(" ".join(words).encode(errors="replace")) + 1) for words in texts)
    return counted < sum(max(words, size // _CHARACTERS_PER_TOKEN) for words, size in sizes)
