"""From settings to a pinned plan, before collection."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path

from pytest_armeval.arms.parse import Pinner
from pytest_armeval.config.flags import flag_name
from pytest_armeval.config.load import Loaded
from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import UsageError
from pytest_armeval.records import Plan
from pytest_armeval.report.formats import FORMATS, wanted_copies
from pytest_armeval.runner.site import Site
from pytest_armeval.store import new_run_id

# These change how a run goes, but not what a trial measures, so a resume may set them anew.
_FREE_ON_RESUME = {"resume", "budget", "concurrency", "keep_workspaces", "tracebacks", *FORMATS}


def make_plan(loaded: Loaded, site: Site, pinner: Pinner, args: Sequence[str]) -> Plan:
    settings = loaded.settings
    for cell in loaded.cells:
        site.registry.check(cell)
    given = settings.arm or (("baseline",) if settings.check else ())
    if settings.against:
        given = (f"guidance:rev:{site.source().merge_base(settings.against)}", "guidance:worktree")
    if not given:
        raise UsageError("no arms are given; pass --arm, as in --arm guidance:none,guidance:raw")
    arms = pinner.pin(given)
    named = None if settings.against else settings.baseline
    gate = settings.gate or ("no-regression" if len(given) > 1 else "all-pass")
    notes = [*loaded.notes]
    if len(arms) < len(given):
        notes.append("arms with the same content run once")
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
        files=(
            *map(str, (*loaded.private_files, *pinner.private_paths())),
            *wanted_copies(settings).values(),
        ),
        args=tuple(args),
        notes=tuple(notes),
    )


def resumed_plan(plan: Plan, loaded: Loaded, flags: Mapping[str, object]) -> Plan:
    """The stored plan. A flag that would mix other trials with its own is refused."""
    now = {f.name: getattr(loaded.settings, f.name) for f in fields(Settings) if f.name in flags}
    for key, value in now.items():
        if key not in _FREE_ON_RESUME and value != getattr(plan.settings, key):
            raise UsageError(
                f"{flag_name(key)} differs from run {plan.run}, which keeps its own settings; "
                "drop the flag, or start a new run with --armeval-reuse"
            )
    return replace(plan, settings=replace(plan.settings, **now))


def hidden_globs(site: Site, files: Iterable[str | Path] = ()) -> tuple[str, ...]:
    """What no workspace may hold, with these further files."""
    paths = [Path(site.settings.eval_dir), *map(Path, files)]
    return tuple(sorted({*site.settings.hide, *site.source().hide(paths)}))
