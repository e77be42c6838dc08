"""What a hosted or local model gave for one request, before it is billed."""

from dataclasses import dataclass

from pytest_armeval.records import Reply


@dataclass(frozen=True)
class Completion:
    """`input_tokens` includes those read from the prompt cache and written to it."""

    reply: Reply
    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    version: str | None = None
