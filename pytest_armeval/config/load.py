"""One run config from the config file, the subject file and the flags, in that order."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import combinations
from pathlib import Path
from typing import Any

from pytest_armeval.config.flags import flag_name
from pytest_armeval.config.layers import Layer, absolute, file_layer, flag_layer
from pytest_armeval.config.locate import find_config
from pytest_armeval.config.settings import Cell, Settings
from pytest_armeval.config.subjects import subject_arms, subject_layer
from pytest_armeval.errors import UsageError

_EXCLUSIVE_FLAGS = {
    **dict.fromkeys(
        combinations(("ablate", "subject", "against", "arm"), 2), "each names the arms"
    ),
    **{("check", mode): "a check runs no trial" for mode in ("plan", "resume", "ablate")},
    ("against", "baseline"): "the merge base is the baseline",
    ("ablate", "baseline"): "an ablation has no baseline",
}
# A file may hold these ready for the runs that use them, but a flag is meant for this run.
_FLAG_NEEDS = {"reuse_days": "reuse", "grounded_from_topics": "judge"}
# What makes a cell that cell: were a flag to change these, its name would lie.
_IDENTITY = ("model", "provider", "harness", "plugins")
# A cell's concurrency is a limit of its own, within the run's.
_INHERITED = [field.name for field in fields(Cell) if field.name not in ("name", "concurrency")]


@dataclass(frozen=True)
class Loaded:
    """`root` is beside the config file, else rootdir. `files` are the config and subject files.

    Paths in `settings.arm` start from `arm_folder`. `cells` are those selected, filled in.
    """

    settings: Settings
    root: Path
    arm_folder: Path
    files: tuple[Path, ...]
    cells: tuple[Cell, ...]
    notes: tuple[str, ...]

    @property
    def private_files(self) -> tuple[Path, ...]:
        """Those to hide. A workspace needs the project's pyproject.toml."""
        return tuple(file for file in self.files if file.name != "pyproject.toml")


def load(flags: Mapping[str, object], *, paths: Sequence[Path], cwd: Path, rootdir: Path) -> Loaded:
    """`flags` are those given, as argparse left them; `paths` are the test paths."""
    for (first, second), reason in _EXCLUSIVE_FLAGS.items():
        if first in flags and second in flags:
            raise UsageError(f"give {flag_name(first)} or {flag_name(second)}, not both: {reason}")
    given = flag_layer(flags, cwd)
    subject = subject_layer(Path(given.values["subject"])) if "subject" in flags else None
    suite = subject.values["suite_paths"] if subject else ()
    starts = [Path(absolute(cwd, str(path))) for path in suite or paths or [cwd]]
    found = find_config(starts, besides=subject.file if subject else None)
    config = file_layer(*found) if found else None
    root = config.folder if config else rootdir
    layers = _Layers([layer for layer in (config, subject, given) if layer])

    layers.supersede("arm", by="against")
    layers.supersede("arm", by="ablate")
    layers.supersede("baseline", by="ablate")
    layers.supersede("matrix_cell", by="model" if "model" in flags else "cells")
    if subject:
        arms = subject_arms(subject, layers.origin("baseline"))
        subject.values.update(arm=arms, baseline=arms[0])
    layers.imply_judge()
    notes = [
        layers.overrule(key, other, reason)
        for key, other, reason in _clashes(layers.merged())
        if layers.merged().get(key, False) is not False
    ]
    evals = root if root.name == Settings.eval_dir else root / Settings.eval_dir
    settings = Settings(**{"eval_dir": str(evals), **layers.merged()})
    for key, needed in _FLAG_NEEDS.items():
        if flags.get(key) and not vars(settings)[needed]:
            raise UsageError(f"{flag_name(key)} does nothing without {flag_name(needed)}; add it")
    cells, cell_notes = select_cells(settings, flags)
    return Loaded(
        settings=settings,
        root=root,
        arm_folder=(layers.origin("arm") or given).folder,
        files=tuple(layer.file for layer in layers.ordered if layer.file),
        cells=cells,
        notes=(*notes, *cell_notes),
    )


