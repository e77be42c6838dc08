"""The pytest entry point. Without a flag that starts a run, it loads nothing else.

PYTEST_DONT_REWRITE
"""

import sys
from pathlib import Path

import pytest

from pytest_armeval import hookspecs
from pytest_armeval.config.flags import add_flags, given_flags
from pytest_armeval.config.options import TASK_FILES
from pytest_armeval.pytest_side import fixtures

STARTING_FLAGS = {"arm", "against", "ablate", "subject", "resume", "check", "plan"}


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    add_flags(parser.getgroup("armeval", "A/B tests of what agents are given").addoption)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if vars(early_config.known_args_namespace).get("armeval_resume"):
        from pytest_armeval.pytest_side.private import restore_test_paths

        restore_test_paths(early_config)
    early_config.stash[fixtures.LOADED_BEFORE] = set(sys.modules)


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    """A task folder's hidden tests are its grader's, whether or not this is a run."""
    if collection_path.name != "hidden":
        return None
    return any(collection_path.with_name(name).is_file() for name in TASK_FILES) or None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "armeval(id, repeats, timeout, category, difficulty, base, setup, setup_patches, "
        "review_patch, protect, expected_skill, rules): options for a test that is a task.",
    )
    config.pluginmanager.register(fixtures, "armeval-fixtures")
    flags = given_flags(config.option)
    if STARTING_FLAGS & flags.keys() and not config.option.help:
        from pytest_armeval.pytest_side.private import skip_assertion_rewriting

        skip_assertion_rewriting(config)
        from pytest_armeval.pytest_side.start import start

        start(config, flags)
