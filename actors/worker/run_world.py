"""The real World of one run in a worker."""

import asyncio
import os
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from ...engine.data.errors import Error, Halted, StepError, TransientError
from ...engine.data.values import Json, pack, unpack
from ...engine.execution.interpreter import Execution
from ...engine.guards.breaker import Failure, Verdict
from ...engine.records.calls import HttpCall
from ...engine.records.journal import Record
from ...engine.records.traces import Trace
from ...engine.runtime.calls import Request
from ...engine.runtime.world import Outcome
from ...engine.settings.limits import Limits
from ..base import clock
from ..base.secrets import find_secret
from .calls.context import WorkerCall
from .shared import Shared

_HEAVY_BYTES = 2**20  # reading and packing such a value cannot be cut into turns


@cache
def _secret_names() -> list[str]:
    prefix = "FUSEWAY_SECRET_"
    return [name.removeprefix(prefix).removesuffix("_FILE") for name in os.environ if name.startswith(prefix)]


def _own_secrets() -> set[str]:
    return {os.environ.get(name, "").strip() for name in ("FUSEWAY_TOKEN", "FUSEWAY_GRANT_KEY")} - {""}


class RunWorld:
    def __init__(self, shared: Shared, run: str, token: int, flow: str) -> None:
        self.run, self.token, self._flow = run, token, flow
        self.now = clock.now
        self.execution: Execution | None = None
        self.trace: Trace | None = None
        self.halted = False
        self.input_bytes = 0
        self._shared, self.resources, self.workspace = shared, shared.resources, shared.workspace
        self.settings = shared.settings
        self._unsent: list[bytes] = []
        self.calls: dict[str, tuple[str, str, float]] = {}
        """Those under way, by position."""
        self._cost = 0
        self._hits: list[tuple[str, str]] = []
        self._stale = False
        self._requests: dict[int, asyncio.Future[Any]] = {}
        self._last_request = 0

    def secret(self, name: str) -> str | None:
        if value := find_secret(name):
            self.conceal(value)  # its file may have changed since the attempt began
        return value

    def all_secrets(self) -> set[str]:
        return {value for name in _secret_names() if (value := find_secret(name))} | _own_secrets()

    async def give_way(self) -> None:
        await self._shared.busy_runs.take_turn()

    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def checkpoint(self) -> None:
        if self.halted or self._shared.draining or self._shared.stop_flag[0]:
            raise Halted
        if self._flow in self._shared.permits and clock.monotonic() >= self._shared.permits[self._flow]:
            raise Halted  # another host may have the flow by now

    def own_file(self, folder: str) -> dict[str, Json] | None:
        """The files in this folder that started this run, by path. A batch has several."""
        if not (run := self.execution.run if self.execution else None):
            return None
        batch = run.trigger.get("batch")
        started = zip(run.input, batch["triggers"], strict=True) if batch else [(run.input, run.trigger)]
        return {one["path"]: trigger for one, trigger in started if "moved_to" in trigger and one["folder"] == folder}

    def stopped(self) -> bool:
        return bool(self.halted or self._shared.stop_flag[0])

    def conceal(self, text: str) -> None:
        if self.execution:
            self.execution.concealed.add(text)

    def append(self, record: Record, packed: bytes, *, urgent: bool, cost: int) -> None:
        self._unsent.append(packed)
        self._cost += cost
        if len(packed) > _HEAVY_BYTES:
            self._shared.note_busy()
        if urgent:
            self._shared.loop.call_soon(self._report)

    def report_if_stale(self) -> None:
        """Sends records that were already unsent at the last tick. A quick run sends all of its own at its end."""
        if self._stale:
            self._report()
        self._stale = bool(self._unsent)

    def hit(self, guard: str, step: str) -> None:
        self._hits.append((guard, step))

    def _progress(self) -> tuple[bytes, int, list[tuple[str, str]]]:
        progress = (b"".join(self._unsent), self._cost, self._hits)
        self._unsent, self._cost, self._hits = [], 0, []
        return progress

    def _report(self, outcome: tuple[Any, ...] | None = None) -> None:
        if self._unsent or outcome:
            self._shared.channel.send("report", self.run, self.token, 0, self._progress(), outcome)

    def _request(self, kind: str, *arguments: Any) -> asyncio.Future[Any]:
        self._last_request += 1
        reply = self._requests[self._last_request] = self._shared.loop.create_future()
        self._shared.channel.send(kind, self.run, self.token, self._last_request, *arguments)
        return reply

    async def flush(self) -> None:
        await self._request("report", self._progress(), None)

    def metered(self) -> bool:
        return self._shared.metered

    async def transact(
        self, effect: str, record: Record, step: str, arguments: dict[str, Json], cost: int | None
    ) -> Json:
        request = (effect, record, step, arguments, cost)
        result, error = await self._request("effect", self._progress(), request)
        if error:
            raise StepError.recurring(error)
        return result

    def breakers(self) -> Mapping[str, bool]:
        return self._shared.breakers.get(self._flow, {})

    def waits_out_outages(self) -> bool:
        return self._flow in self._shared.waiting_out_outages

    async def breaker_admits(self, breaker: str, timeout_s: float, failure: Failure | None) -> tuple[Verdict, float]:
        self.checkpoint()
        verdict, at = await self._request("breaker_admits", self._flow, breaker, timeout_s, failure)
        return verdict, at

    async def breaker_note(self, breaker: str, failed: bool | None, probe: bool, began_at: float) -> tuple[bool, float]:
        try:
            is_open, at = await self._request("breaker_note", self._flow, breaker, failed, probe, began_at)
        except Halted:  # the call's result is still to be recorded
            return False, self.now()
        return is_open, at

    async def ask_connection(self, name: str, question: str, *arguments: Json) -> Json:
        return _result(*await self._request("connection", name, question, arguments))

    def resolve(self, request: int, accepted: bool, value: Any) -> None:
        if (reply := self._requests.pop(request, None)) is None:
            return  # an actor that crashed cannot know which it had answered
        if reply.cancelled():  # by the timeout of the call that asked
            return
        if accepted:
            reply.set_result(value)
        else:
            self.halted = True
            reply.set_exception(Halted())

    def finish(self, outcome: Outcome) -> None:
        status = "undone" if outcome.undone else outcome.status
        self._report(outcome=(status, outcome.output, outcome.error, outcome.wake_at, outcome.outages))

    def suspend(self, wake_at: float | None) -> bool:
        if self.halted or not (self.execution and self.execution.is_worth_suspending() and self._shared.suspend(self)):
            return False
        self.finish(Outcome("waiting", wake_at=wake_at))
        return True

    def resume(self, token: int, limits: Limits) -> None:
        assert self.execution
        self.token, self.settings, self.workspace = token, self._shared.settings, self._shared.workspace
        self.execution.resume(limits)

    def call_at(self, when: float, callback: Callable[[], None]) -> Callable[[], None]:
        return self._shared.loop.call_later(max(when - clock.now(), 0.001), callback).cancel

    async def http(self, call: HttpCall) -> Json:
        return await self._shared.http.call(call, self.checkpoint)

    async def call(self, request: Request) -> Json:
        call = WorkerCall(self, request, self._traceparent(request))
        self.calls[request.position] = (request.position, request.kind, self.now())
        try:
            return await (request.execute(request.value, call) if request.bare else call.guarded())
        finally:
            del self.calls[request.position]

    async def function(self, name: str, args: dict[str, Json], request: Request) -> Json:
        """The host lends it a process once `progress` is on disk, and ends that if the function overruns."""
        self.checkpoint()
        assert self.execution
        call = (self._flow, name, pack(args), self.context_of(request), request.timeout_s)
        progress = self._progress() if self.execution.must_await_disk else None
        return _result(*unpack(await self._request("function", progress, *call)))

    def context_of(self, call: Request) -> tuple[str, str, int, str, int, str]:
        """The fields of a `step.Context`."""
        assert self.execution
        version, traceparent = self.execution.run.version, self._traceparent(call)
        return self.run, self._flow, version, call.idempotency_key, call.attempt, traceparent

    def _traceparent(self, call: Request) -> str:
        return self.trace.header(self.run, call.position) if self.trace else ""


def _result(answer: Json, error: Error | None) -> Json:
    if error:
        raise (TransientError if error.pop("retry") else StepError).recurring(error)
    return answer
