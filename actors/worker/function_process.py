"""A process that only calls the workspace's functions, for one run at a time. It imports little of the engine."""

import mmap
import os
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ... import step
from ...engine.data.errors import StepError, TransientError
from ...engine.data.values import pack, unpack, unpacker
from ..base.stop_flag import watch_flag
from ..base.tuning import never_preempt
from .calls.functions import Functions
from .frames import BEAT_S, MAX_FRAME_BYTES

_READ_BYTES = 2**16
_LOOK_S = 0.02


def serve(channel: socket.socket, workspace: str) -> None:
    never_preempt()
    _or_exit(FunctionService(channel, Path(workspace)).serve)


class FunctionService:
    """The thread that reads a call makes it, since waking another costs more than most functions do.

    If the function takes long, another thread takes over the reading, so that a run's branches go side by side.
    """

    stop_flag: mmap.mmap

    def __init__(self, channel: socket.socket, workspace: Path) -> None:
        self._channel, self._functions, self._sending = channel, Functions(workspace), threading.Lock()
        self._threads = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="function")
        self._frames, self._reading = unpacker(MAX_FRAME_BYTES), threading.Lock()
        self._under_way: set[int] = set()
        self._called = threading.Event()
        self._beat_s = BEAT_S

    def serve(self) -> None:
        self._send("ready")
        beat_at = time.monotonic()
        while True:
            if self._reading.acquire(blocking=False):
                self._threads.submit(_or_exit, self._read)
            if not self._under_way:
                self._called.wait()
            elif time.monotonic() - beat_at >= self._beat_s:
                beat_at = time.monotonic()
                self._send("beat", False, False)
            self._called.clear()
            time.sleep(_LOOK_S)

    def _read(self) -> None:
        """Begins with the lock for reading held, and ends when another thread has it."""
        while data := self._channel.recv(_READ_BYTES):
            self._frames.feed(data)
            calls = []
            for kind, *arguments in self._frames:
                if kind == "configure":
                    self._configure(*arguments)
                else:
                    self._under_way.add(arguments[0])
                    calls.append(arguments)
            for call in calls[1:]:
                self._threads.submit(_or_exit, self._answer, *call)
            if calls:
                self._reading.release()
                self._called.set()
                self._answer(*calls[0])
                if not self._reading.acquire(blocking=False):
                    return
        os.killpg(0, signal.SIGKILL)

    def _configure(self, _seed: str, lease_s: float, stop_flag: str, _metered: bool, _: Any, workspace: bytes) -> None:
        self._functions.follow(Path(os.fsdecode(workspace)))
        self._beat_s = min(lease_s / 4, BEAT_S)
        if not hasattr(self, "stop_flag"):
            self.stop_flag = watch_flag(stop_flag)

    def _answer(self, request: int, name: str, call: tuple[bytes, list[Any], float | None] | None) -> None:
        """Without `call` it only imports the function, which may take long. The host then decides anew."""
        try:
            function = self._functions.load(name)
            frame = ("answer", request, self._call(function, *call)) if call else ("loaded", request)
        except StepError as failure:
            frame = ("answer", request, pack((None, failure.error | {"retry": isinstance(failure, TransientError)})))
        self._under_way.discard(request)
        self._send(*frame)

    def _call(self, function: Callable[..., Any], args: bytes, context: list[Any], until: float | None) -> bytes | None:
        """None if it may not start. This process may have been frozen since the host looked."""
        if self.stop_flag[0] or (until is not None and time.monotonic() >= until):
            return None
        return pack((self._functions.call(function, unpack(args), step.Context(*context)), None))

    def _send(self, *frame: Any) -> None:
        with self._sending:
            self._channel.sendall(pack(frame))


def _or_exit(work: Callable[..., None], *arguments: Any) -> None:
    try:
        work(*arguments)
    except BaseException:  # a result whose own methods raise, for one; the thread would swallow it
        traceback.print_exc()
        os.killpg(0, signal.SIGKILL)
