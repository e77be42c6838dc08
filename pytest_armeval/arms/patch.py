"""The arm `patch:<file>`."""

import os

from pytest_armeval.arms.kind import ArmKind, Context, Pinned, pinned_name
from pytest_armeval.errors import UsageError
from pytest_armeval.records import Part
from pytest_armeval.workspace.patches import read_patch


def _pin(text: str, context: Context) -> Pinned:
    if not text:
        raise UsageError("the arm patch: names no file: write patch:<file>")
    path = context.folder / os.path.expanduser(text)
    patch = read_patch(path, text)
    name = pinned_name("patch", path.name, patch.content)
    return Pinned(Part(name, patch, needs_workspace=True), paths=(path,))


KINDS = (ArmKind("patch", ("patch:<file>",), _pin),)
