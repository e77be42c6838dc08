"""The vendors' coding agents, each a small profile over one runner."""

from pytest_armeval.agents.programs import claude, codex, copilot, gemini, opencode
from pytest_armeval.agents.programs.runner import harness_of

HARNESSES = tuple(
    harness_of(profile.PROGRAM) for profile in (claude, codex, opencode, gemini, copilot)
)
