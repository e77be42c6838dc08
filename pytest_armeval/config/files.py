"""TOML, JSON and YAML files as plain data, within limits of size and nesting.

Numbers in JSON and YAML, and booleans in YAML, stay the text that was typed: `010`, `1.10` and
`no` may be a commit, a version and an answer. `validate` converts where a field wants it.
"""

import json
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from pytest_armeval.config.data import MAX_DEPTH, MAX_MEGABYTES, TOO_DEEP, FileMapping
from pytest_armeval.errors import UsageError

MAX_TOML_MEGABYTES = 1

_JSON_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|([][{}\n])', re.DOTALL)
_LONG_TOML_KEY = re.compile(rf"""(?:\.[ \t]*(?:[\w-]+|"[^"\n]*"|'[^'\n]*')[ \t]*){{{MAX_DEPTH}}}""")


def read_bytes(path: Path, megabytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(megabytes * 2**20 + 1)
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}") from None
    if len(data) > megabytes * 2**20:
        raise UsageError(f"{path}: larger than the limit of {megabytes} MB; split it")
    return data


def head_of(file: Path) -> str:
    """Its first megabyte, to tell what kind of file it is. Empty if it cannot be read."""
    if not (os.path.isfile(file) and os.access(file, os.R_OK)):
        return ""
    with file.open("rb") as opened:
        return opened.read(2**20).decode("utf-8-sig", "replace")


def read_text(path: Path, megabytes: int = MAX_MEGABYTES) -> str:
    """UTF-8, or the UTF-16 that Windows tools write, with every line ending as a newline."""
    data = read_bytes(path, megabytes)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UsageError(f"{path}: a workbook or archive, not text; save the sheet as CSV UTF-8")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"{path}:{line}: the text is not UTF-8; save the file with the encoding UTF-8"
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, MAX_TOML_MEGABYTES)
    # tomllib's time and memory grow with the square of a dotted key's length.
    if _LONG_TOML_KEY.search(text):
        raise UsageError(f"{path}: {TOO_DEEP}")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise UsageError(f"{path}: {TOO_DEEP}") from None
    except ValueError as error:
        both = "overwrite" in str(error) and re.search(r"\[(tool\.armeval\.)?harness\.", text)
        hint = "; beside [harness.<name>], set harness in a cell or by --armeval-harness"
        raise UsageError(f"{path}: not valid TOML: {error}{hint if both else ''}") from None


def read_json(path: Path) -> object:
    return JsonParser(path).parse(read_text(path))


def read_yaml(path: Path) -> object:
    from pytest_armeval.config.yaml_events import parse_yaml

    return parse_yaml(read_text(path), path)


class JsonParser:
    """Parses JSON, or each line of a JSON Lines file, into mappings that know their lines."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._starts = iter([0])
        self._decoder = json.JSONDecoder(
            object_pairs_hook=lambda pairs: FileMapping(pairs, path, next(self._starts)),
            parse_int=str,
            parse_float=str,
            # Python writes a data frame's empty cell as NaN.
            parse_constant=lambda word: None if word == "NaN" else word,
        )

    def parse(self, text: str, first_line: int = 1) -> object:
        self._starts = iter(self._object_lines(text, first_line))
        try:
            return self._decoder.decode(text)
        except json.JSONDecodeError as error:
            hint = "JSON has no comments, trailing commas or single quotes"
            if error.msg == "Extra data":
                hint = "put the objects in a list, or one on each line of a .jsonl file"
            raise UsageError(
                f"{self._path}:{first_line + error.lineno - 1}: not valid JSON: "
                f"{error.msg.removesuffix(' at')} at column {error.colno}; {hint}"
            ) from None

    def _object_lines(self, text: str, line: int) -> list[int]:
        """Where each object starts, in the order that they end, as the decoder builds them."""
        if "\n" not in text and (most := text.count("{") + text.count("[")) <= MAX_DEPTH:
            return [line] * most
        opened: list[int] = []
        closed = []
        for token in filter(None, _JSON_TOKEN.findall(text)):
            if token == "\n":
                line += 1
            elif token in "[{":
                opened.append(line)
                if len(opened) > MAX_DEPTH:
                    raise UsageError(f"{self._path}:{line}: {TOO_DEEP}")
            elif opened:
                start = opened.pop()
                if token == "}":
                    closed.append(start)
        return closed
