"""A keep-alive pool of connections. httpx's own costs milliseconds of CPU a call when many are open."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from ....engine.settings.egress import Egress
from .http_connection import Connection, NoReply, Response
from .http_dial import Dialer, Origin
from .http_dial import resolve as resolve
from .http_files import Download, Upload
from .http_request import Headers, Hop

IDLE_S = 1.0  # well under the 2 s after which some servers hang up, so that a request does not cross their goodbye
MAX_IDLE = 512

T = TypeVar("T")


@dataclass(slots=True)
class Exchange:
    """What the requests of one call share."""

    checkpoint: Callable[[], None]
    """Called just before each request is written. What it raises passes through."""
    max_response: int
    download: Download | None
    status: int = 0
    """That of the latest reply, even if it was broken."""


class PooledTransport:
    """Sends requests whose headers are already checked, and reads each reply whole. It sets no deadline.

    A destination that `egress` refuses raises Denied. A lack of descriptors raises its OSError, and then nothing was
    sent.
    """

    def __init__(self) -> None:
        self.egress = Egress()
        self._dialer = Dialer()
        self._idle: dict[Origin, list[Connection]] = {}  # the most recently used last
        self._idle_count = 0
        self._sweep_timer: asyncio.TimerHandle | None = None
        self._closed = False

    async def send(self, hop: Hop, headers: Headers, exchange: Exchange) -> Response:
        method, origin, download = hop.method, (*hop.address.server, hop.route), exchange.download
        head = b"\r\n".join(map(b": ".join, headers.values()))
        reused, exchange.status = self._take(origin), 0
        while True:
            connection = reused or await self._connect(origin)
            target, lines = hop.target, head
            if connection.proxy_headers is not None:
                target, lines = b"http://%b%b" % (hop.address.url.netloc, target), connection.proxy_headers + head
            message = b"%b %b HTTP/1.1\r\n%b\r\n\r\n%b" % (method.encode(), target, lines, hop.content or b"")
            reply = None
            try:
                exchange.checkpoint()
                saved_limit = download.limit if download else 0
                reply = connection.send(message, method == "HEAD", exchange.max_response, saved_limit)
                if download or hop.upload:
                    await self._stream(connection, reply, hop.upload, download)
                response = await reply
            except BaseException as error:
                connection.close()
                if reply:
                    exchange.status = connection.status
                    if not reply.cancel() and not reply.cancelled():
                        reply.exception()  # or the loop would log it as unseen
                # The server may have acted on the request, so only one that changes nothing is sent again.
                if not (isinstance(error, NoReply) and reused and method in ("GET", "HEAD")):
                    raise
                reused = None
            else:
                if b"connection" in headers and headers[b"connection"][1].lower().startswith(b"close"):
                    connection.close()
                self._keep(origin, connection)
                return response

    async def _stream(
        self, connection: Connection, reply: asyncio.Future[Any], upload: Upload | None, download: Download | None
    ) -> None:
        """Moves one piece at a time, so the slower of the disk and the network sets the pace."""
        pieces, left = (upload.pieces(), upload.size) if upload else (iter(()), 0)
        while not reply.done():
            if download and connection.is_full:
                encoding = connection.header(b"content-encoding").decode(errors="replace")
                await self.blocking(partial(download.write, connection.take(), encoding))
            elif left and connection.is_writable:
                piece = await self.blocking(pieces.__next__)
                if not reply.done():
                    connection.write(piece)
                    left -= len(piece)
            else:
                await connection.change()
        if left:
            connection.close()

    async def blocking(self, work: Callable[[], T]) -> T:
        """Runs it on a thread, and waits for it even when cancelled, so that no file is closed under it."""
        done = asyncio.get_running_loop().run_in_executor(None, work)
        try:
            return await asyncio.shield(done)
        except asyncio.CancelledError:
            await asyncio.gather(done, return_exceptions=True)
            raise

    async def aclose(self) -> None:
        self._closed = True
        if self._sweep_timer:
            self._sweep_timer.cancel()
        self._sweep()
        await asyncio.sleep(0)  # the loop releases the sockets on its next turn

    def close_idle(self) -> None:
        for idle in self._idle.values():
            for connection in idle:
                connection.close()
        self._idle, self._idle_count = {}, 0

    async def _connect(self, origin: Origin) -> Connection:
        while True:
            egress = self.egress
            connection = await self._dialer.connect(origin, egress)
            if egress is self.egress:
                connection.allowed_by = egress
                return connection
            connection.close()  # the rules changed while it was connecting

    def _take(self, origin: Origin) -> Connection | None:
        idle = self._idle.get(origin)
        while idle:
            connection = idle.pop()
            self._idle_count -= 1
            idle_s = time.monotonic() - connection.idle_since
            fresh = idle_s < IDLE_S and idle_s < connection.kept_for_s / 2
            if fresh and connection.allowed_by is self.egress and connection.is_quiet():
                return connection
            connection.close()
        return None

    def _keep(self, origin: Origin, connection: Connection) -> None:
        if self._closed or self._idle_count >= MAX_IDLE or not connection.is_open:
            connection.close()
            return
        connection.idle_since = time.monotonic()
        self._idle.setdefault(origin, []).append(connection)
        self._idle_count += 1
        if self._sweep_timer is None:
            self._sweep_timer = asyncio.get_running_loop().call_later(IDLE_S, self._sweep)

    def _sweep(self) -> None:
        """One timer serves the whole pool, and runs only while the pool holds something."""
        oldest = time.monotonic() - IDLE_S
        kept: dict[Origin, list[Connection]] = {}
        for origin, idle in self._idle.items():
            for connection in idle:
                if not self._closed and connection.is_open and connection.idle_since > oldest:
                    kept.setdefault(origin, []).append(connection)
                else:
                    connection.close()
        self._idle, self._idle_count = kept, sum(map(len, kept.values()))
        self._sweep_timer = asyncio.get_running_loop().call_later(IDLE_S / 2, self._sweep) if kept else None
