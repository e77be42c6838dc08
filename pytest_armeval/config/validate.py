"""Dataclasses from plain data, with errors that name the key.

Workers read task files through this, so it does without pydantic.
"""

import dataclasses
import functools
import math
import operator
import reprlib
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from pytest_armeval.errors import UsageError, suggest

T = TypeVar("T")

_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
_WANTED = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_hints = functools.cache(get_type_hints)


def validate(kind: type[T], data: object, where: str) -> T:
    """Text passes for a number or a boolean, and one value for a list of one.

    A field's metadata may hold the bounds `ge`, `gt`, `le` and `lt`.
    """
    record: T = _convert(kind, data, f"{where}: ", "")
    return record


def validate_field(kind: Any, name: str, value: object, label: str) -> Any:
    """The value for one field of a dataclass. Errors call it `label`."""
    return _field(kind, name, value, "", label)


def _field(kind: Any, name: str, value: object, where: str, key: str) -> Any:
    result = _convert(_hints(kind)[name], value, where, key)
    for bound, limit in kind.__dataclass_fields__[name].metadata.items():
        if bound in _BOUNDS and result is not None and not getattr(operator, bound)(result, limit):
            raise _wrong(where, key, f"{_BOUNDS[bound]} {limit}", result)
    return result


def _convert(kind: Any, value: object, where: str, key: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind in (Any, object) or (value is None and NoneType in arguments):
        return value
    if origin in (Union, UnionType):
        several = isinstance(value, list | tuple)
        fitting = [each for each in arguments if (get_origin(each) in (list, tuple)) == several]
        chosen = next(each for each in (*fitting, *arguments) if each is not NoneType)
        return _convert(chosen, value, where, key)
    if origin is Literal:
        if value not in arguments:
            hint = suggest(str(value), arguments)
            raise UsageError(f"{where}{key} cannot be {reprlib.repr(value)}; {hint}")
        return value
    if origin in (list, tuple):
        if not isinstance(value, list | tuple):
            return origin([_convert(arguments[0], value, where, key)])
        return origin(
            _convert(arguments[0], item, where, f"{key}[{index}]")
            for index, item in enumerate(value)
        )
    if kind in _WANTED:
        return _scalar(kind, value, where, key)
    if not isinstance(value, Mapping):
        raise _wrong(where, key, "a table of keys and values", value)
    prefix = f"{key}." if key else ""
    if origin is dict:
        return {
            name: _convert(arguments[1], item, where, prefix + name) for name, item in value.items()
        }
    return _record(kind, value, where, prefix)


def _record(kind: Any, data: Mapping[str, object], where: str, prefix: str) -> Any:
    fields = {field.name: field for field in dataclasses.fields(kind)}
    for name in data:
        if name not in fields:
            raise UsageError(f"{where}unknown key {prefix + name!r}; {suggest(name, fields)}")
    given = {name: value for name, value in data.items() if value is not None}
    for name, field in fields.items():
        if name not in given and field.default is field.default_factory:  # both MISSING
            raise UsageError(f"{where}the key {prefix + name!r} is missing")
    return kind(
        **{name: _field(kind, name, value, where, prefix + name) for name, value in given.items()}
    )


def _scalar(kind: type, value: object, where: str, key: str) -> object:
    if kind is str:
        if isinstance(value, str) and "\0" not in value:
            return value
    elif kind is bool:
        if isinstance(value, str | bool) and str(value).lower() in _TRUTH:
            return _TRUTH[str(value).lower()]
    elif isinstance(value, str | int | float):
        # By way of text, so that neither 2.5 nor true passes for a whole number.
        try:
            if math.isfinite(number := kind(str(value))):
                return number
        except (ValueError, OverflowError):
            pass
    raise _wrong(where, key, _WANTED[kind], value)


def _wrong(where: str, key: str, wanted: str, value: object) -> UsageError:
    return UsageError(f"{where}{key or 'the content'} must be {wanted}, not {reprlib.repr(value)}")
