"""Finding logs, and putting each session together with its subagents."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pytest_armeval.audit.logs import LogFile, open_log

_SUFFIXES = (".jsonl", ".zst", ".json", ".ndjson", ".log", ".txt")


def home_folders() -> list[Path]:
    claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    codex = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    return [claude / "projects", codex / "sessions", codex / "archived_sessions"]


def logs_under(folder: Path, suffixes: tuple[str, ...] = _SUFFIXES) -> Iterator[LogFile]:
    for parent, children, names in os.walk(folder):
        children.sort()
        for name in sorted(names):
            path = Path(parent, name)
            if name.endswith(suffixes) and path.is_file() and (log := open_log(path)):
                yield log


def top_of(log: LogFile, checkouts: Sequence[Path]) -> Path | None:
    """The innermost of these folders that the session was started in."""
    # The log's paths go by the name that the session knew, which may be a link.
    folders = (Path(log.folder), *Path(log.folder).parents) if log.folder else ()
    return next((each for each in folders if Path(os.path.realpath(each)) in checkouts), None)


def sessions(logs: Iterable[LogFile]) -> list[list[LogFile]]:
    """Each log, followed by those of its subagents. A file counts once."""
    unique = list({os.path.realpath(log.path): log for log in logs}.values())
    by_id = {str(log.origin.id): log for log in unique if log.origin.id}
    families: dict[Path, list[LogFile]] = {}
    for log in unique:
        root, seen = log, {log.path}
        while (parent := by_id.get(str(root.origin.parent))) and parent.path not in seen:
            root = parent
            seen.add(root.path)
        family = families.setdefault(root.path, [root])
        if log is not root:
            family.append(log)
    return list(families.values())
