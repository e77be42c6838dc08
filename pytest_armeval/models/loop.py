"""The asyncio loop that every model call runs on.

There is one for the process, not one for each run: litellm binds its cached clients and its
logging queue to the loop that first used them.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

# Set by a task whose `run_in_executor` work only computes.
unthreaded = ContextVar("unthreaded", default=False)
_starting = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None


class _Executor(ThreadPoolExecutor):
    """litellm builds each request in a thread, which adds two handovers of the GIL to a call."""

    def submit(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        # litellm's work is a partial; asyncio's name lookups, which do block, are not.
        if not (unthreaded.get() and isinstance(work, partial)):
            return super().submit(work, *args, **kwargs)
        future: Future[T] = Future()
        future.set_result(work(*args, **kwargs))
        return future


def shared_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _starting:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            _loop.set_default_executor(_Executor())
            threading.Thread(target=_loop.run_forever, name="armeval-models", daemon=True).start()
        return _loop


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run it on the loop and wait. Ctrl-C, or any other error in the waiting thread, cancels it."""
    future = asyncio.run_coroutine_threadsafe(coroutine, shared_loop())
    try:
        return future.result()
    finally:
        future.cancel()


def in_background(work: Callable[[], T]) -> Future[T]:
    """Run it in a thread that, unlike an executor's, does not keep the process from exiting."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def finish() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=finish, name="armeval-background", daemon=True).start()
    return future
