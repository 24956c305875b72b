"""The host's end of one worker: its process, and a socket that never blocks."""

import multiprocessing
import os
import signal
import socket
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any, Literal

from ...engine.data.values import pack, unpacker
from ...engine.settings.limits import Limits
from ..base import clock
from ..state.flags import WorkerStatus
from ..state.messages import Lease
from ..worker.frames import MAX_FRAME_BYTES
from ..worker.main import HOST_SIGNALS, main

Role = Literal["shared", "solo", "functions"]
"""It executes many runs; or one, which is on its last attempt; or the functions of one."""

_MOST_CACHED_VERSIONS, _MOST_OLD_VERSIONS = 2000, 64
_READ_BYTES = 2**18
_LATE_S, _SILENT_S = 0.75, 2  # a worker that holds runs beats twice a second


class WorkerProcess(WorkerStatus):
    def __init__(self, workspace: Path, role: Role) -> None:
        super().__init__(role != "shared", clock.monotonic())
        self.role, self.busy_until, self.saturated = role, 0.0, False
        """`saturated` is as of its last beat: it had little time to spare."""
        self.outdated = False
        """It may have imported code that a deploy has since replaced."""
        self.last_flow = ""
        self.writing = False
        self.asked: deque[Future[Any]] = deque()
        """Those who wait to hear of a run's calls, in the order in which it will answer."""
        self.outgoing = bytearray()
        self._frames = unpacker(MAX_FRAME_BYTES)
        self._versions: set[tuple[str, int]] = set()
        self._limits: dict[str, Limits] = {}
        self._launch(workspace)

    def _launch(self, workspace: Path) -> None:
        self.socket, theirs = socket.socketpair()
        with theirs:
            self.process = _spawn(theirs, workspace, self.role)
        self.pid = self.process.pid or 0
        self.socket.setblocking(False)

    def send(self, *frame: Any) -> None:
        self.outgoing += pack(frame)

    def hold(self, run: str, token: int, flow: str) -> None:
        if not self.leases:  # an idle worker does not beat
            self.heard_at, self.saturated, self.short_of_descriptors = clock.monotonic(), False, False
        self.leases.add((run, token))
        self.last_flow = flow

    def give(self, lease: Lease) -> None:
        self.hold(lease.run, lease.token, lease.flow)
        if (lease.flow, lease.version) not in self._versions:
            if len(self._versions) >= min(len(self._limits) + _MOST_OLD_VERSIONS, _MOST_CACHED_VERSIONS):
                self._versions.clear()
                self.send("forget")
            self._versions.add((lease.flow, lease.version))
            self.send("flow", lease.flow, lease.version, lease.source)
        if self._limits.get(lease.flow) is not lease.limits:
            self._limits[lease.flow] = lease.limits
            self.send("limits", lease.flow, dict(lease.limits), lease.waits_out_outages)
        self.send("resume" if lease.resumes else "run", lease.run, lease.token, lease.flow, lease.version, *lease.state)

    def is_silent(self, now: float) -> bool:
        return bool(self.leases) and now - self.heard_at > _SILENT_S

    def hindrance(self, now: float) -> int:
        """0 if a new run would be served at once, 1 if it would be slowed, 2 if it might not be served at all."""
        slow = now < self.busy_until or now - self.heard_at > _LATE_S
        return 2 if self.is_silent(now) else int(bool(self.leases) and slow)

    def check_holds(self, run: str, token: int) -> None:
        if (run, token) not in self.leases or self.role == "functions":
            raise ValueError("a frame about a run that this worker does not hold")

    def write(self) -> None:
        try:
            sent = self.socket.send(self.outgoing)
        except OSError:  # full, or dead: reading tells which
            return
        del self.outgoing[:sent]

    def read(self) -> Iterator[list[Any]]:
        """Raises EOFError when the worker is gone, and BlockingIOError when it has said nothing more."""
        try:
            data = self.socket.recv(_READ_BYTES)
        except ConnectionError:
            raise EOFError from None
        if not data:
            raise EOFError
        self.heard_at = clock.monotonic()
        self._frames.feed(data)
        yield from self._frames

    def kill(self) -> None:
        """Ends the worker and all that it started. What it had sent can still be read."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self.process.kill()
        self.process.join(5)

    def close(self) -> None:
        self.socket.close()
        with suppress(ValueError):
            self.process.close()


def _spawn(link: socket.socket, workspace: Path, role: Role) -> multiprocessing.process.BaseProcess:
    # Children inherit the mask, so a signal to our whole group kills neither them nor the tracker.
    signal.pthread_sigmask(signal.SIG_BLOCK, HOST_SIGNALS)
    resource_tracker.ensure_running()
    signal.pthread_sigmask(signal.SIG_BLOCK, HOST_SIGNALS)  # starting the tracker unblocks two of them
    process = multiprocessing.get_context("spawn").Process(
        target=main, args=(link, str(workspace), role), name="worker"
    )
    process.start()
    return process
