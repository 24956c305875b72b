"""The real pool and the real worker code, joined by two buffers in place of processes and sockets."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..actors.pool.actor import Pool
from ..actors.pool.process import Role, WorkerProcess
from ..actors.state.catalog import load_version
from ..actors.state.context import HostContext
from ..actors.worker.run_world import RunWorld
from ..actors.worker.service import Service
from .virtual_time import SteppedLoop, VirtualClock

MakeWorld = Callable[[Service, str, int, str], RunWorld]


class Wire:
    """A socket to the host, and a transport to the worker."""

    def __init__(self) -> None:
        self.to_host, self.to_worker = bytearray(), bytearray()
        self.cut = False

    def send(self, data: bytes) -> int:
        self.to_worker += data
        return len(data)

    def recv(self, most: int) -> bytes:
        if not (self.to_host or self.cut):
            raise BlockingIOError
        data = bytes(self.to_host[:most])
        del self.to_host[:most]
        return data

    def write(self, data: bytes) -> None:
        if not self.cut:
            self.to_host += data


class _Service(Service):
    load = staticmethod(load_version)
    cpu_time = staticmethod(lambda: 0.0)
    make_world: MakeWorld

    def world_for(self, run: str, token: int, flow: str) -> RunWorld:
        return self.make_world(self, run, token, flow)


class StagedWorker(WorkerProcess):
    def __init__(self, workspace: Path, virtual: VirtualClock, make_world: MakeWorld, role: Role) -> None:
        self.wire, self.loop = Wire(), SteppedLoop(virtual)  # type: ignore[abstract]
        self.service = _Service(workspace)
        self.service.loop, self.service.make_world = self.loop, make_world
        super().__init__(workspace, role)

    def _launch(self, workspace: Path) -> None:
        self.socket, self.pid = self.wire, 0  # type: ignore[assignment]
        self.service.channel.connection_made(self.wire)
        self.loop.call_soon(self.service.channel.send, "ready")

    def timeout_s(self) -> float | None:
        return None if self.wire.cut else 0 if self.wire.to_worker else self.loop.timeout_s()

    def turn(self) -> None:
        if self.wire.to_worker:
            self.loop.call_soon(self.service.channel.data_received, bytes(self.wire.to_worker))
            self.wire.to_worker.clear()
        self.loop.turn()

    def kill(self) -> None:
        self.wire.cut = True
        self.loop.close()

    def close(self) -> None:
        pass


class _Wires:
    """Stands in for the pool's inbox and its selector."""

    def __init__(self, pool: "StagedPool") -> None:
        self._pool, self.selector = pool, self

    def take_readable(self) -> list[StagedWorker]:
        return [worker for worker in self._pool.workers if worker.wire.to_host or worker.wire.cut]

    def readable_within(self, seconds: float) -> list[StagedWorker]:
        return []  # nobody else moves during the pool's turn

    def _ignore(self, *_arguments: Any) -> None:
        pass

    register = modify = unregister = close = _ignore


class StagedPool(Pool):
    def __init__(
        self,
        host: HostContext,
        on_crash: Callable[[BaseException], None],
        shared: int,
        virtual: VirtualClock,
        world: MakeWorld,
    ) -> None:
        super().__init__(host.mail.pool, on_crash, host, (shared, shared + 1))
        self.workers: list[StagedWorker] = self._workers  # type: ignore[assignment]
        self._clock, self._make_world = virtual, world

    def _create_actor_inbox(self) -> Any:  # type: ignore[override]
        self._inbox = self.wires = _Wires(self)  # type: ignore[assignment]
        return self.wires

    def _useful_shared(self, now: float) -> int:
        return len(self.workers) + 1  # whatever the machine

    def _new_worker(self, role: Role) -> WorkerProcess:
        return StagedWorker(self._host.workspace, self._clock, self._make_world, role)
