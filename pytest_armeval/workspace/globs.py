"""Globs on paths from the top of a workspace."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator

from pytest_armeval.errors import UsageError

_LITERAL = re.compile(r"(?:\\.|[^*?[\\])*", re.DOTALL)
_TOKEN = re.compile(r"\\.|(?<![^/])(?:\*\*/)+|\*+|\[[!^]?+\]?+[^]]*\]|.", re.DOTALL)
MAX_GLOBS = 1000
_ALTERNATIVES = re.compile(r"\{([^{},]*,[^{}]*)\}")


def matcher(globs: Iterable[str]) -> Callable[[str], bool]:
    """Only `**` crosses folders, as in git. A glob that names a folder covers its content."""
    return _matcher(tuple(globs))


def escape(path: str) -> str:
    """The glob that names just this path."""
    return re.sub(r"[*?[\\]", r"\\\g<0>", path)


def folders_above(path: str) -> Iterator[str]:
    """For `a/b/c`: `a/b`, then `a`."""
    while path := path.rpartition("/")[0]:
        yield path


@functools.lru_cache(maxsize=32)
def _matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    # A run hides every task file by name, so plain names go in a set and not in the pattern.
    names, patterns = set(), []
    for given in globs:
        glob = given.removeprefix("./").strip("/")
        if _LITERAL.fullmatch(glob):
            names.add(re.sub(r"\\(.)", r"\1", glob))
        else:
            patterns.append(_translate(glob))
    wild = re.compile(f"(?:{'|'.join(patterns) or '(?!)'})(?:/|\\Z)", re.DOTALL)

    @functools.lru_cache(maxsize=1 << 15)
    def matches(path: str) -> bool:
        return path in names or bool(wild.match(path)) or not names.isdisjoint(folders_above(path))

    return matches


def _translate(glob: str) -> str:
    pattern = "".join(_translate_token(token) for token in _TOKEN.findall(glob))
    try:
        re.compile(pattern)
    except re.error as error:
        raise UsageError(f"the glob {glob!r} is not valid: {error.msg}") from None
    return pattern


def _translate_token(token: str) -> str:
    if token.startswith("**/"):
        return "(?:.*/)?"
    if token.startswith("*"):
        return "[^/]*"
    if token == "?":
        return "[^/]"
    if token.startswith("[") and len(token) > 1:
        negated = token[1] in "!^"
        members = re.escape(token[1 + negated : -1]).replace("\\-", "-")
        return f"(?!/)[{'^' * negated}{members}]"
    return re.escape(token[-1])


def expand_braces(globs: Iterable[str]) -> tuple[str, ...]:
    """`a/*.{ts,js}` is two globs. Braces with no comma are part of a name."""
    queue = list(globs)
    done: list[str] = []
    while queue:
        if len(queue) + len(done) > MAX_GLOBS:
            raise UsageError(f"past the limit of {MAX_GLOBS} globs; use * in place of some")
        glob = queue.pop(0)
        if found := _ALTERNATIVES.search(glob):
            queue[:0] = [glob.replace(found[0], choice, 1) for choice in found[1].split(",")]
        else:
            done.append(glob)
    return tuple(done)
