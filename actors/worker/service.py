"""Receives leases from the host, and executes each run as a task."""

import asyncio
import gc
import math
import os
import socket
import time
import traceback
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import uvloop

from ...engine.data.errors import Error
from ...engine.data.redaction import redact
from ...engine.data.rows import from_row
from ...engine.data.values import unpack
from ...engine.execution.interpreter import Execution
from ...engine.flows.flow import Flow
from ...engine.flows.loader import load_flow
from ...engine.records.journal import unpack_records
from ...engine.records.traces import Trace
from ...engine.runtime.world import Outcome, RunStart
from ...engine.settings.limits import Limits
from ...engine.settings.workspace import Settings
from ..base.secrets import read_secret_files
from ..base.stop_flag import watch_flag
from ..base.tuning import PreemptsUnlessBusy, tune_gc
from .busy_runs import BusyRuns
from .frames import BEAT_S, BUSY_S
from .run_world import RunWorld
from .shared import Shared
from .suspended_runs import SuspendedRuns

_PROGRESS_S = 0.1
_STARTS_A_TURN = 8
_SATURATED_SHARE = 0.7
_COLLECT_AFTER_BYTES, _COLLECT_AT_REST_BYTES = 32 * 2**20, 2**20
_WARM_UP = "steps: [{set: {a: 1}}, {if: true, then: [http: 'http://localhost']}, python: 'a:b']"


def serve(channel: socket.socket, workspace: str) -> None:
    read_secret_files()
    load_flow(_WARM_UP, "warm-up")  # builds the validators before a run has to wait for them
    tune_gc()
    uvloop.run(Service(Path(workspace)).serve(channel))


