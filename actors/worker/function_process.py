"""A process that only calls the workspace's functions, for one run at a time. It imports little of the engine."""

import mmap
import os
import select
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
from .calls.functions import Functions
from .frames import BEAT_S, MAX_FRAME_BYTES

_READ_BYTES = 2**16


def serve(channel: socket.socket, workspace: str) -> None:
    try:
        FunctionService(channel, Path(workspace)).serve()
    finally:
        os.killpg(0, signal.SIGKILL)


class FunctionService:
    """Functions run on threads, so that a run's branches go side by side and the host still hears from this one."""

    stop_flag: mmap.mmap

    def __init__(self, channel: socket.socket, workspace: Path) -> None:
        self._channel, self._functions, self._sending = channel, Functions(workspace), threading.Lock()
        self._threads = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="function")
        self._under_way: set[int] = set()
        self._beat_s = BEAT_S

    def serve(self) -> None:
        frames, readable = unpacker(MAX_FRAME_BYTES), select.poll()
        readable.register(self._channel, select.POLLIN)
        self._send("ready")
        while True:
            while not readable.poll(self._beat_s * 1000 if self._under_way else None):
                if self._under_way:
                    self._send("beat", False, False)
            if not (data := self._channel.recv(_READ_BYTES)):
                return
            frames.feed(data)
            for kind, *arguments in frames:
                if kind == "configure":
                    self._configure(*arguments)
                else:
                    self._under_way.add(arguments[0])
                    self._threads.submit(self._answer, *arguments)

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
        except BaseException:  # a result whose own methods raise, for one; the thread would swallow it
            traceback.print_exc()
            os._exit(1)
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
