"""Which of a workspace's guidance is read up front, which only in its scope, and as what text."""

import io
import posixpath
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from pytest_armeval.arms.front_matter import split_front_matter
from pytest_armeval.errors import UsageError
from pytest_armeval.records import File
from pytest_armeval.workspace.globs import escape, expand_braces, matcher
from pytest_armeval.workspace.guidance import imports

_FOR_ITS_FOLDER = re.compile(r"(AGENTS|CLAUDE|GEMINI)(\.\w+)?\.md|\.cursorrules")
_RULES = re.compile(r"(?:^|/)(?:\.claude/rules|\.cursor/rules|\.github/instructions)/")
_SKILLS = re.compile(r"(?:^|/)\.[^/]+/skills/")
_SETTINGS = re.compile(
    r"(?:^|/)(?:"
    r"\.(?:claude|cursor)/(?!rules/.*\.mdc?$|CLAUDE\.md$)"
    r"|\.(?:codex|gemini|opencode)/"
    r"|\.[^/]+/(?:agents|commands|prompts|hooks)/"
    r"|(?:\..+|opencode)\.(?:jsonc?|toml|ya?ml)$"
    r")"
)
_EVERY_FILE = {"**", "**/*"}


def is_settings(path: str) -> bool:
    """Whether it configures a program, as .mcp.json and .claude/agents do: no text for a prompt."""
    return bool(_SETTINGS.search(path)) and not _SKILLS.search(path)


def scope(file: File) -> tuple[str, ...] | None:
    """The globs of the files that this guidance is about, or None if it always applies."""
    path = file.path
    if is_settings(path) or _SKILLS.search(path):
        return ()
    rules = _RULES.search(path)
    folder, name = posixpath.split(path.removesuffix(".claude/CLAUDE.md"))
    if rules:
        folder = path[: rules.start()]
    elif not folder or (folder.startswith(".") and not _FOR_ITS_FOLDER.fullmatch(name)):
        folder = ""
    elif name and not _FOR_ITS_FOLDER.fullmatch(name):
        return ()
    globs = _declared_scope(file) if rules or path.startswith(".") else None
    if not folder:
        return globs
    return (escape(folder),) if globs is None else tuple(f"{escape(folder)}/{g}" for g in globs)


def _declared_scope(file: File) -> tuple[str, ...] | None:
    """Claude Code's `paths`, Copilot's `applyTo`, and Cursor's `globs` and `alwaysApply`."""
    fields, _ = split_front_matter(_text(file))
    always = str(fields.get("alwaysApply")).lower()
    given = fields.get("paths") or fields.get("applyTo") or fields.get("globs") or []
    entries = map(str, given if isinstance(given, list) else [given])
    globs = [glob for entry in entries for glob in _split_globs(entry)]
    if always == "true" or _EVERY_FILE.intersection(globs) or not (globs or always == "false"):
        return None
    return tuple(glob if "/" in glob else f"**/{glob}" for glob in globs)


def _split_globs(entry: str) -> list[str]:
    """`a/*.{ts,js}, b` is three globs."""
    if entry.startswith("[") and entry.endswith("]"):
        entry = entry[1:-1]
    globs = [glob.strip(" \"'") for glob in re.split(r",(?![^{}]*\})", entry)]
    with suppress(UsageError):
        globs = [*expand_braces(globs)]
    return [*filter(None, globs)]


def expand(file: File, guidance: Sequence[File]) -> list[str]:
    """The text of a file, then of each file that it imports, directly or not."""
    by_path = {other.path: other for other in guidance}
    texts, queue = [], [file]
    for current in queue:
        text = _text(current)
        folder = posixpath.dirname(current.path)
        for name in imports(text):
            target = by_path.get(posixpath.normpath(posixpath.join(folder, name)))
            if target:
                text = "\n".join(line for line in text.split("\n") if line.strip() != f"@{name}")
                queue += [target] if target not in queue else []
        texts.append(text.strip())
    return texts


def top_level_text(guidance: Sequence[File], is_guidance: Callable[[str], bool]) -> str:
    """What `chat` and `builtin` put in the system prompt. A text held twice is given once."""
    files = [file for file in guidance if is_guidance(file.path) and scope(file) is None]
    return paragraphs(*dict.fromkeys(text for file in files for text in expand(file, guidance)))


class ScopedGuidance:
    """Gives each file of it once: when the agent first reads or edits a file in its scope.

    `listing` names Cursor's rules that have only a description, for the agent to read if it likes.
    """

    def __init__(self, guidance: Sequence[File], is_guidance: Callable[[str], bool]) -> None:
        self._guidance = guidance
        scopes = {file: scope(file) for file in guidance if is_guidance(file.path)}
        self._pending = {file: globs for file, globs in scopes.items() if globs}
        self.listing = "\n".join(
            f"Read {file.path} if this fits the task: {about}"
            for file, globs in scopes.items()
            if globs == () and file.path.startswith(".cursor/rules/")
            if (about := split_front_matter(_text(file))[0].get("description"))
        )

    def text_for(self, paths: Sequence[str]) -> str:
        due = [file for file, globs in self._pending.items() if _covers(globs, paths)]
        for file in due:
            del self._pending[file]
        texts = dict.fromkeys(text for file in due for text in expand(file, self._guidance))
        return f"<guidance>\n{paragraphs(*texts)}\n</guidance>" if any(texts) else ""


def _covers(globs: Sequence[str], paths: Sequence[str]) -> bool:
    """Like a coding agent, take a glob that is not valid to match nothing."""
    try:
        return any(map(matcher(globs), paths))
    except UsageError:
        return len(globs) > 1 and any(_covers([glob], paths) for glob in globs)


def _text(file: File) -> str:
    return io.TextIOWrapper(io.BytesIO(file.content), "utf-8-sig", "replace").read()


def paragraphs(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text)
