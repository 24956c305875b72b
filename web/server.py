"""The HTTP server: uvicorn on a socket that is bound before anything else starts."""

import ipaddress
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from ..engine.errors import Refusal

_CLOSING_PATIENCE_S = 5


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
    def __init__(self, app: ASGIApp) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                http="httptools",
                ws="none",
                lifespan="off",
                interface="asgi3",
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers=False,
                backlog=4096,
                timeout_keep_alive=75,
                timeout_graceful_shutdown=_CLOSING_PATIENCE_S,
            )
        )

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The daemon's own thread takes the signals."""
        yield
