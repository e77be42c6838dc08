"""A pytest plugin that A/B-tests what people give their AI agents. PYTEST_DONT_REWRITE"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder


class _AsInstalled:
    """Pytest would compile every module of a plugin anew, to rewrite its asserts. In a fresh CI
    environment that costs each process seconds, so ours are found before pytest's hook sees them.
    """

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("pytest_armeval.") else None


sys.meta_path.insert(0, _AsInstalled())
