"""What a hosted or local model gave for one request, before it is billed."""

from dataclasses import dataclass

from pytest_armeval.records import Call, Reply

# Guesses, for where a provider reports no count.
CHARACTERS_PER_TOKEN = 3
_TOKENS_PER_SECOND = 50
_LONGEST_REPLY = 8000


@dataclass(frozen=True)
class Completion:
    """`input_tokens` includes those read from the prompt cache and written to it."""

    reply: Reply
    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    version: str | None = None


def prompt_tokens(call: Call) -> int:
    return len(str((call.messages, call.tools))) // CHARACTERS_PER_TOKEN


def cut_off_tokens(call: Call, seconds: float) -> tuple[int, int]:
    """The input and output of a call that was given up after so long."""
    written = min(int(seconds * _TOKENS_PER_SECOND), call.max_tokens or _LONGEST_REPLY)
    return prompt_tokens(call), written
