"""What an arm kind is: a way from the text after `kind:` to pinned content."""

import hashlib
import json
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from pytest_armeval.config.settings import Settings
from pytest_armeval.records import Part
from pytest_armeval.workspace.source import Source


class Service(Protocol):
    """The live side of a part, such as an index or a server. Called from many threads."""

    def passages(self, prompt: str) -> str:
        """The text retrieved for a prompt; empty if nothing matches."""
        return ""

    def call(self, tool: str, arguments: dict[str, Any], trial: Hashable = None) -> str:
        """A tool's output, or its complaint, for the model. TrialError if the service is down."""

    def release(self, trial: Hashable) -> None:
        """Drop whatever state this trial's calls have made."""
        return

    def close(self) -> None: ...


@dataclass(frozen=True)
class Context:
    """`folder` is what relative paths start from. `source` opens the repository on first use.

    `hidden` gives the globs, from the top of the workspace, that no arm may touch. `indexes` are
    the docs read so far, by source, so that `docs:x` and `search:x` share one reading.
    """

    settings: Settings
    folder: Path
    source: Callable[[], Source]
    hidden: Callable[[], tuple[str, ...]]
    indexes: dict[Path | str, Service] = field(default_factory=dict, init=False)


@dataclass(frozen=True)
class Pinned:
    """A part, its service, and the local `paths` to hide from every workspace.

    `read` are local files that it was made from and that workspaces keep, such as docs.
    """

    part: Part
    service: Service | None = None
    paths: tuple[Path, ...] = ()
    read: tuple[Path, ...] = ()


@dataclass(frozen=True)
class ArmKind:
    """`forms` are shown in errors, such as `patch:<file>`. `pin` raises UsageError."""

    name: str
    forms: tuple[str, ...]
    pin: Callable[[str, Context], Pinned]


def pinned_name(kind: str, label: str, content: object) -> str:
    """`<kind>:<label>@<12 hex>`. `content` is all that the model may see, and no absolute path."""
    if not isinstance(content, bytes):
        text = json.dumps(content, sort_keys=True, default=lambda b: hashlib.sha256(b).hexdigest())
        content = text.encode()
    short = "_".join(re.findall(r"[A-Za-z0-9.-]+", label))[:40].rstrip("_")
    return f"{kind}:{short or kind}@{hashlib.sha256(content).hexdigest()[:12]}"
