"""A trial's line to its meter in the controller."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from pytest_armeval.errors import ArmevalError
from pytest_armeval.records import Call, GatewayPass, Reply, TrialKey, Usage

if TYPE_CHECKING:
    from pytest_armeval.runner.controller import Controller


class TrialLine:
    """`fault` is the first of our errors in the trial. It decides the status even if caught."""

    def __init__(self, controller: "Controller", key: TrialKey) -> None:
        self._controller, self._key = controller, key
        self._ticking = False
        self.fault: ArmevalError | None = None

    @contextmanager
    def guard(self) -> Iterator[None]:
        if self.fault:
            raise self.fault
        try:
            yield
        except ArmevalError as error:
            self.fault = self.fault or error
            raise

    def complete(self, call: Call) -> Reply:
        reply: Reply = self._ask("complete", call)
        return reply

    def call_tool(self, name: str, arguments: dict[str, Any]) -> str:
        return str(self._ask("call_tool", name, arguments))

    def passages(self, prompt: str) -> str:
        return str(self._ask("passages", prompt))

    def gateway(self) -> GatewayPass:
        granted: GatewayPass = self._ask("open_gateway")
        return granted

    def end_turn(self) -> Usage:
        usage: Usage = self._ask("end_turn")
        return usage

    def remaining(self) -> float:
        return float(self._ask("remaining"))

    def start_clock(self) -> None:
        if not self._ticking:
            self._ticking = True
            self._ask("start_clock")

    def renew_timeout(self) -> None:
        self._ask("renew_timeout")

    def _ask(self, method: str, *arguments: object) -> Any:
        return self._controller.meter(self._key, method, *arguments)
