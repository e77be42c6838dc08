"""litellm, imported once, offline and quiet."""

import atexit
import gc
import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from pytest_armeval.models import loop

_ENVIRONMENT = {
    # Without these it downloads its tables,
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    # and without this it loads a .env file into the process.
    "LITELLM_MODE": "PRODUCTION",
}
_importing = threading.Lock()


def warm_up() -> None:
    """Start the import in the background. If it fails, the first use tries again and raises."""
    # Here and not in that thread, where it would race with whatever reads the environment.
    _prepare()
    loop.in_background(litellm)


def litellm() -> Any:
    with _importing:
        return _imported()


def _prepare() -> None:
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)


@cache
def _imported() -> Any:
    _prepare()
    with _uncollected(), _unwarned():
        import litellm
    litellm.suppress_debug_info = True
    litellm.drop_params = False
    if "LITELLM_LOG" not in os.environ:
        logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    # litellm's own handler would close its connections from another loop, with warnings.
    close = litellm.close_litellm_async_clients
    atexit.register(lambda: loop.run(close()))
    return litellm


@contextmanager
def _uncollected() -> Iterator[None]:
    """The import makes a great many objects that last as long as the process. Looking through
    them for garbage would slow the import, the run and the exit.
    """
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        if collecting:
            gc.enable()


@contextmanager
def _unwarned() -> Iterator[None]:
    """Drop this thread's warnings. A filter will not do: all threads share them, and pytest
    replaces them between its phases, so that under `-W error` the import would fail halfway.
    """
    warn, importer = warnings.warn, threading.current_thread()

    def warn_elsewhere(
        message: Any, category: Any = None, stacklevel: int = 1, *args: Any, **kwargs: Any
    ) -> None:
        if warnings.warn is warn or threading.current_thread() is not importer:
            warn(message, category, max(stacklevel, 1) + 1, *args, **kwargs)

    warnings.warn = warn_elsewhere
    try:
        yield
    finally:
        warnings.warn = warn
