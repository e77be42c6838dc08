"""Skills for the harnesses that have no skill folder of their own: `chat` and `builtin`."""

import posixpath
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pytest_armeval.arms.skills import MANIFEST, read_skill, skill_folders
from pytest_armeval.errors import UsageError, suggest
from pytest_armeval.records import File, Skill, Tool

MAX_LISTED = 200
MAX_CHARACTERS = 50_000

OPEN_SKILL = Tool(
    "open_skill",
    "Get the instructions of one of the listed skills.",
    {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
)
READ_SKILL_FILE = Tool(
    "read_skill_file",
    "Read one of a skill's files, by its path within the skill.",
    {
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": "The skill's name."},
            "path": {"type": "string"},
            "offset": {"type": "integer", "description": "Characters to skip, in a long file."},
        },
        "required": ["name", "path"],
    },
)


class Shelf:
    """Of two skills with one name, the later is kept. `opened` names those that the agent chose."""

    def __init__(self, skills: Sequence[Skill]) -> None:
        self._skills = {skill.name: skill for skill in skills}
        kept = self._skills.values()
        sections = [_instructions(skill) for skill in kept if skill.loaded]
        listed = [f"- {s.name}: {' '.join(s.description.split())}" for s in kept if not s.loaded]
        if listed:
            lead = f"When one of these skills fits the task, call {OPEN_SKILL.name} and follow it."
            sections.append("\n".join([lead, *listed]))
        self.system = "\n\n".join(sections)
        # A tool is offered only where it is needed, as small models cannot take any.
        needed = ((OPEN_SKILL, listed), (READ_SKILL_FILE, any(map(_other_files, kept))))
        self.tools = tuple(tool for tool, wanted in needed if wanted)
        self.opened: list[str] = []

    def call(self, tool: str, arguments: dict[str, Any]) -> str:
        name = str(arguments.get("name", ""))
        skill = self._skills.get(name)
        if skill is None:
            return f"Error: there is no skill {name!r}; {suggest(name, self._skills)}"
        if name not in self.opened:
            self.opened.append(name)
        if tool == OPEN_SKILL.name:
            return _instructions(skill)
        path = posixpath.normpath(str(arguments.get("path", "")))
        content = next((file.content for file in skill.files if file.path == path), None)
        if content is None:
            return f"Error: there is no file {path!r}. {_listing(skill)}".strip()
        if b"\0" in content:
            return f"Error: {path} is not text."
        offset = arguments.get("offset")
        start = max(offset, 0) if isinstance(offset, int) else 0
        text, end = content.decode(errors="replace"), start + MAX_CHARACTERS
        return text[start:end] + (f"\n[cut: read on from offset {end}]" if text[end:] else "")


def skills_in(files: Sequence[File]) -> tuple[Skill, ...]:
    """The skills among guidance files, as a catalogue. Like a coding agent, skip broken ones."""
    skills: dict[str, Skill] = {}
    for folder, members in skill_folders(files).items():
        with suppress(UsageError):
            skill = read_skill(members, folder, loaded=False)
            skills.setdefault(skill.name, skill)
    return tuple(skills[name] for name in sorted(skills))


def _other_files(skill: Skill) -> list[str]:
    return [file.path for file in skill.files if file.path != MANIFEST]


def _listing(skill: Skill) -> str:
    paths = _other_files(skill)
    more = f" and {len(paths) - MAX_LISTED} more" if paths[MAX_LISTED:] else ""
    return (
        f"Files for {READ_SKILL_FILE.name}: {', '.join(paths[:MAX_LISTED])}{more}" if paths else ""
    )


def _instructions(skill: Skill) -> str:
    return "\n\n".join(filter(None, [f"# Skill: {skill.name}", skill.body, _listing(skill)]))
