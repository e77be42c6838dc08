"""Uses of what pytest and xdist do not document. Check these and workers.py when they change."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pytest

from pytest_armeval.config.locate import find_config
from pytest_armeval.errors import UsageError
from pytest_armeval.store import Store


def skip_assertion_rewriting(config: pytest.Config) -> None:
    """Pytest would compile each module of a plugin anew, which costs a fresh install seconds."""
    marked: set[str] = getattr(config.pluginmanager.rewrite_hook, "_must_rewrite", set())
    marked -= {name for name in marked if name.partition(".")[0] == "pytest_armeval"}


def restore_test_paths(config: pytest.Config) -> None:
    """Have a resume load the conftest.py files that its run did, or its tests count as changed."""
    options, cwd = config.known_args_namespace, config.invocation_params.dir
    with suppress(UsageError):
        found = find_config([cwd / path for path in config.getini("testpaths")] or [cwd])
        root = found.file.parent if found else config.rootpath
        stored = Store(root).find(options.armeval_resume).plan().args
        options.file_or_dir = options.file_or_dir or [str(root / arg) for arg in stored]


def conftest_sets_up(item: pytest.Item) -> bool:
    """Whether a conftest.py has a pytest_runtest_setup hook for this item."""
    hooks = item.ihook.pytest_runtest_setup.get_hookimpls()
    return any(hook.plugin_name.endswith("conftest.py") for hook in hooks)


def end_progress_row(terminal: pytest.TerminalReporter) -> None:
    """Under -q, pytest does not end its row of dots before it writes a line."""
    if terminal.config.get_terminal_writer().width_of_current_line:
        terminal.write("\n")
        terminal.currentfspath = None


def set_arguments(config: pytest.Config, arguments: Sequence[str]) -> None:
    """The command line that xdist gives its workers."""
    config.invocation_params = replace(config.invocation_params, args=tuple(arguments))


def worker_input(config: pytest.Config) -> dict[str, Any] | None:
    return vars(config).get("workerinput")


def worker_count(config: pytest.Config) -> int:
    if config.option.collectonly or config.getoption("dist", "no") == "no" or not config.option.tx:
        return 0
    from xdist.workermanage import parse_tx_spec_config

    return len(parse_tx_spec_config(config))


def stopped_early(node: Any) -> bool:
    """Whether a worker ended with items left, as under -x."""
    output = getattr(node, "workeroutput", {})
    return bool(output.get("shouldfail") or output.get("shouldstop"))
