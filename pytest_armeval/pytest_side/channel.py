"""The protocol over an execnet channel, from an xdist worker to the controller.

Only JSON passes, checked against the protocol's types, so that a worker on another machine
cannot run code beside the controller's keys.
"""

import functools
import itertools
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, cast, get_type_hints

import execnet

from pytest_armeval.errors import ArmevalError, NotRun, TrialError
from pytest_armeval.protocol import ControllerProtocol, MeterProtocol
from pytest_armeval.records import TrialKey, dumps, loads

_ERRORS = {kind.__name__: kind for kind in ArmevalError.__subclasses__()}


@functools.cache
def _signature(name: str, of_meter: bool) -> tuple[Any, Any]:
    """The types of a method's arguments, as one tuple, and of its result."""
    *arguments, result = get_type_hints(
        vars(MeterProtocol if of_meter else ControllerProtocol)[name]
    ).values()
    return tuple[*arguments], result  # type: ignore[valid-type]


def serve(channel: execnet.Channel, controller: ControllerProtocol) -> None:
    """Answer each call in a thread, as many of them block."""

    def answer(number: int, trial: str | None, name: str, arguments: str) -> None:
        try:
            given = loads(_signature(name, bool(trial))[0], arguments)
            target = controller.meter(loads(TrialKey, trial)) if trial else controller
            kind, text = None, dumps(getattr(target, name)(*given))
        except ArmevalError as error:
            kind = next(name for name, each in _ERRORS.items() if isinstance(error, each))
            text = dumps(str(error))
        except Exception as error:
            kind, text = TrialError.__name__, dumps(f"the controller failed in {name}: {error!r}")
        with suppress(OSError):
            channel.send((number, kind, text))

    channel.setcallback(
        lambda call: threading.Thread(target=answer, args=call, daemon=True).start()
    )


def connect(channel: execnet.Channel) -> ControllerProtocol:
    return cast(ControllerProtocol, _Proxy(_Connection(channel), None))


class _Connection:
    """Matches replies to calls, which a test may make from several threads."""

    def __init__(self, channel: execnet.Channel) -> None:
        self._channel = channel
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[tuple[str | None, str]]] = {}
        self._closed = False
        channel.setcallback(self._receive, endmarker=None)

    def call(self, trial: TrialKey | None, name: str, *arguments: object) -> Any:
        number = next(self._numbers)
        reply = self._waiting[number] = Future()
        # A channel that can receive no more may still take a message.
        if self._closed:
            raise NotRun("the controller is gone")
        try:
            self._channel.send((number, trial and dumps(trial), name, dumps(arguments)))
        except OSError:
            raise NotRun("the controller is gone") from None
        error, text = reply.result()
        if error:
            raise _ERRORS[error](loads(str, text))
        return loads(_signature(name, bool(trial))[1], text)

    def _receive(self, reply: tuple[int, str | None, str] | None) -> None:
        if reply:
            self._waiting.pop(reply[0]).set_result(reply[1:])
            return
        self._closed = True
        while self._waiting:
            self._waiting.popitem()[1].set_exception(NotRun("the controller is gone"))


class _Proxy:
    """Stands for the controller, or for the meter of one `trial`."""

    def __init__(self, connection: _Connection, trial: TrialKey | None) -> None:
        self._connection, self._trial = connection, trial

    def meter(self, key: TrialKey) -> "_Proxy":
        return _Proxy(self._connection, key)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(self._connection.call, self._trial, name)
