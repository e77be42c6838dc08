"""litellm, imported once, offline and quiet."""

import asyncio
import atexit
import gc
import logging
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

from pytest_armeval.models import loop

_ENVIRONMENT = {
    # Without these it downloads its tables,
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    # and without this it loads a .env file into the process.
    "LITELLM_MODE": "PRODUCTION",
}
# A call makes thousands of objects, so Python's default would collect several times in each.
_OBJECTS_PER_COLLECTION = 20_000
_importing = threading.Lock()
_quiet = ContextVar("quiet", default=False)


def warm_up() -> None:
    """Start the import in the background. If it fails, the first use tries again and raises."""
    # Here and not in that thread, where it would race with whatever reads the environment.
    _prepare()
    loop.in_background(litellm)


def litellm() -> Any:
    with _importing:
        return _imported()


@contextmanager
def quiet() -> Iterator[None]:
    """Drop the warnings of this block alone, which `-W error` would turn into failed calls.

    A filter will not do: all threads share them, and pytest replaces them for each test.
    """
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


def _prepare() -> None:
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)


@cache
def _imported() -> Any:
    _prepare()
    warnings.warn = _mutable(warnings.warn)
    with _uncollected(), quiet():
        import litellm
    litellm.suppress_debug_info = True
    litellm.drop_params = False
    if "LITELLM_LOG" not in os.environ:
        logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    # litellm's exit handler closes its connections from another loop, with warnings. It registers
    # when a lazy name is first used, and ours must come later to run earlier.
    _ = litellm.in_memory_llm_clients_cache
    atexit.register(_close_connections, litellm)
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
        gc.set_threshold(max(gc.get_threshold()[0], _OBJECTS_PER_COLLECTION))
    finally:
        if collecting:
            gc.enable()


def _close_connections(litellm: Any) -> None:
    closing = litellm.close_litellm_async_clients()
    wait([asyncio.run_coroutine_threadsafe(closing, loop.shared_loop())], timeout=1)


def _mutable(warn: Callable[..., None]) -> Callable[..., None]:
    @wraps(warn)
    def unless_quiet(
        message: Any, category: Any = None, stacklevel: int = 1, *args: Any, **kwargs: Any
    ) -> None:
        if not _quiet.get():
            warn(message, category, max(stacklevel, 1) + 1, *args, **kwargs)

    return unless_quiet
