"""The settings from one place, the command line or a file: checked, with absolute paths."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from pytest_armeval.config.flags import MODES, flag_name, is_list
from pytest_armeval.config.options import FLAGS, Price
from pytest_armeval.config.settings import Cell, CustomHarness, McpServer, Settings
from pytest_armeval.config.validate import validate, validate_field
from pytest_armeval.errors import UsageError, suggest

_VARIABLE = r"[A-Za-z_][A-Za-z0-9_]*"
_SECRET_NAME = re.compile(
    r"(key|token|secret|password|passwd|auth|authorization|cookie)$", re.IGNORECASE
)
_URL_SECRET = re.compile(r"(?i)https?://[^/]*@|[?&][\w-]*(key|token|secret)=(?!\$\{)")
_REMOTE = re.compile(r"[\w+.-]+://|[\w.-]+@[\w.-]+:")
_DOCKERFILE = re.compile(r"^[./~]|(Docker|Container)file|\.dockerfile$")
_BRACE_LIST = re.compile(r"\{[^{}]*(,|$)")  # also as a flag's commas leave it
_PERCENT = re.compile(r"\s*([+-]?[0-9]*\.?[0-9]+)\s*%\s*")
_SHARES = ("alpha", "max_errors", "max_cost_increase", "margin", "min_score")
_TABLES = ("matrix", "mcp", "columns")


@dataclass(frozen=True)
class Layer:
    """`values` are by field of Settings. `file` is None for the command line."""

    values: dict[str, Any]
    folder: Path
    file: Path | None = None

    def label(self, key: str) -> str:
        return f"{self.file}: {key}" if self.file else flag_name(key)


@dataclass(frozen=True)
class _Matrix:
    cells: tuple[Cell, ...] = ()


@dataclass(frozen=True)
class _Tables:
    matrix: _Matrix | None = None
    mcp: dict[str, McpServer] | None = None
    harness: dict[str, CustomHarness] | None = None
    columns: dict[str, str] | None = None


def flag_layer(flags: Mapping[str, object], cwd: Path) -> Layer:
    layer = Layer({}, cwd)
    for key, value in flags.items():
        if is_list(key) and isinstance(value, list):
            value = [item for text in value for item in _split(text)]
        layer.values[key] = _setting(layer, key, value)
    return layer


def file_layer(data: Mapping[str, object], file: Path) -> Layer:
    layer = Layer({}, file.parent, file)
    tables = {}
    for key, value in data.items():
        if key in _TABLES or (key == "harness" and isinstance(value, dict)):
            tables[key] = value
        elif key in (*MODES, "suite"):
            flag = flag_name("subject" if key == "suite" else key)
            raise UsageError(
                f"{file}: {key} needs the command line, which starts a run: use {flag}"
            )
        elif key in FLAGS:
            layer.values[key] = _setting(layer, key, value)
        else:
            hint = suggest(key, [*FLAGS, *_TABLES, "matrix.cells", "suite"])
            raise UsageError(f"{file}: unknown key {key!r}; {hint}")
    layer.values.update(_tables(layer, tables))
    return layer


def absolute(folder: Path, path: str) -> str:
    return os.path.abspath(folder / os.path.expanduser(path))


def _split(text: str) -> list[str]:
    items = (item.strip().replace("\\,", ",") for item in re.split(r"(?<!\\),", text))
    return [item for item in items if item]


def _setting(layer: Layer, key: str, given: object) -> Any:
    label = layer.label(key)
    if is_list(key) and isinstance(given, str):
        given = _split(given)
    elif key.endswith("price"):
        given = _price(given)
    elif key in _SHARES and (percent := _PERCENT.fullmatch(str(given))):
        given = f"{percent[1]}e-2"  # exactly 0.07, which 7 * 0.01 is not
    elif key == "max_cost_increase" and validate_field(Settings, key, given, label) >= 1:
        raise UsageError(f"{label}: {given} could be a percentage or a factor; write it with %")
    value = validate_field(Settings, key, given, label)
    if value == () and key in ("arm", "matrix_cell", "guidance_globs"):
        raise UsageError(f"{label} is empty; give it a value")
    if isinstance(value, tuple):
        return tuple(_text(layer, key, item, label) for item in value)
    if key == "setup":
        return value or None
    return _text(layer, key, value, label) if isinstance(value, str) else value


def _price(given: object) -> object:
    numbers = given.split(",") if isinstance(given, str) else given
    names = [field.name for field in fields(Price)]
    if isinstance(numbers, list) and len(numbers) <= len(names):
        return dict(zip(names, numbers, strict=False))
    return given


def _text(layer: Layer, key: str, value: str, label: str) -> str:
    """No message here repeats a value that may be a secret."""
    if not value.strip():
        raise UsageError(f"{label} is empty; give it a value")
    if key.endswith("api_key_env") and not re.fullmatch(_VARIABLE, value):
        raise UsageError(f"{label} must be the name of a variable, such as MY_KEY, not its value")
    if key.endswith(("api_base", "url")) and not re.match(r"https?://[^/\s]", value):
        raise UsageError(f"{label} must be a URL that starts with http:// or https://")
    if key.endswith(("api_base", "url", "repo")) and _URL_SECRET.search(value):
        way = {"repo": "a git credential helper", "url": "headers"}.get(key, "api_key_env")
        raise UsageError(f"{label} holds a login or key, which reports would show; use {way}")
    if key in ("hide", "protect", "guidance_globs") and _BRACE_LIST.search(value):
        raise UsageError(f"{label}: a glob cannot hold {{a,b}}; give one glob for each")
    if key == "shard":
        match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", value)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise UsageError(f"{label} must be K/N with K from 1 to N, such as 1/4, not {value!r}")
        return f"{int(match[1])}/{int(match[2])}"
    if key in ("model", "judge_model", "matrix_cell") and layer.file and value.startswith("local/"):
        folder = absolute(layer.folder, value.removeprefix("local/"))
        return f"local/{folder}" if os.path.isdir(folder) else value
    if key not in FLAGS or not FLAGS[key].metadata["path"]:
        return value
    path = absolute(layer.folder, value)
    if key == "image" and not os.path.isfile(path):
        if _DOCKERFILE.search(value):
            raise UsageError(f"{label}: there is no file {path}; give a Dockerfile or an image")
        return value
    return value if key == "repo" and _REMOTE.match(value) else path


def _tables(layer: Layer, data: dict[str, Any]) -> dict[str, object]:
    cells = data["matrix"].get("cells") if isinstance(data.get("matrix"), dict) else None
    for cell in cells if isinstance(cells, list) else [cells]:
        if isinstance(cell, dict):
            cell.update(name=cell.get("name", cell.get("model")), price=_price(cell.get("price")))
    tables = validate(_Tables, data, str(layer.file))
    values = {
        "cells": tables.matrix and _cells(layer, tables.matrix.cells),
        "mcp": {name: _server(layer, name, entry) for name, entry in (tables.mcp or {}).items()},
        "harnesses": {
            name: _harness(layer, name, entry) for name, entry in (tables.harness or {}).items()
        },
        "columns": tables.columns,
    }
    return {key: value for key, value in values.items() if value}


def _cells(layer: Layer, cells: tuple[Cell, ...]) -> tuple[Cell, ...]:
    named: dict[str, Cell] = {}
    for index, cell in enumerate(cells):
        label = layer.label(f"matrix.cells[{index}]")
        if cell.name in named:
            raise UsageError(f"{label} repeats the name {cell.name!r}; give each cell its own")
        texts: dict[str, Any] = {
            key: _text(layer, key, value, f"{label}.{key}")
            for key, value in vars(cell).items()
            if isinstance(value, str)
        }
        named[cell.name] = replace(cell, **texts)
    return tuple(named.values())


def _server(layer: Layer, name: str, server: McpServer) -> McpServer:
    label = layer.label(f"mcp.{name}")
    local = server.command or server.env or server.cwd
    if not (server.command or server.url) or (local and (server.url or server.headers)):
        raise UsageError(f"{label} takes either command, with env and cwd, or url, with headers")
    for key, value in (server.env | server.headers).items():
        if _SECRET_NAME.search(key) and not re.search(rf"\$\{{{_VARIABLE}\}}", value):
            raise UsageError(
                f"{label}: {key} looks like a secret, which reports would show; "
                "put it in a variable and write ${VARIABLE} here"
            )
    if server.url:
        _text(layer, "url", server.url, f"{label}.url")
    else:
        _check_command(layer, server.command, label)
    return replace(server, cwd=absolute(layer.folder, server.cwd or "."))


def _harness(layer: Layer, name: str, harness: CustomHarness) -> CustomHarness:
    label = layer.label(f"harness.{name}")
    _check_command(layer, harness.command, label)
    if not all(re.fullmatch(_VARIABLE, variable) for variable in harness.env):
        raise UsageError(f'{label}.env must list names of variables, such as ["MY_KEY"]')
    return replace(harness, cwd=absolute(layer.folder, harness.cwd or "."))


def _check_command(layer: Layer, command: tuple[str, ...], label: str) -> None:
    program = command[0] if command else ""
    if not program or (" " in program and not os.path.exists(layer.folder / program)):
        raise UsageError(f'{label}.command must list its words, such as ["python", "main.py"]')
