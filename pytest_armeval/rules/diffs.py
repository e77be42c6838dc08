"""The paths and added lines of a diff that git wrote."""

import codecs
import re
from collections.abc import Callable, Iterator

_FILE = re.compile(r"^(?=diff --git )", re.MULTILINE)
_MOVED = re.compile(r"^rename (?:from|to) (.*)", re.MULTILINE)


def changed_paths(diff: str) -> list[str]:
    """A renamed file is there under both its names."""
    return [path for section in _FILE.split(diff)[1:] for path in _paths(section)]


def added_lines(diff: str) -> Iterator[tuple[str, int, str]]:
    """The path, the number and the text of each."""
    for section in _FILE.split(diff)[1:]:
        path = _paths(section)[-1]
        for hunk in section.split("\n@@ ")[1:]:
            ranges, *lines = hunk.split("\n")
            start = int(ranges.split()[1].partition(",")[0])
            present = enumerate((line for line in lines if line.startswith(("+", " "))), start)
            yield from (
                (path, n, line[1:].removesuffix("\r")) for n, line in present if line[0] == "+"
            )


def only(diff: str, wanted: Callable[[str], bool]) -> str:
    """The part of a diff that touches a wanted path."""
    return "".join(each for each in _FILE.split(diff)[1:] if any(map(wanted, _paths(each))))


def _paths(section: str) -> list[str]:
    header = section.partition("\n@@ ")[0]
    # Unless the file was renamed, these are `a/NAME b/NAME`, and NAME may hold spaces.
    names = header.partition("\n")[0].removeprefix("diff --git ")
    moved = [_unquoted(name) for name in _MOVED.findall(header)]
    return moved or [_unquoted(names[: len(names) // 2]).removeprefix("a/")]


def _unquoted(name: str) -> str:
    """Git writes an unusual name as a string of C."""
    if not name.startswith('"'):
        return name
    escaped = codecs.decode(name[1:-1].encode(), "unicode_escape")
    return escaped.encode("latin-1").decode(errors="replace")
