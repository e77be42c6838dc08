"""Skills as agents get them: as files, and as a catalogue for `chat` and `builtin`."""

import posixpath
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_armeval.agents.guidance import paragraphs
from pytest_armeval.agents.tools import Output
from pytest_armeval.arms.reading import to_text
from pytest_armeval.arms.skills import MANIFEST, MAX_DESCRIPTION, read_skill, skill_folders
from pytest_armeval.errors import UsageError, suggest
from pytest_armeval.records import File, Skill, Tool
from pytest_armeval.text import some

MAX_LISTED = 200
MAX_CHARACTERS = 50_000

OPEN_SKILL = Tool.of("open_skill", "Get the instructions of one of the listed skills.", "name")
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


class SkillCatalog:
    """`skills` are by their folders, which the agent can reach if they are `on_disk`.

    Of two skills with one name, the later is kept.
    """

    def __init__(self, skills: Mapping[str, Skill], *, on_disk: bool) -> None:
        self._folders = {skill.name: folder for folder, skill in skills.items() if on_disk}
        by_name = {skill.name: skill for skill in skills.values()}
        self._skills = {name: s for name, s in by_name.items() if s.loaded or s.description}
        self._listed = [skill for skill in self._skills.values() if not skill.loaded]
        # A tool is offered only where it is needed, as small models cannot take any.
        has_files = any(map(_other_files, self._skills.values()))
        needed = ((OPEN_SKILL, self._listed), (READ_SKILL_FILE, has_files))
        self.tools = tuple(tool for tool, wanted in needed if wanted)

    def system(self, *, tools: bool = True) -> str:
        """The loaded skills and a list of the others. With no `tools`, a skill's file is read."""
        how = f"call {OPEN_SKILL.name}" if tools else "read its file with cat"
        listing = [f"When one of these skills fits the task, {how} and follow it."]
        for skill in self._listed:
            label = skill.name if tools else f"{self._folders[skill.name]}/{MANIFEST}"
            listing.append(f"- {label}: {' '.join(skill.description.split())}")
        loaded = [self._instructions(s, tools) for s in self._skills.values() if s.loaded]
        return paragraphs(*loaded, "\n".join(listing) if self._listed else "")

    def call(self, tool: str, arguments: dict[str, Any]) -> Output:
        name = str(arguments.get("name", ""))
        skill = self._skills.get(name)
        if skill is None:
            return Output.error(f"there is no skill {name!r}; {suggest(name, self._skills)}")
        if tool == OPEN_SKILL.name:
            return Output(self._instructions(skill))
        path = posixpath.normpath(str(arguments.get("path", "")))
        content = next((file.content for file in skill.files if file.path == path), None)
        if content is None:
            return Output.error(f"there is no file {path!r}. {_listing(skill)}".strip())
        if b"\0" in content:
            return Output.error(f"{path} is not text.")
        offset = arguments.get("offset")
        start = max(offset, 0) if isinstance(offset, int) else 0
        text, end = content.decode(errors="replace"), start + MAX_CHARACTERS
        rest = f"\n[cut: read on from offset {end}]" if text[end:] else ""
        return Output(text[start:end] + rest)

    def _instructions(self, skill: Skill, tools: bool = True) -> str:
        folder = self._folders.get(skill.name) if _other_files(skill) else None
        return paragraphs(
            f"# Skill: {skill.name}",
            skill.body,
            f"Its files are in {folder}." if folder else "",
            _listing(skill) if tools else "",
        )


def skill_files(folder: str, skills: Sequence[Skill]) -> list[File]:
    return [
        File(f"{folder}/{skill.name}/{file.path}", file.content, file.executable)
        for skill in skills
        for file in skill.files
    ]


def skills_in(files: Sequence[File]) -> tuple[dict[str, Skill], list[str]]:
    """The skills among guidance files, by their folders, and notes on any that may not load."""
    found: dict[str, tuple[str, Skill]] = {}
    problems, repaired = [], []
    for folder, members in skill_folders(files).items():
        try:
            skill = read_skill(members, folder, loaded=False)
        except UsageError as error:
            problems.append(f"A skill does not load: {error}.")
            continue
        manifest = next(file for file in members if file.path == MANIFEST)
        if skill.files[0].content.decode().strip() != to_text(manifest.content, folder).strip():
            repaired.append(str(folder))
        home, first = found.setdefault(skill.name, (str(folder), skill))
        # A repository often holds one skill twice, for programs that look in different places.
        if first.body != skill.body and posixpath.dirname(home) == str(folder.parent):
            problems.append(f"A skill does not load: {folder} has the name of {home}; rename one.")
    if repaired:
        problems.append(
            f"Copilot CLI, Gemini CLI and opencode may not load {some(repaired)}: give each skill "
            f"valid YAML with a lowercase name and a description of up to {MAX_DESCRIPTION} "
            "characters."
        )
    return dict(found[name] for name in sorted(found)), problems


def _other_files(skill: Skill) -> list[str]:
    return [file.path for file in skill.files if file.path != MANIFEST]


def _listing(skill: Skill) -> str:
    paths = _other_files(skill)
    more = f" and {len(paths) - MAX_LISTED} more" if paths[MAX_LISTED:] else ""
    return (
        f"Files for {READ_SKILL_FILE.name}: {', '.join(paths[:MAX_LISTED])}{more}" if paths else ""
    )
