"""From settings to a pinned plan, before collection."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path

from pytest_armeval.arms.parse import Pinner
from pytest_armeval.config.flags import MODES, flag_name
from pytest_armeval.config.load import Loaded
from pytest_armeval.config.options import GateName
from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import UsageError
from pytest_armeval.planning.registry import Registry
from pytest_armeval.records import Plan, map_text
from pytest_armeval.store import new_run_id
from pytest_armeval.workspace.factory import WorkspaceFactory


def make_plan(
    loaded: Loaded,
    workspaces: WorkspaceFactory,
    registry: Registry,
    pinner: Pinner,
    args: Sequence[str],
    reports: Iterable[str],
) -> Plan:
    """`args` select the tests, and `reports` are the paths that the run will write to."""
    settings = loaded.settings
    for cell in loaded.cells:
        registry.check(cell)
    ablation, notes = None, [*loaded.notes]
    if settings.ablate:
        from pytest_armeval.planning.ablation import pin_ablation

        ablation, arms = pin_ablation(settings, workspaces.source().top, pinner)
        ablation = replace(ablation, prefix=workspaces.source().prefix)
        gate: GateName = "none"
    else:
        given = _arms_given(settings, workspaces)
        arms = pinner.pin(given)
        gate = settings.gate or ("no-regression" if len(given) > 1 else "all-pass")
        notes += ["arms with the same content run once"] if len(arms) < len(given) else []
    named = None if settings.against else settings.baseline
    return Plan(
        run=new_run_id(),
        started=time.time(),
        settings=replace(settings, gate=gate),
        root=str(loaded.root),
        arm_folder=str(loaded.arm_folder),
        arms=arms,
        baseline=(pinner.find(named, arms) if named else arms[0]).name,
        cells=loaded.cells,
        gate=gate,
        files=tuple(map(str, (*loaded.private_files, *pinner.private_paths(), *reports))),
        args=tuple(args),
        notes=tuple(notes),
        ablation=ablation,
    )


def _arms_given(settings: Settings, workspaces: WorkspaceFactory) -> Sequence[str]:
    if settings.against:
        base = workspaces.source().merge_base(settings.against)
        return f"guidance:rev:{base}", "guidance:worktree"
    if not settings.arm and not settings.check:
        raise UsageError("no arms are given; pass --arm, as in --arm guidance:none,guidance:raw")
    return settings.arm or ("baseline",)


def resumed_plan(plan: Plan, loaded: Loaded, flags: Mapping[str, object]) -> Plan:
    """The stored plan. A flag that would mix other trials with its own is refused."""
    plan = relocated(plan, plan.root, str(loaded.root))
    now = {f.name: getattr(loaded.settings, f.name) for f in fields(Settings) if f.name in flags}
    free = plan.settings.affecting("nothing")
    for key, value in now.items():
        if key not in free and value != getattr(plan.settings, key):
            raise UsageError(
                f"{flag_name(key)} differs from run {plan.run}, which keeps its own settings; "
                "drop the flag, or start a new run with --armeval-reuse"
            )
    return replace(plan, settings=replace(plan.settings, **now))


def relocated(plan: Plan, old: str, new: str) -> Plan:
    """The plan for a checkout in which the folder `old` lies at `new`, as on another machine."""

    def moved(path: str) -> str:
        related = Path(path).is_relative_to(old) or Path(old).is_relative_to(path)
        return os.path.normpath(Path(new, os.path.relpath(path, old))) if related else path

    names = ["suite_paths", *(each.name for each in fields(Settings) if each.metadata.get("path"))]
    paths = {name: getattr(plan.settings, name) for name in names}
    return replace(
        plan,
        settings=replace(plan.settings, **map_text(paths, moved)),
        root=moved(plan.root),
        arm_folder=moved(plan.arm_folder),
        files=map_text(plan.files, moved),
    )


def repeatable_flags(flags: Mapping[str, object]) -> tuple[str, ...]:
    """Those given, as words, less what names the arms, this one run or its reports."""
    words = []
    for key, value in flags.items():
        name = flag_name(key)
        if key in (*MODES, "arm", "shard", "gate", "reuse", "json", "markdown", "html", "csv"):
            continue
        if isinstance(value, bool):
            words.append(name if value else f"--no{name[1:]}")
        else:
            words += [f"{name}={each}" for each in (value if isinstance(value, list) else [value])]
    return tuple(words)
