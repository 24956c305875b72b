"""Lends processes to the functions of `python` steps. A run has one only while a function of its own is under way."""

import math
from collections.abc import Callable

from ...engine.data.values import pack
from ...engine.steps.python import overran
from ..base import clock
from ..state.context import HostContext
from ..state.messages import FunctionCall, ToRun
from .process import Role, WorkerProcess
from .turns import Turns

Held = tuple[str, int]
"""A lease: its run and its token."""

_IMPORT_TIMEOUT_S = 60
_PATIENCE_S = 0.25  # a burst of quick functions is over before another process would be of use


class FunctionCalls:
    def __init__(self, host: HostContext, workers: list[WorkerProcess], tell: Callable[[ToRun], None]) -> None:
        self._host, self._tell = host, tell
        self._turns = Turns[Held](workers, "functions")
        self._waiting: dict[Held, list[FunctionCall]] = {}
        self.serving: dict[Held, WorkerProcess] = {}
        self._under_way: dict[WorkerProcess, dict[int, FunctionCall]] = {}
        self._loaded: dict[WorkerProcess, set[str]] = {}
        self._barred: set[Held] = set()
        self.died: set[Held] = set()
        """Leases whose function took its process with it. That costs the run an attempt."""
        self._short_since = math.inf

    def add(self, call: FunctionCall) -> None:
        if (held := (call.run, call.token)) in self._barred:
            self._reply(call, None)
        elif worker := self.serving.get(held):
            self._start(worker, call)
        elif held in self._waiting:
            self._waiting[held].append(call)
        else:
            self._waiting[held] = [call]
            self._turns.add(call.flow, held)

    def assign(self) -> list[WorkerProcess]:
        """Gives the processes that it has lent."""
        lent = []
        for worker, held in self._turns.assignments() if self._waiting else ():
            lent.append(worker)
            for call in self._waiting.pop(held):
                self._start(worker, call)
        return lent

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def dispatch(self, now: float) -> list[Role]:
        """Gives the processes to start."""
        self.assign()
        self._short_since = min(self._short_since, now) if self._waiting else math.inf
        if not self._waiting or (self._turns.processes() and now < self._short_since + _PATIENCE_S):
            return []
        wanted = self._turns.wanted(self._host.catalog.settings.engine.solo_workers)
        return wanted if self._loaded else wanted[: not self._turns.processes()]

    def ready(self, worker: WorkerProcess) -> None:
        self._loaded[worker], self._short_since = set(), math.inf

    def _start(self, worker: WorkerProcess, call: FunctionCall) -> None:
        held = (call.run, call.token)
        if held in self._barred or self._host.flags.stop:
            return self._reply(call, None)
        worker.hold(*held, call.flow)
        self.serving[held] = worker
        self._under_way.setdefault(worker, {})[call.request] = call
        loaded = call.function in self._loaded[worker]
        call.due = clock.monotonic() + (call.timeout_s if loaded else max(call.timeout_s, _IMPORT_TIMEOUT_S))
        how = (call.args, call.context, self._host.cluster.permits.get(call.flow)) if loaded else None
        return worker.send("call", call.request, call.function, how)

    def loaded(self, worker: WorkerProcess, request: int) -> None:
        call = self._take(worker, request)
        self._loaded[worker].add(call.function)
        self._short_since = math.inf  # another process would have to import it too
        self._start(worker, call)

    def answered(self, worker: WorkerProcess, request: int, answer: bytes | None) -> None:
        self._reply(self._take(worker, request), answer)

    def _take(self, worker: WorkerProcess, request: int) -> FunctionCall:
        call = self._under_way[worker].pop(request)
        if not self._under_way[worker]:
            del self._under_way[worker], self.serving[call.run, call.token]
            worker.leases.clear()
        return call

    def _reply(self, call: FunctionCall, answer: bytes | None) -> None:
        """With no answer the run halts."""
        self._tell(ToRun.reply(call.run, call.token, call.request, answer, accepted=answer is not None))

    def bar(self, held: Held) -> None:
        """It starts no more functions."""
        self._barred.add(held)
        if calls := self._waiting.pop(held, None):
            self._turns.remove(calls[0].flow, held)
            for call in calls:
                self._reply(call, None)

    def release(self, held: Held) -> None:
        """Its lease is over, and any process that served it has been ended."""
        if self._barred:
            self._barred.discard(held)
            self.died.discard(held)

    def has_calls_of(self, held: Held) -> bool:
        return held in self._waiting or held in self.serving

    def overdue(self, now: float) -> list[WorkerProcess]:
        late = [worker for worker, calls in self._under_way.items() for call in calls.values() if call.due <= now]
        return late and list(dict.fromkeys(late))

    def deadlines(self, now: float) -> list[float]:
        due = [call.due for calls in self._under_way.values() for call in calls.values()]
        if now < (impatient_at := self._short_since + _PATIENCE_S) < math.inf:
            due.append(impatient_at)
        return due

    def ended(self, worker: WorkerProcess, *, died: bool) -> None:
        """A function that overran fails. One that only shared its process is called again, with the same key."""
        self._loaded.pop(worker, None)
        calls, now = self._under_way.pop(worker, {}), clock.monotonic()
        for held in worker.leases:
            del self.serving[held]
            if died:
                self.died.add(held)
                self.bar(held)
        for call in calls.values():
            if call.due <= now and not died:
                self._reply(call, pack((None, overran(call.function, call.timeout_s).error | {"retry": True})))
            else:
                self.add(call)