def _clashes(values: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Each setting that would have no effect, the one that causes that, and why."""
    fresh, gate = "resume" not in values, values.get("gate")
    if "ablate" in values:
        for key in ("margin", "goal", "max_cost_increase", "min_score"):
            yield key, "ablate", "an ablation has no gate"
        if gate != "none":
            yield "gate", "ablate", "an ablation has no gate"
        yield "early_stop", "ablate", "an ablation needs all its trials"
    if gate not in (None, "no-regression"):
        yield "margin", "gate", "only the gate no-regression has a margin"
    if gate != "improvement" and (gate or fresh):
        yield "goal", "gate", "only the gate improvement has a goal"
    if "shard" in values:
        yield "early_stop", "shard", "a shard sees too few of the tasks to stop early"
    if fresh and len(values.get("arm", ())) == 1:
        for key in ("margin", "early_stop", "max_cost_increase"):
            yield key, "arm", "it needs two arms to compare"
    if values.get("sandbox") in ("bubblewrap", "none"):
        yield "image", "sandbox", "only the container sandbox runs an image"


@dataclass(frozen=True)
class _Layers:
    """The layers, weakest first."""

    ordered: list[Layer]

    def rank(self, key: str) -> int:
        return max((at for at, layer in enumerate(self.ordered) if key in layer.values), default=-1)

    def origin(self, key: str) -> Layer | None:
        return self.ordered[self.rank(key)] if self.rank(key) >= 0 else None

    def merged(self) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for layer in self.ordered:
            for key, value in layer.values.items():
                merged[key] = merged.get(key, {}) | value if isinstance(value, dict) else value
        return merged

    def supersede(self, key: str, *, by: str) -> None:
        """Forget `key` in the layers that are weaker than the one that sets `by`."""
        for layer in self.ordered[: max(self.rank(by), 0)]:
            layer.values.pop(key, None)

    def imply_judge(self) -> None:
        for layer in self.ordered:
            values = layer.values
            if any(key.startswith("judge_") and values[key] is not False for key in values):
                values.setdefault("judge", True)

    def overrule(self, key: str, other: str, reason: str) -> str:
        """A stronger layer overrules `key`, which the header then says. Else it is a mistake."""
        label, other_label = (self.ordered[self.rank(name)].label(name) for name in (key, other))
        if not self.origin(other):
            raise UsageError(f"{label} does nothing here: {reason}; set {other}, or drop it")
        if self.rank(key) >= self.rank(other):
            raise UsageError(f"{label} does not go with {other_label}: {reason}; drop one")
        self.supersede(key, by=other)
        return f"{key} is not used: {reason}"


def select_cells(
    settings: Settings, flags: Collection[str]
) -> tuple[tuple[Cell, ...], tuple[str, ...]]:
    """The cells, filled in, and notes for the header. `flags` are the keys given as flags."""
    if settings.matrix_cell:
        cells = tuple(_find(name, settings) for name in dict.fromkeys(settings.matrix_cell))
    elif settings.cells and "model" not in flags:
        cells = settings.cells
    else:
        cells = (Cell(settings.model or "default"),)
    notes = [
        f"cell {cell.name} keeps its own {key}, whatever {flag_name(key)} says"
        for cell in cells
        for key in _IDENTITY
        if key in flags and vars(cell)[key] not in (None, vars(settings)[key])
    ]
    return tuple(_fill(cell, settings, flags) for cell in cells), tuple(notes)


def _find(name: str, settings: Settings) -> Cell:
    configured = {cell.name: cell for cell in settings.cells}
    if name in configured:
        return configured[name]
    if configured and "/" not in name:
        raise UsageError(
            f"--matrix-cell: no cell is named {name!r}; choose from {', '.join(configured)}, "
            "or give a model as provider/name"
        )
    return Cell(name, model=name)


def _fill(cell: Cell, settings: Settings, flags: Collection[str]) -> Cell:
    values: dict[str, Any] = {
        key: vars(settings)[key]
        for key in _INHERITED
        if vars(cell)[key] is None or (key in flags and key not in _IDENTITY)
    }
    return replace(cell, **values)
