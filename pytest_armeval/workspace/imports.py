"""The `@path` imports of a guidance file."""

import re

_FENCED = re.compile(r"^[ \t]*+(`{3,}+(?![^\n]*`)|~{3,}+).*?(?:^[ \t]*+\1|\Z)", re.M | re.S)
_SPAN = re.compile(r"(?<!`)(`++)[^\n]*?(?<!`)\1(?!`)")
_IMPORT = re.compile(r"(?<![^\s\ufeff(*])@((?:\\ |[^\s`#])+)")


def imports(text: str) -> list[str]:
    """Each path once, in order, as written. Code and mail addresses import nothing."""
    prose = _SPAN.sub(" ", _FENCED.sub(" ", text))
    paths = (found.replace("\\ ", " ").rstrip(".,;:!?)*") for found in _IMPORT.findall(prose))
    return list(dict.fromkeys(filter(None, paths)))
