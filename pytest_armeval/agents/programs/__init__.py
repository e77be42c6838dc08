"""The vendors' coding agents, each a small profile over one runner."""

from pytest_armeval.agents.programs import claude, codex, copilot, gemini, opencode
from pytest_armeval.agents.programs.runner import harness_of

PROGRAMS = tuple(each.PROGRAM for each in (claude, codex, opencode, gemini, copilot))
HARNESSES = tuple(map(harness_of, PROGRAMS))
