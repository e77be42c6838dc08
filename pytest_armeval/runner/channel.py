"""Calls from an xdist worker to the controller, over an execnet channel."""

import io
import itertools
import pickle
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import execnet

from pytest_armeval.errors import ArmevalError, NotRun, TrialError
from pytest_armeval.records import Plan


@dataclass(frozen=True)
class Handover:
    """What a worker starts with. `paths` are the test paths, from `rootdir`.

    A worker on another machine gets no `scratch`, and finds the project in its own rootdir.
    """

    plan: Plan
    rootdir: str
    scratch: str | None
    paths: tuple[str, ...]


class _RecordsOnly(pickle.Unpickler):
    """A worker on another machine must not be able to run code beside the controller's keys."""

    def find_class(self, module: str, name: str) -> Any:
        ours = module.startswith("pytest_armeval.") and "." not in name
        found = super().find_class(module, name) if ours else None
        if isinstance(found, type) and (
            issubclass(found, ArmevalError) or "__dataclass_fields__" in vars(found)
        ):
            return found
        raise pickle.UnpicklingError(f"{module}.{name} cannot pass between pytest processes")


def unpack(data: bytes) -> Any:
    return _RecordsOnly(io.BytesIO(data)).load()


def serve(channel: execnet.Channel, target: object) -> None:
    """Answer calls to the target's public methods, each in a thread, as many of them block."""

    def answer(number: int, name: str, arguments: bytes) -> None:
        result, error = None, None
        try:
            result = getattr(target, name.lstrip("_"))(*unpack(arguments))
        except ArmevalError as raised:
            error = raised
        except Exception as raised:
            error = TrialError(f"the controller failed in {name}: {raised!r}")
        with suppress(OSError):
            channel.send((number, pickle.dumps((result, error))))

    channel.setcallback(
        lambda call: threading.Thread(target=answer, args=call, daemon=True).start()
    )


class Remote:
    """Stands for the served object. A test may call it from several threads."""

    def __init__(self, channel: execnet.Channel) -> None:
        self._channel = channel
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[bytes]] = {}
        channel.setcallback(self._receive, endmarker=None)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*arguments: object) -> Any:
            number = next(self._numbers)
            reply = self._waiting[number] = Future()
            try:
                self._channel.send((number, name, pickle.dumps(arguments)))
            except OSError:
                raise NotRun("the controller is gone") from None
            result, error = unpack(reply.result())
            if error:
                raise error
            return result

        return call

    def _receive(self, reply: tuple[int, bytes] | None) -> None:
        if reply:
            self._waiting.pop(reply[0]).set_result(reply[1])
            return
        while self._waiting:
            self._waiting.popitem()[1].set_exception(NotRun("the controller is gone"))
