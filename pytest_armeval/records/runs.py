"""A run: the plan pinned before collection, the schedule after it, and how it ended."""

from dataclasses import dataclass, field

from pytest_armeval.config.options import GateName
from pytest_armeval.config.settings import Cell, Settings
from pytest_armeval.records.ablation import Ablation
from pytest_armeval.records.arms import Arm
from pytest_armeval.records.calls import Endpoint
from pytest_armeval.records.rules import Rule
from pytest_armeval.records.tasks import Task, Variant
from pytest_armeval.records.trials import Trial, TrialKey


@dataclass(frozen=True, kw_only=True)
class Plan:
    """`root` is the folder that holds `.armeval`, and `files` the config, subject and patch files.

    `baseline` is a pinned name; `gate` has its default resolved; `args` select the same tests,
    and `flags` are those that another run needs to use the same cells and settings.
    """

    run: str
    started: float
    settings: Settings
    root: str
    arm_folder: str
    arms: tuple[Arm, ...]
    baseline: str
    cells: tuple[Cell, ...]
    gate: GateName
    files: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    ablation: Ablation | None = None

    def arm(self, name: str) -> Arm:
        return next(arm for arm in self.arms if arm.name == name)

    def cell(self, name: str) -> Cell:
        return next(cell for cell in self.cells if cell.name == name)

    @property
    def docs(self) -> list[str]:
        """The parts, of any arm, that retrieve from documentation."""
        names = {part.name for arm in self.arms for part in arm.parts}
        return sorted(name for name in names if name.startswith(("docs:", "search:")))


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The selected trials. `tasks` are in the order that they start, which early stopping follows.

    `versions` gives each cell's program version, `hidden` the globs kept out of workspaces, and
    `bases` the commit that each base was pinned to. `rules` hold for every task. `image` is the
    container image's name, or its Dockerfile's digest. `changes` are unified diffs, by digest.
    Where trials run the project's own code, `code` is a digest of its loaded modules, and
    `evals` one of the eval folder, and `project` one of all files that a test might read,
    or None if those are unknown.
    """

    tasks: tuple[Task, ...]
    variants: tuple[Variant, ...]
    trials: tuple[TrialKey, ...]
    judges: tuple[Endpoint, ...] = ()
    versions: dict[str, str] = field(default_factory=dict)
    hidden: tuple[str, ...] = ()
    bases: dict[str, str] = field(default_factory=dict)
    rules: tuple[Rule, ...] = ()
    image: str | None = None
    code: str | None = None
    evals: str | None = None
    project: str | None = None
    changes: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Undelivered:
    """A comparison whose treatment never reached the model, with the likely cause and the fix."""

    cell: str
    arm: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Ending:
    """`stopped`: why the budget or an interrupt cut it short. `broken`: the error that ended it."""

    stopped: str | None = None
    broken: str | None = None
    undelivered: tuple[Undelivered, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Run:
    """All that a report is built from. `trials` has the last result of each key that has one.

    `paid_usd` and `charged_usd` also count results that a resume replaced.
    """

    plan: Plan
    schedule: Schedule
    trials: tuple[Trial, ...]
    ending: Ending = Ending()
    paid_usd: float | None = 0.0
    charged_usd: float = 0.0
