"""The real World of one run in a worker."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ... import step
from ...engine.calls import HttpCall, PythonCall
from ...engine.errors import Halted
from ...engine.journal import OVERRAN, Record
from ...engine.values import Json, pack
from ...engine.world import Outcome
from ..secrets import find_secret

if TYPE_CHECKING:
    from ...engine.interpreter import Execution
    from .service import Service

_IMPORT_PATIENCE_S = 60


class RunWorld:
    now = staticmethod(time.time)

    def __init__(self, service: Service, run: str, token: int) -> None:
        self.run, self.token = run, token
        self.execution: Execution | None = None
        self.halted = False
        self._service = service
        self._unsent: list[bytes] = []
        self._stale = False
        self._requests: dict[int, asyncio.Future[Any]] = {}
        self._last_request = 0

    def secret(self, name: str) -> str | None:
        if (value := find_secret(name)) and self.execution:
            self.execution.concealed.add(value)  # its file may have changed since the attempt began
        return value

    def checkpoint(self) -> None:
        if self.halted or self._service.draining:
            raise Halted

    def append(self, record: Record, packed: bytes, *, urgent: bool) -> None:
        self._unsent.append(packed)
        if urgent:
            self._service.loop.call_soon(self._report)

    def report_if_stale(self) -> None:
        """Sends records that were already unsent at the last tick. A quick run sends all of its own at its end."""
        if self._stale:
            self._report()
        self._stale = bool(self._unsent)

    def _report(self, request: int = 0, outcome: tuple[Any, ...] | None = None) -> None:
        if self._unsent or request or outcome:
            self._service.link.send("report", self.run, self.token, b"".join(self._unsent), request, outcome)
            self._unsent.clear()

    async def flush(self) -> None:
        self._last_request += 1
        reply = self._requests[self._last_request] = self._service.loop.create_future()
        self._report(self._last_request)
        await reply

    def resolve(self, request: int, accepted: bool, value: Any) -> None:
        reply = self._requests.pop(request)
        if accepted:
            reply.set_result(value)
        else:
            self.halted = True
            reply.set_exception(Halted())

    def finish(self, outcome: Outcome) -> None:
        self._report(outcome=(outcome.status, outcome.output, outcome.error, outcome.wake_at))

    def call_at(self, when: float, callback: Callable[[], None]) -> Callable[[], None]:
        return self._service.loop.call_later(max(when - time.time(), 0.001), callback).cancel

    async def http(self, call: HttpCall) -> Json:
        return await self._service.http.call(call, self.checkpoint)

    async def python(self, call: PythonCall) -> Json:
        assert self.execution
        flow, version = self.execution.flow.name, self.execution.run.version
        try:
            self._arm(call, max(call.timeout_s, _IMPORT_PATIENCE_S))
            function = await self._service.functions.load(call.function)
            self.checkpoint()
            self._arm(call, call.timeout_s)
            context = step.Context(self.run, flow, version, call.idempotency_key, call.attempt)
            return await self._service.functions.call(function, call.args, context)
        finally:
            self._service.link.send("disarm", call.position)

    def _arm(self, call: PythonCall, seconds: float) -> None:
        """Only the host can end a function for certain: it kills this process, and journals this record."""
        overran = Record(call.position, OVERRAN, call.attempt, "python", time.time(), seconds, None)
        self._report()
        self._service.link.send("arm", call.position, seconds, pack(overran))
        self._service.link.write()
