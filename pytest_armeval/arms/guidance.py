"""The arms `baseline` and `guidance:...`."""

import hashlib

from pytest_armeval.arms.kind import ArmKind, Context, Pinned
from pytest_armeval.errors import UsageError, suggest
from pytest_armeval.records import Bridge, Edit, Part, Revision, SetGuidance

_FIXED: dict[str, Edit | None] = {
    "raw": None,
    "none": SetGuidance(()),
    "bridge": Bridge(("CLAUDE.md", "GEMINI.md")),
}
_FORMS = tuple(f"guidance:{form}" for form in (*_FIXED, "rev:<rev>", "worktree"))


def _pin_baseline(text: str, context: Context) -> Pinned:
    if text:
        raise UsageError(f"the arm baseline takes nothing after it: remove ':{text}'")
    return Pinned(Part("baseline"))


def _pin_guidance(text: str, context: Context) -> Pinned:
    revision, globs = None, context.settings.guidance_globs
    if text in _FIXED:
        name, edit = text, _FIXED[text]
    elif text == "worktree":
        edit = context.source().on_disk(context.hidden()).taken(globs)
        name = f"worktree@{hashlib.sha256(ascii(edit).encode()).hexdigest()[:12]}"
    elif text.startswith("rev:"):
        source, rev = context.source(), text.removeprefix("rev:")
        revision = Revision(rev, source.resolve(rev))
        edit = source.at(revision.sha, context.hidden()).taken(globs)
        name = f"rev:{revision.sha}"
    else:
        choices = [form.removeprefix("guidance:") for form in _FORMS]
        raise UsageError(f"unknown arm 'guidance:{text}': {suggest(text, choices)}")
    return Pinned(Part(f"guidance:{name}", edit, revision, needs_workspace=True))


KINDS = (
    ArmKind("baseline", ("baseline",), _pin_baseline),
    ArmKind("guidance", _FORMS, _pin_guidance),
)
