"""The fixtures. Every pytest start imports this module, so it imports nothing of ours.

A test is a task if it depends on `_armeval_trial`, which the run parametrizes. The other private
fixtures tell which of ours it asks for, as a suite may have its own `agent` or `workspace`.
"""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from collections.abc import Callable

    from pytest_armeval.agents.agent import Agent
    from pytest_armeval.config.settings import Cell
    from pytest_armeval.records import Arm
    from pytest_armeval.trial.fixtures import Judge, Scores, WorkspaceView
    from pytest_armeval.trial.trial import ActiveTrial

TRIAL = pytest.StashKey["ActiveTrial"]()
# The names of the modules that were loaded before any of the project's conftest.py files.
LOADED_BEFORE = pytest.StashKey[set[str]]()


@pytest.fixture
def _armeval_trial(request: pytest.FixtureRequest) -> "ActiveTrial":
    if not request.config.pluginmanager.has_plugin("armeval-collection"):
        pytest.skip("an armeval task: pass --arm to run it, as in --arm baseline")
    if TRIAL not in request.node.stash:
        pytest.fail("name armeval's fixtures as arguments of a test function", pytrace=False)
    trial: ActiveTrial = request.node.stash[TRIAL]
    return trial


def _sign_of_use(name: str) -> object:
    @pytest.fixture(name=f"_armeval_{name}")
    def used(_armeval_trial: "ActiveTrial") -> "ActiveTrial":
        _armeval_trial.demand(name)
        return _armeval_trial

    return used


_arm, _workspace, _agent, _judge = map(_sign_of_use, ("arm", "workspace", "agent", "judge"))


@pytest.fixture
def arm(_armeval_arm: "ActiveTrial") -> "Arm":
    """This trial's arm, with its pinned `.name`."""
    return _armeval_arm.arm


@pytest.fixture
def cell(_armeval_trial: "ActiveTrial") -> "Cell":
    """This trial's cell: `.name`, `.model` and `.harness`."""
    return _armeval_trial.cell


@pytest.fixture
def workspace(_armeval_workspace: "ActiveTrial") -> "WorkspaceView":
    """A fresh git repository under this arm: `.path`, `.run()`, `.diff()`, `.changed_files()`."""
    return _armeval_workspace.view()


@pytest.fixture
def agent(_armeval_agent: "ActiveTrial") -> "Agent":
    """The cell's agent under this arm. `.run(prompt)` gives `.text`, `.usage`, `.transcript`."""
    return _armeval_agent.agent


@pytest.fixture
def judge(_armeval_judge: "ActiveTrial") -> "Judge":
    """The blind judge: `.score(answer, reference=, rubric=, question=, criteria=)`."""
    return _armeval_judge.judge


@pytest.fixture
def record_score(_armeval_trial: "ActiveTrial") -> "Scores":
    """`record_score(0.8)` sets the trial's score; `record_score(12, name="x")` adds a metric."""
    return _armeval_trial.scores


@pytest.fixture
def record_rule(_armeval_trial: "ActiveTrial") -> "Callable[[str, bool | None], None]":
    """`record_rule("brief", True)` says that a rule was kept. False is broken, and None n/a."""
    return _armeval_trial.rules.record
