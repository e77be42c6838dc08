"""Records as JSON, digests of them, and copies."""

import base64
import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.urlsafe_b64encode(value).decode()
    if dataclasses.is_dataclass(value):
        return vars(value)
    raise TypeError(f"{type(value).__name__} cannot be stored as JSON")


def dumps(record: object, *, indent: int | None = None) -> str:
    """ASCII JSON, so that a file name or reply that is not valid Unicode survives."""
    return json.dumps(record, default=_plain, indent=indent, allow_nan=False)


def loads(kind: type[T], text: str | bytes) -> T:
    """The record that `dumps` wrote. Raises ValueError on anything else."""
    record: T = _adapter(kind).validate_python([json.loads(text)])[0]  # type: ignore[arg-type]
    return record


def from_fields(kind: type[T], /, *sources: object, **given: object) -> T:
    """A record whose other fields are the sources' of the same name. The last source wins."""
    known = {name: value for source in sources for name, value in vars(source).items()}
    names = vars(kind)["__dataclass_fields__"]
    return kind(**{name: known[name] for name in names if name in known} | given)


def map_text(record: T, change: Callable[[str], str]) -> T:
    """A copy with each text changed. The names of fields and the keys of tables stay."""
    changed: Any = record
    if isinstance(record, str):
        changed = change(record)
    elif isinstance(record, dict):
        changed = {key: map_text(value, change) for key, value in record.items()}
    elif isinstance(record, list | tuple):
        changed = type(record)(map_text(item, change) for item in record)
    elif dataclasses.is_dataclass(record):
        changed = cast(Any, type(record))(**map_text(vars(record), change))
    return cast(T, changed)


@functools.cache
def _adapter(kind: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    # pydantic takes a config for a list of dataclasses, but not for one.
    return TypeAdapter(list[kind], config={"val_json_bytes": "base64"})


def digest(*values: object) -> str:
    """The SHA-256 of some records or plain values, in hex."""
    return hashlib.sha256(json.dumps(values, default=_plain, sort_keys=True).encode()).hexdigest()
