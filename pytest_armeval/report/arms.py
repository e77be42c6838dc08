"""Each arm's one display name, and what it changed."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence

from pytest_armeval.records import Arm, Patch, Run
from pytest_armeval.report.model import ArmRow, PatchRow, RevRow

_DIGEST = re.compile(r"@[0-9a-f]{12}(?=\+|$)")
_PAST_EIGHT_DIGITS = re.compile(r"(?<=[@:][0-9a-f]{8})[0-9a-f]{4,}(?=\+|$)")


def labels(arms: Sequence[Arm]) -> dict[str, str]:
    """The pinned name, which holds no path, with as much of its digests as tells it apart."""
    shown = {arm.name: arm.name for arm in arms}
    for kept in (shown.copy(), {name: _DIGEST.sub("", name) for name in shown}):
        shorter = {name: _PAST_EIGHT_DIGITS.sub("", text) for name, text in kept.items()}
        uses = Counter(shorter.values())
        shown |= {name: text for name, text in shorter.items() if uses[text] == 1}
    return shown


def arm_row(run: Run, arm: Arm) -> ArmRow:
    variants = [variant for variant in run.schedule.variants if variant.arm == arm.name]
    rev = patch = None
    for part in arm.parts:
        if part.revision:
            removed = sorted({path for variant in variants for path in variant.removed})
            rev = RevRow(part.revision.rev, part.revision.sha, tuple(removed))
        if isinstance(part.edit, Patch):
            patch = PatchRow(part.edit.path, hashlib.sha256(part.edit.content).hexdigest())
    diffs = Counter(run.schedule.changes.get(variant.change or "") for variant in variants)
    texts = [
        *(part.system for part in arm.parts if part.system),
        *(f"Skill {skill.name}: {skill.description}" for skill in arm.skills),
        *(f"Tool {tool.name}" for tool in arm.tools),
        *("Retrieved passages with each prompt" for part in arm.parts if part.retrieves),
    ]
    changes = tuple(diff for diff, _ in diffs.most_common() if diff)
    label = labels(run.plan.arms)[arm.name]
    return ArmRow(arm.name, arm.given, rev, patch, label, changes, "\n\n".join(texts))