class Service(Shared):
    """Each `on_` method handles the host's frame of that name."""

    load: Callable[[str, str], Flow] = staticmethod(load_flow)
    cpu_time: Callable[[], float] = staticmethod(time.thread_time)

    def __init__(self, workspace: Path) -> None:
        busy_runs = BusyRuns(lambda: len(self._runs), self.note_busy)
        super().__init__(workspace, lambda kind, *arguments: getattr(self, f"on_{kind}")(*arguments), busy_runs)
        self._told_busy_at, self._beat_at, self._cpu_at_beat = -math.inf, 0.0, 0.0
        self._uncollected = 0
        self._runs: dict[tuple[str, int], RunWorld] = {}
        self._suspended = SuspendedRuns(self.channel.send)
        self._tasks: set[asyncio.Task[None]] = set()
        self._unstarted: dict[str, deque[tuple[Any, ...]]] = {}
        self._sources: dict[tuple[str, int], str] = {}
        self._flows: dict[tuple[str, int], Flow] = {}
        self._limits: dict[str, Limits] = {}
        self._seed = ""
        self._beat_s = 1.0
        self._ticking = False
        self._preemption: PreemptsUnlessBusy | None = None

    async def serve(self, channel: socket.socket) -> None:
        self.loop, self._preemption = asyncio.get_running_loop(), PreemptsUnlessBusy()
        await self.loop.create_connection(lambda: self.channel, sock=channel)
        self.channel.send("ready")
        await self.loop.create_future()  # until the host ends this process

    def world_for(self, run: str, token: int, flow: str) -> RunWorld:
        return RunWorld(self, run, token, flow)

    def on_configure(
        self, seed: str, lease_s: float, stop_flag: str, metered: bool, settings: Any, workspace: bytes
    ) -> None:
        self.metered, self.workspace = metered, Path(os.fsdecode(workspace))
        if settings != self.settings.written:
            self.settings = Settings.model_validate(settings)
            self.settings.written = settings
        self.http.egress = self.settings.egress
        self.http.tokens.of_connections.clear()
        self._seed, self._beat_s = seed, min(lease_s / 4, BEAT_S)
        if not hasattr(self, "stop_flag"):  # by the next deploy there may be no descriptor to spare
            self.stop_flag = watch_flag(stop_flag)

    def on_breakers(self, flow: str, states: dict[str, bool]) -> None:
        self.breakers[flow] = states

    def on_permit(self, flow: str, until: float | None) -> None:
        if until is None:
            self.permits.pop(flow, None)
        else:
            self.permits[flow] = until

    def on_flow(self, name: str, version: int, source: str) -> None:
        self._sources[name, version] = source

    def on_forget(self) -> None:
        self._sources.clear()
        self._flows.clear()

    def on_limits(self, flow: str, limits: dict[str, Any], waits_out_outages: bool) -> None:
        (self.waiting_out_outages.add if waits_out_outages else self.waiting_out_outages.discard)(flow)
        self._limits[flow] = Limits.model_construct(**limits)

    def on_run(self, run: str, token: int, flow: str, version: int, *state: Any) -> None:
        world = self._runs[run, token] = self.world_for(run, token, flow)
        if not self._unstarted:
            self.loop.call_soon(self._start_some)
        self._unstarted.setdefault(flow, deque()).append((world, flow, version, self._sources[flow, version], *state))
        self._start_ticking()

    def suspend(self, world: RunWorld) -> bool:
        if kept := self._suspended.keep(world):
            del self._runs[world.run, world.token]
        return kept

    def on_resume(self, run: str, token: int, flow: str, version: int, parked_with: int, *state: int) -> None:
        if world := self._suspended.take(run, parked_with, version, *state):
            self._runs[run, token] = world
            world.resume(token, self._limits[flow])
            self._start_ticking()
        else:  # its next lease brings the journal
            self.world_for(run, token, flow).finish(Outcome("halted"))

    def _start_ticking(self) -> None:
        if not self._ticking:
            self._beat_at, self._cpu_at_beat = self.loop.time(), self.cpu_time()
            self._tick()

    def _start_some(self) -> None:
        """A few of each flow in a turn of the loop, so that a burst of one delays no other."""
        for flow, waiting in list(self._unstarted.items()):
            for _ in range(min(len(waiting), _STARTS_A_TURN)):
                task = self.loop.create_task(self._attempt(*waiting.popleft()))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)
            if not waiting:
                del self._unstarted[flow]
        if self._unstarted:
            self.loop.call_soon(self._start_some)

    def on_reply(self, run: str, token: int, request: int, accepted: bool, value: Any) -> None:
        if world := self._runs.get((run, token)):
            world.resolve(request, accepted, value)

    def on_halt(self, run: str, token: int) -> None:
        if world := self._runs.get((run, token)):
            world.halted = True

    def on_notify_waiter(self, run: str, token: int) -> None:
        if (world := self._runs.get((run, token))) and world.execution:
            world.execution.branches.notify_waiter()

    def on_calls(self, run: str, token: int) -> None:
        world = self._runs.get((run, token))
        self.channel.send("calls", list(world.calls.values()) if world else [])

    def on_drain(self) -> None:
        self.draining = True

    def _tick(self) -> None:
        """While there are runs: renews their leases, and shows how far those in a slow call have come."""
        self._ticking = bool(self._runs)
        self._suspended.expire()
        if self._preemption:
            self._preemption.look()
        for world in self._runs.values():
            world.report_if_stale()
        if self.loop.time() - self._beat_at >= self._beat_s:
            self._beat()
        if self._ticking:
            self.loop.call_later(min(_PROGRESS_S, self._beat_s), self._tick)
        elif self._uncollected > _COLLECT_AT_REST_BYTES:
            self._collect()

    def _beat(self) -> None:
        now, cpu = self.loop.time(), self.cpu_time()
        saturated = cpu - self._cpu_at_beat > _SATURATED_SHARE * (now - self._beat_at)
        self._beat_at, self._cpu_at_beat = now, cpu
        self.channel.send("beat", saturated, self.http.short_of_descriptors)

    def note_busy(self) -> None:
        if (now := self.loop.time()) - self._told_busy_at > BUSY_S / 4:
            self._told_busy_at = now
            self.channel.send("busy")

    async def _attempt(
        self,
        world: RunWorld,
        name: str,
        version: int,
        source: str,
        packed_input: bytes,
        journal: bytes,
        generation: int,
        hops: int,
        seed: str | None,
        taken_over: bool,
        undoing: Error | None,
        renewed: dict[str, int] | None,
        names: dict[str, str] | None,
        trace: list[Any] | None,
    ) -> None:
        try:
            world.trace, world.input_bytes = from_row(Trace, trace) if trace else None, len(packed_input)
            flow = self._flows.get((name, version)) or self._flows.setdefault((name, version), self.load(source, name))
            given, trigger = unpack(packed_input)
            records = unpack_records(journal) if journal else []
            seed = seed or self._seed
            run = RunStart(
                world.run, version, given, trigger, hops, generation, seed, records, len(journal), taken_over
            )
            run.undoing, run.renewed = undoing, renewed
            run.names = names or {}
            world.execution = Execution(flow, self._limits[name], run, world)
            self._finish(world, await world.execution.execute())
        except Exception as error:
            secrets = world.execution.concealed if world.execution else ()
            cause = {"message": redact(repr(error), secrets)[:1000], "details": redact(traceback.format_exc(), secrets)}
            self._finish(world, Outcome("engine_error", error=cause))
        finally:
            self._uncollected += len(packed_input) + (world.execution.journal_bytes if world.execution else 0)
            world.execution = None  # frees most runs now
            self._runs.pop((world.run, world.token), None)
            if self._uncollected > _COLLECT_AFTER_BYTES:
                self._collect()

    def _finish(self, world: RunWorld, outcome: Outcome) -> None:
        if (world.run, world.token) in self._runs:  # one that was suspended and then dropped has reported already
            world.finish(outcome)

    def _collect(self) -> None:
        """An exception that crossed branches keeps its run in a cycle, and Python counts objects, not their size."""
        self._uncollected = 0
        self.loop.call_soon(gc.collect)
