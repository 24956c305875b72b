"""The HTTP server: uvicorn on a socket that is bound before anything else starts."""

import asyncio
import ipaddress
import resource
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from heapq import nsmallest
from operator import attrgetter
from typing import Any, cast

import uvicorn
from starlette.types import ASGIApp

from ..actors.host import Host
from ..engine.errors import Refusal
from .connection import IDLE_PATIENCE_S, Connection
from .quick_door import QuickDoor

_CLOSING_PATIENCE_S = 5
_TICKS_BETWEEN_LOOKS = 20  # of a tenth of a second
_FILES_WANTED, _FILES_KEPT_FREE = 10_240, 128


class Listener:
    def __init__(self, listen: str) -> None:
        name, _, port = listen.removeprefix("http://").removesuffix("/").rpartition(":")
        name = name.strip("[]") or "127.0.0.1"
        if not (port.isascii() and port.isdigit() and int(port) < 65536):
            raise Refusal(400, "bad_address", f"'{listen}' is not an address; write it like 127.0.0.1:8470")
        try:
            family = socket.AF_INET6 if ":" in name else socket.AF_INET
            self.socket = socket.create_server((name, int(port)), family=family, backlog=4096)
        except (OSError, TypeError) as error:
            cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
            raise Refusal(409, "cannot_listen", f"cannot listen on {listen}: {cause}; see --listen") from None
        bound, bound_port = self.socket.getsockname()[:2]
        address = ipaddress.ip_address(bound)
        self.beyond_loopback = not address.is_loopback
        if address.is_unspecified:
            bound = "::1" if address.version == 6 else "127.0.0.1"
        self.url = f"http://[{bound}]:{bound_port}" if address.version == 6 else f"http://{bound}:{bound_port}"


class Server(uvicorn.Server):
    def __init__(self, host: Host, app: ASGIApp) -> None:
        self._host = host
        self._most_connections = max(_raise_file_limit() - _FILES_KEPT_FREE, _FILES_KEPT_FREE)
        super().__init__(
            uvicorn.Config(
                app,
                http=self._new_connection,  # type: ignore[arg-type]
                ws="none",
                lifespan="off",
                interface="asgi3",
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers=False,
                backlog=4096,
                timeout_keep_alive=IDLE_PATIENCE_S,
                timeout_graceful_shutdown=_CLOSING_PATIENCE_S,
            )
        )

    @cached_property
    def _quick_door(self) -> QuickDoor:
        return QuickDoor(self._host)

    @property
    def _connections(self) -> list[Connection]:
        return cast(list[Connection], list(self.server_state.connections))

    def _new_connection(self, **options: Any) -> Connection:
        """Clients that only hold a connection open must not keep out those with something to say."""
        if len(self.server_state.connections) >= self._most_connections:
            unserved = (one for one in self._connections if not (one.is_being_served or one.transport.is_closing()))
            for connection in nsmallest(self._most_connections // 10, unserved, key=attrgetter("quiet_since")):
                connection.refuse(408, "too_slow", "the host needed this connection's place, so nothing was done")
        return Connection(quick_door=self._quick_door, **options)

    async def on_tick(self, counter: int) -> bool:
        if not counter % _TICKS_BETWEEN_LOOKS:
            now = asyncio.get_running_loop().time()
            for connection in self._connections:
                connection.close_if_slow(now)
        return await super().on_tick(counter)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The daemon's own thread takes the signals."""
        yield


def _raise_file_limit() -> int:
    usual, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(usual, _FILES_WANTED if most == resource.RLIM_INFINITY else min(most, _FILES_WANTED))
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
    return wanted
