"""Every setting that has a flag, once. Flags, file keys and their checks derive from these.

Every pytest start imports this module, so it uses the standard library alone.
"""

from dataclasses import Field, dataclass, field
from typing import Any, Literal, TypeVar, dataclass_transform

T = TypeVar("T")

TASK_FILES = ("task.yaml", "task.yml", "task.json")
SKILL_EVALS = "evals.json"
GUIDANCE_GLOBS = (
    *(f"**/{name}.md" for name in ("AGENTS", "AGENTS.override", "CLAUDE", "GEMINI")),
    *(f"**/.{agent}" for agent in ("claude", "codex", "gemini", "opencode", "cursor")),
    "**/.agents/skills",
    ".github/copilot-instructions.md",
    *(f".github/{kind}" for kind in ("instructions", "skills", "agents", "prompts", "hooks")),
    *(f"**/{name}" for name in (".mcp.json", "opencode.json", "opencode.jsonc", ".cursorrules")),
)
GateName = Literal["no-regression", "improvement", "all-pass", "none"]
# What a setting can change. Fingerprints, resuming and merging derive their lists from this.
# `plan`: it decides which trials there are, or becomes the arms, cells, judges or tasks, which are
# compared in its place. Only a setting that affects `nothing` may change on a resume.
Affects = Literal["plan", "agent", "judge", "analysis", "nothing"]


@dataclass(frozen=True)
class Price:
    """Dollars per million tokens."""

    input: float = field(metadata={"ge": 0})
    output: float = field(metadata={"ge": 0})
    cached_input: float | None = field(default=None, metadata={"ge": 0})


def _flag(affects: Affects, default: Any, help: str, **more: float) -> Any:
    """`more` are the bounds `ge`, `gt`, `le` and `lt`, `path`, and `bare` for no `armeval-`."""
    metadata = {"affects": affects, "help": help, "bare": False, "path": False}
    return field(default=default, metadata=metadata | more)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def _dataclass_later(cls: T) -> T:
    """Generating a dataclass's methods would add 10 ms to every pytest start."""
    return cls


