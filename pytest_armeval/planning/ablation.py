"""--armeval-ablate: from a path to its parts, and to the two arms that hold their halves."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_armeval.agents.guidance import expand, is_settings
from pytest_armeval.agents.skills import skills_in
from pytest_armeval.arms.parse import Pinner
from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import UsageError
from pytest_armeval.planning.sections import split
from pytest_armeval.records import HALVES, Ablation, Arm, File, Section, SetGuidance

CHARACTERS_PER_TOKEN = 4
MOST_SKILLS = 200


def pin_ablation(
    settings: Settings, top: Path | None, pinner: Pinner
) -> tuple[Ablation, tuple[Arm, ...]]:
    """`top` is the folder that a workspace mirrors."""
    path = Path(settings.ablate or "")
    where = f"--armeval-ablate: {os.path.relpath(path)}"
    if not path.exists():
        raise UsageError(f"{where} does not exist; name a guidance file or a folder of skills")
    [whole] = pinner.pin(["guidance:worktree"])
    [guidance] = whole.edits
    assert isinstance(guidance, SetGuidance)
    # A link stays a link if it leads to other guidance, and is a copy if it does not.
    spellings = dict.fromkeys([path.resolve(), path.parent.resolve() / path.name])
    names = [
        each.relative_to(top).as_posix() for each in spellings if top and each.is_relative_to(top)
    ]
    files = [
        file
        for file in guidance.files
        if any(f"{file.path}/".startswith(f"{name}/") for name in names)
        and not is_settings(file.path)
    ]
    if not files:
        raise UsageError(
            f"{where} is not guidance that a workspace gets; name a file such as AGENTS.md that "
            "git does not ignore, or add it to --armeval-guidance-globs"
        )
    ablation = (
        _skills(files, names[0], where) if path.is_dir() else _file(path, files, guidance, where)
    )
    if len(ablation.parts) < 2:
        raise UsageError(
            f"{where} has fewer than two parts; "
            "test it whole with --arm guidance:none,guidance:worktree"
        )
    arms = tuple(Arm(name, name, whole.parts) for name in HALVES)
    return replace(ablation, seed=settings.seed or 0), arms


def _file(path: Path, copies: Sequence[File], guidance: SetGuidance, where: str) -> Ablation:
    try:
        # Not as the arm has it, with git's line ends: the patch must fit the file on disk.
        parts, tail = split(path.read_bytes().decode())
    except UnicodeDecodeError:
        raise UsageError(f"{where} is not UTF-8 text; save it as UTF-8") from None

    def with_imports(part: Section) -> str:
        return "".join(expand(replace(copies[0], content=part.text.encode()), guidance.files))

    sized = tuple(replace(part, tokens=_tokens(with_imports(part))) for part in parts)
    return Ablation(paths=tuple(file.path for file in copies), parts=sized, tail=tail)


def _skills(files: Sequence[File], folder: str, where: str) -> Ablation:
    """A skill's tokens are those of its entry in the catalogue, which every request holds."""
    skills, _ = skills_in(files)
    if len(skills) > MOST_SKILLS:
        raise UsageError(f"{where} holds more than {MOST_SKILLS} skills; name a part of it")
    parts = []
    for home, skill in sorted(skills.items()):
        about, size = f"{skill.description}\n", _tokens(skill.name + skill.description)
        parts.append(
            Section(title=skill.name, text=about, folder=posixpath.normpath(home), tokens=size)
        )
    return Ablation(paths=(folder,), parts=tuple(parts))


def _tokens(text: str) -> int:
    return -(-len(text) // CHARACTERS_PER_TOKEN)
