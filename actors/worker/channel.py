"""A worker's end of its socket: msgpack frames, gathered into one write for each turn of the loop."""

import asyncio
import os
import signal
from collections.abc import Callable
from typing import Any

from ...engine.data.values import pack, unpacker
from .frames import MAX_FRAME_BYTES


class Channel(asyncio.Protocol):
    def __init__(self, receive: Callable[..., None]) -> None:
        self._receive = receive
        self._frames = unpacker(MAX_FRAME_BYTES)
        self._outgoing: list[bytes] = []

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport

    def data_received(self, data: bytes) -> None:
        self._frames.feed(data)
        for frame in self._frames:
            self._receive(*frame)

    def connection_lost(self, exc: Exception | None) -> None:
        os.killpg(0, signal.SIGKILL)

    def send(self, *frame: Any) -> None:
        if not self._outgoing:
            asyncio.get_running_loop().call_soon(self.write)
        self._outgoing.append(pack(frame))

    def write(self) -> None:
        if self._outgoing:
            self._transport.write(b"".join(self._outgoing))
            self._outgoing.clear()