@_dataclass_later
class Options:
    """The base of `Settings`, beside which it is made a dataclass."""

    arm: tuple[str, ...] = _flag(
        "plan", (), "arms to compare, such as guidance:raw,patch:fix.diff", bare=True
    )
    against: str | None = _flag(
        "plan", None, "compare the guidance on disk with that at the merge base with this revision"
    )
    ablate: str | None = _flag(
        "plan", None, "find which parts of this guidance file or folder of skills matter", path=True
    )
    baseline: str | None = _flag(
        "plan", None, "the arm that the others are compared with (default: the first)"
    )
    repeats: int = _flag("analysis", 3, "trials per task, arm and cell", ge=1, le=1000)

    matrix_cell: tuple[str, ...] = _flag(
        "plan", (), "cells to run, each a configured name or a model", bare=True
    )
    model: str | None = _flag(
        "plan", None, "a litellm model name, or local/<Hugging Face id or folder>"
    )
    provider: str | None = _flag(
        "plan", None, "the model's litellm provider, if its name does not say"
    )
    api_base: str | None = _flag("plan", None, "the URL of the model's server")
    api_key_env: str | None = _flag("plan", None, "the variable that holds the model's key")
    price: Price | None = _flag("plan", None, "dollars per million tokens, as INPUT,OUTPUT")
    harness: str | None = _flag(
        "plan", None, "what runs the model (default: builtin with a workspace, else chat)"
    )
    plugins: tuple[str, ...] = _flag(
        "plan", (), "changes to every arm of a cell, such as caveman:full"
    )
    temperature: float | None = _flag("plan", None, "sampling temperature", ge=0)
    seed: int | None = _flag("plan", None, "sampling seed of the first repeat; equal across arms")
    max_tokens: int | None = _flag("plan", None, "the longest reply, in tokens", ge=1)
    reasoning_effort: str | None = _flag(
        "plan", None, "how hard the model thinks, such as low, medium or high"
    )
    max_iterations: int = _flag("agent", 50, "model calls per prompt", ge=1)
    timeout: float = _flag(
        "agent", 900.0, "seconds per trial, not counting waits for the model's queue", gt=0
    )
    concurrency: int | None = _flag(
        "nothing", None, "model calls in flight (default: 8, or one for each worker)", ge=1, le=1024
    )

    judge: bool = _flag("judge", False, "judge the answers of question files", bare=True)
    judge_model: tuple[str, ...] = _flag(
        "plan", (), "judge models (default: the provider's, or the cells' model)", bare=True
    )
    judge_provider: str | None = _flag("plan", None, "the judge's litellm provider", bare=True)
    judge_api_base: str | None = _flag("plan", None, "the URL of the judge's server", bare=True)
    judge_api_key_env: str | None = _flag(
        "plan", None, "the variable that holds the judge's key", bare=True
    )
    judge_price: Price | None = _flag(
        "plan", None, "the judge's dollars per million tokens, as INPUT,OUTPUT", bare=True
    )
    judge_temperature: float | None = _flag(
        "judge", None, "the judge's temperature (default: 0 where it takes one)", bare=True, ge=0
    )
    judge_panel: bool = _flag("judge", False, "three roles on each judge model", bare=True)
    judge_criteria: tuple[str, ...] = _flag(
        "judge", (), "criteria to score in place of the default five", bare=True
    )

    match: Literal["contains", "exact"] | None = _flag(
        "agent", None, "score a question against its reference with no judge"
    )
    session_turns: int | None = _flag(
        "agent", None, "prompts per question (default: all its follow-ups)", ge=1
    )
    turn_reminder: bool = _flag("agent", False, "restate the arm's text on each turn")
    top_k: int = _flag("agent", 5, "passages retrieved per query", ge=1)
    rerank_threshold: float = _flag(
        "agent", 0.3, "drop passages that score under this share of the best", ge=0, le=1
    )
    context7_id: str | None = _flag(
        "agent", None, "the library for docs:context7, such as /org/project"
    )
    grounded_from_topics: bool = _flag(
        "judge", False, "with no reference, give the judge the text retrieved for the topics"
    )

    repo: str | None = _flag(
        "plan", None, "a checkout, folder or URL (default: the one around the config)", path=True
    )
    eval_dir: str = _flag("plan", "evals", "the folder of tasks, hidden from agents", path=True)
    rules: str | None = _flag(
        "plan", None, "the rules for every task (default: rules.yaml in the eval folder)", path=True
    )
    guidance_globs: tuple[str, ...] = _flag("agent", GUIDANCE_GLOBS, "which files are guidance")
    hide: tuple[str, ...] = _flag("agent", (), "globs to keep out of every workspace")
    setup: str | None = _flag("agent", None, "a command that prepares each workspace, with network")
    protect: tuple[str, ...] | None = _flag(
        "agent", None, "globs put back before grading (default: tests and their config)"
    )
    keep_workspaces: bool = _flag("nothing", False, "keep each trial's workspace for a look")
    sandbox: Literal["auto", "bubblewrap", "container", "none"] = _flag(
        "agent", "auto", "what confines commands"
    )
    image: str | None = _flag("plan", None, "a container image or a Dockerfile", path=True)
    network: bool = _flag("agent", False, "let commands in the sandbox reach the network")

    alpha: float = _flag("analysis", 0.05, "the accepted rate of false verdicts", gt=0, lt=1)
    stats_correction: Literal["holm", "bh"] = _flag(
        "analysis", "holm", "the correction for several comparisons"
    )
    max_errors: float = _flag(
        "analysis", 0.02, "the share of trials that may end in an error", ge=0, le=1
    )
    gate: GateName | None = _flag(
        "plan", None, "what fails the run (default: no-regression; all-pass for one arm)"
    )
    goal: Literal["score", "rules", "cost"] = _flag(
        "analysis", "score", "what must be better under the gate improvement"
    )
    max_cost_increase: float | None = _flag(
        "analysis", None, "fail if cost is shown to rise by more than this, such as 10%", ge=0
    )
    margin: float | None = _flag(
        "analysis", None, "under no-regression, demand proof that a loss is under this", ge=0, le=1
    )
    min_score: float | None = _flag(
        "analysis", None, "a floor for every arm but the baseline", ge=0, le=1
    )
    budget: float = _flag("nothing", 10.0, "dollars for the run, judge included", ge=0)

    plan: bool = _flag("plan", False, "show the arms, trials and expected cost; call no model")
    check: bool = _flag("plan", False, "prove that the tasks fail untouched and pass when solved")
    resume: str | None = _flag("nothing", None, "continue a stored run: its id, or last")
    reuse: bool = _flag("plan", False, "take whole blocks of trials from earlier runs")
    reuse_days: float = _flag("plan", 14.0, "the age past which a trial is not reused", gt=0)
    early_stop: bool = _flag("analysis", False, "stop a comparison once it is decided or hopeless")
    shard: str | None = _flag("plan", None, "run part K of N of the tasks, as K/N")
    subject: str | None = _flag(
        "plan", None, "run a subject file and end in its scorecard", path=True
    )

    tracebacks: bool = _flag("nothing", False, "show the traceback of each failed trial")
    json: str | None = _flag("nothing", None, "copy the JSON report to this file", path=True)
    markdown: str | None = _flag(
        "nothing", None, "copy the Markdown report to this file", path=True
    )
    html: str | None = _flag("nothing", None, "copy the HTML report to this file", path=True)
    csv: str | None = _flag("nothing", None, "copy the CSV report to this file", path=True)


FLAGS: dict[str, Field[Any]] = {key: vars(Options)[key] for key in Options.__annotations__}
