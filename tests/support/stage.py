"""One trial without pytest's layer: a real workspace, sandbox and gateway around a harness."""

import shutil
import time
from contextlib import ExitStack

import pytest

from pytest_armeval.agents.harness import Briefing, Preflight
from pytest_armeval.config.options import Price
from pytest_armeval.config.settings import Cell, Settings
from pytest_armeval.models.gateway import Gateway
from pytest_armeval.models.models import Models
from pytest_armeval.models.usage import TrialUsage
from pytest_armeval.records import Endpoint, File, Start
from pytest_armeval.workspace.sandbox import choose_sandbox
from pytest_armeval.workspace.source import Source
from pytest_armeval.workspace.trees import Recipe, Trees
from pytest_armeval.workspace.workspace import Workspace
from tests.support.needs import need
from tests.support.repos import commit
from tests.support.sandboxes import need_bubblewrap
from tests.support.vendors import KEY, Vendor

MODELS = {
    "claude-code": "anthropic/claude-sonnet-4-5",
    "codex": "openai/gpt-5",
    "opencode": "groq/llama-3.3-70b-versatile",
    "gemini": "gemini/gemini-2.5-pro",
    "copilot": "openai/gpt-4o",
}


def need_program(harness):
    program = harness.removesuffix("-code")
    for name in (program, "rg") if program == "opencode" else (program,):
        need(shutil.which(name), f"{name} is not installed; see .ci/install-agents")
    need_bubblewrap()


@pytest.fixture
def vendor(monkeypatch):
    """The scripted provider, and a key for it under each provider's name."""
    monkeypatch.delenv("CLAUDE_CODE_OAUTH_TOKEN", raising=False)
    for provider in ("ANTHROPIC", "OPENAI", "GEMINI", "GROQ"):
        monkeypatch.setenv(f"{provider}_API_KEY", KEY)
    with Vendor() as server:
        yield server


@pytest.fixture
def stage(tmp_path, vendor):
    need_bubblewrap()
    with ExitStack() as cleanup:
        yield Stage(tmp_path, vendor, cleanup)


class Stage:
    """It is the trial's Line too."""

    def __init__(self, folder, vendor, cleanup):
        self.repo, self.scratch = folder / "repo", folder / "scratch"
        self.scratch.mkdir()
        self.vendor, self.cleanup = vendor, cleanup
        self.sandbox = choose_sandbox(Settings(sandbox="bubblewrap"), [self.repo], self.scratch)
        self.metered, self.transcript, self.actions, self.tools_used = TrialUsage(), [], [], []
        self.token = None

    def check(self, harness, model=None, arms=(), **cell):
        preflight = Preflight(
            cell=Cell("cell", model, harness=harness.name, **cell),
            provider=model and model.partition("/")[0],
            arms=arms,
            settings=Settings(),
            sandbox=lambda: self.sandbox,
        )
        return harness.check(preflight)

    def start(self, harness, model=None, *, files=None, cell=None, budget=10, max_turns=9, **arm):
        """The function that takes each prompt. `arm` may give system, skills and tools."""
        base = commit(self.repo, {"note.txt": "old\n", **(files or {})})
        trees = Trees(Source.open(None, self.repo, self.scratch), self.scratch)
        checkout = trees.checkout(Recipe(Start(base), (), (), ()))
        self.workspace = Workspace(checkout, self.sandbox, self.remaining)
        self.cleanup.callback(self.workspace.close, False)
        self.models = Models(concurrency=4, budget=budget)
        self.cleanup.callback(self.models.close)
        self.server = Gateway(self.models, self.scratch)
        self.cleanup.callback(self.server.close)
        self.deadline, self.max_turns = time.monotonic() + 120, max_turns
        reach = {"api_base": self.vendor.api_base(model or ""), "price": Price(1, 1)}
        reach["api_key_env"] = "OPENAI_API_KEY"
        self.briefing = Briefing(
            cell=Cell("cell", model, **{**reach, **(cell or {})}),
            settings=Settings(),
            seed=None,
            guidance=tuple(File(path, text.encode()) for path, text in (files or {}).items()),
            workspace=self.workspace,
            line=self,
            transcript=self.transcript,
            actions=self.actions,
            **{"system": "", "skills": (), "tools": (), **arm},
        )
        return harness.start(self.briefing)

    def gateway(self):
        granted = self.server.open_pass(
            Endpoint.of(self.briefing.cell),
            self.metered,
            max_turns=self.max_turns,
            tools=self.briefing.tools,
            call_tool=self.call_tool,
            subscription=True,
        )
        self.token = granted.token
        return granted

    def call_tool(self, name, arguments):
        self.tools_used.append((name, arguments))
        return "The port is 7431."

    def complete(self, call):
        return self.models.complete(call, self.metered, timeout=60)

    def tool_calls(self):
        return tuple(self.metered.tool_calls)

    def remaining(self):
        if fault := self.server.fault(self.token):
            raise fault
        return self.deadline - time.monotonic()
