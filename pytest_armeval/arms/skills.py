"""`skill:<folder>` and `skills:<folder>`, in the Agent Skills format."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath, PurePosixPath

from pytest_armeval.arms.front_matter import is_valid_yaml, split_front_matter, with_front_matter
from pytest_armeval.arms.kind import ArmKind, Context, Pinned, pinned_name
from pytest_armeval.arms.reading import locate, read_tree, to_text
from pytest_armeval.errors import UsageError
from pytest_armeval.records import File, Part, Skill

MANIFEST = "SKILL.md"
MAX_MEGABYTES = 50
MAX_DESCRIPTION = 1024

_NAME = re.compile(r"[^\W_]+(-[^\W_]+)*")


def skill_folders(files: Sequence[File]) -> dict[PurePosixPath, list[File]]:
    """Each outermost folder that holds a SKILL.md, and its files by their paths from there."""
    paths = [PurePosixPath(file.path) for file in files]
    tops = {path.parent for path in paths if path.name.lower() == MANIFEST.lower()}
    folders: dict[PurePosixPath, list[File]] = {}
    for path, file in zip(paths, files, strict=True):
        if top := next((top for top in reversed(path.parents) if top in tops), None):
            name = str(path.relative_to(top))
            name = MANIFEST if name.lower() == MANIFEST.lower() else name
            folders.setdefault(top, []).append(replace(file, path=name))
    return folders


def read_skill(files: Sequence[File], folder: PurePath, *, loaded: bool) -> Skill:
    """As Claude Code does, take a missing name from the folder and a description from the text.

    The folder need not have the skill's name, so that two versions can lie side by side. A skill
    that the model may not choose by itself gets no description, and so is never listed.
    """
    where = Path(folder, MANIFEST)
    text = to_text(next(file.content for file in files if file.path == MANIFEST), where).strip()
    fields, body = split_front_matter(text)
    name, description = fields.get("name"), fields.get("description")
    if not (isinstance(name, str) and _NAME.fullmatch(name) and name == name.lower()[:64]):
        name = folder.name
    if isinstance(description, list | dict):
        description = str(description)
    description = (description or "").strip() or body.partition("\n")[0].lstrip("# ")
    if not (body if loaded else description):
        raise UsageError(f"{where} has no instructions; write them below the front matter")
    # Stricter programs would pass over the file, and the arm would give them nothing.
    standard = fields | {"name": name, "description": description[:MAX_DESCRIPTION]}
    stripped = fields | {"description": str(fields.get("description")).strip()}
    if standard != stripped or not is_valid_yaml(text):
        text = with_front_matter(standard, body)
    if str(fields.get("disable-model-invocation")).lower() in ("true", "yes", "on", "1"):
        description = ""
    manifest = File(MANIFEST, f"{text}\n".encode())
    others = sorted((file for file in files if file.path != MANIFEST), key=lambda file: file.path)
    return Skill(name, description, body, (manifest, *map(_clean, others)), loaded)


def _clean(file: File) -> File:
    """Text as a Windows checkout has it is the same skill. A PDF can pass for text, but is not."""
    with suppress(UsageError):
        if not (b"\0" in file.content or file.content.startswith(b"%PDF")):
            return replace(file, content=to_text(file.content, file.path).encode())
    return file


def _pin(kind: str, text: str, context: Context) -> Pinned:
    root = locate(kind, text, context)
    if root.name.lower() == MANIFEST.lower():
        root = root.parent
    tree = read_tree(root, context, lambda _: True, MAX_MEGABYTES)
    files = [
        File(path.relative_to(root).as_posix(), data, bool(path.stat().st_mode & 0o100))
        for path, data in tree.items()
    ]
    folders = skill_folders(files)
    loaded = kind == "skill"
    if not folders or (loaded and PurePosixPath() not in folders):
        fix = f"for several skills, use skills:{text}" if folders else "name a skill's folder"
        raise UsageError(f"arm {kind}:{text}: {root} has no {MANIFEST}; {fix}")
    skills: dict[str, Skill] = {}
    homes: dict[str, Path] = {}
    for top, members in folders.items():
        skill = read_skill(members, root / top, loaded=loaded)
        if skill.name in skills:
            raise UsageError(
                f"{homes[skill.name]} and {root / top} are both named {skill.name}; rename one"
            )
        skills[skill.name], homes[skill.name] = skill, root / top
    ordered = tuple(skills[name] for name in sorted(skills))
    content = [[(f.path, f.content, f.executable) for f in skill.files] for skill in ordered]
    name = pinned_name(kind, ordered[0].name if loaded else root.name, content)
    return Pinned(Part(name, skills=ordered), paths=_to_hide(set(homes.values()), tree, context))


def _to_hide(homes: set[Path], files: Iterable[Path], context: Context) -> tuple[Path, ...]:
    """Each skill's folder and what it links to; just its files if the folder is a whole project."""
    here = context.folder.resolve()
    folders = {h for h in homes if not (here.is_relative_to(h) or (h / ".git").exists())}
    real = {path.resolve() for path in files if not homes.isdisjoint(path.parents)}
    return (*sorted(folders), *sorted(path for path in real if folders.isdisjoint(path.parents)))


KINDS = tuple(
    ArmKind(kind, (f"{kind}:<folder>",), partial(_pin, kind)) for kind in ("skill", "skills")
)
