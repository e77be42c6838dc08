"""The arm `patch:<file>`."""

import hashlib
import re
from pathlib import Path

from pytest_armeval.arms.kind import ArmKind, Context, Pinned
from pytest_armeval.errors import UsageError
from pytest_armeval.records import Part
from pytest_armeval.workspace.patches import read_patch


def _pin(text: str, context: Context) -> Pinned:
    if not text:
        raise UsageError("the arm patch: names no file: write patch:<file>")
    path = context.folder / Path(text).expanduser()
    patch = read_patch(path, text)
    name = re.sub(r"[^A-Za-z0-9.-]+", "_", path.name).strip("_")[:40].rstrip("_") or "patch"
    digest = hashlib.sha256(patch.content).hexdigest()[:12]
    return Pinned(Part(f"patch:{name}@{digest}", patch, needs_workspace=True), paths=(path,))


KINDS = (ArmKind("patch", ("patch:<file>",), _pin),)
