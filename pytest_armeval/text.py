"""Text for people: counts and amounts as they read, and others' words made harmless to show."""

import re
from collections.abc import Iterable, Iterator, Mapping

# Controls, line separators, the marks that reverse the direction of text, and lone surrogates.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# What a CI service takes for a command in its log: `::error` at the start of a line, and
# `##[error]`, `##vso[...]` or `##teamcity[...]` anywhere.
_COMMAND = re.compile(r"^[^\S\n]*(?=::\S)|##(?:vso|teamcity)?(?=\[)", re.MULTILINE)


def plain(text: str) -> str:
    """Safe for a terminal, a CI log and UTF-8. Lines and tabs stay.

    Other controls are spelled out, and a CI command gets a backslash.
    """
    return _COMMAND.sub(r"\g<0>\\", _spelled_out(text))


def one_line(text: str, limit: int = 2000) -> str:
    return shorten(plain(" ".join(_spelled_out(text).split())), limit)


def _spelled_out(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def shorten(text: str, limit: int, gap: str = "...") -> str:
    """Cut out the middle: ids differ at their end, and so does the output of a failure."""
    if len(text) <= limit:
        return text
    kept = max(limit - len(gap), 0)
    return text[: kept - kept // 2] + gap + text[len(text) - kept // 2 :]


def strings_in(data: object) -> Iterator[tuple[str, str]]:
    """Each text in JSON data of any depth, with the key that it stands under."""
    stack: list[tuple[str, object]] = [("", data)]
    while stack:
        match stack.pop():
            case key, str(text):
                yield key, text
            case _, dict(mapping):
                stack.extend(mapping.items())
            case key, list(items) | tuple(items):
                stack.extend((key, item) for item in items)


def redact(text: str, stand_ins: Mapping[str, str]) -> str:
    """With each secret replaced. The longest goes first, as one may hold another."""
    for secret in sorted(stand_ins, key=len, reverse=True):
        text = text.replace(secret, stand_ins[secret])
    return text


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def some(names: Iterable[str], most: int = 3) -> str:
    ordered = sorted(names)
    more = f" and {len(ordered) - most} more" if len(ordered) > most else ""
    return ", ".join(ordered[:most]) + more


def amount(value: float) -> str:
    """A score or a change in one, which reads as zero only if it is."""
    return f"{value:.2f}" if abs(value) >= 0.005 or not value else f"{value:.1g}"


def p_value(value: float) -> str:
    return "< 0.0001" if value < 0.0001 else f"= {value:.2g}"


def dollars(value: float | None) -> str:
    """A small cost keeps two digits, so that only what is free reads as $0.00."""
    if value is None:
        return "unknown"
    return f"{'-' if value < 0 else ''}${digits(abs(value), 2, least=2)}"


def digits(value: float, significant: int, least: int = 0) -> str:
    """With so many significant digits, and at `least` so many decimals."""
    exponent = int(f"{value:.{significant - 1}e}".partition("e")[2])
    return f"{value:,.{min(max(significant - 1 - exponent, least), 8)}f}" if value else "0.00"
