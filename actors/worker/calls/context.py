"""The `CallContext` of one attempt, and what turns a plugin's result or exception into a step's."""

import asyncio
import base64
import io
import socket
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, Protocol, TypeVar

from .... import step
from ....engine.data.errors import Halted, RunError, StepError, TransientError
from ....engine.data.values import Json
from ....engine.expressions import Template
from ....engine.expressions.plain_scope import PlainScope
from ....engine.records.calls import HttpCall
from ....engine.runtime.calls import Request
from ....engine.settings.connections import Connection
from ....engine.settings.egress import Denied
from ....engine.settings.workspace import Settings
from ....engine.steps.python import overran
from ...base import clock
from .connections import bind
from .folders import Folder
from .functions import describe, kept, own_failure
from .http_transport import resolve

T = TypeVar("T")
_LOOK_S = 0.25


class Caller(Protocol):
    resources: dict[Hashable, Any]
    settings: Settings
    workspace: Path

    async def http(self, call: HttpCall) -> Json: ...
    async def function(self, name: str, args: dict[str, Json], request: Request) -> Json: ...
    async def ask_connection(self, name: str, question: str, *arguments: Json) -> Json: ...
    def own_file(self, folder: str) -> dict[str, Json] | None: ...
    def secret(self, name: str) -> str | None: ...
    def conceal(self, text: str) -> None: ...
    def checkpoint(self) -> None: ...
    def stopped(self) -> bool: ...


class WorkerCall:
    def __init__(self, world: Caller, request: Request, traceparent: str = "") -> None:
        self._world, self._request, self._traceparent = world, request, traceparent
        self.idempotency_key, self.timeout_s = request.idempotency_key, request.timeout_s
        self.settings, self.workspace = world.settings, world.workspace
        self._timeout: asyncio.Timeout | None = None
        self.conceal, self.checkpoint, self.stopped = world.conceal, world.checkpoint, world.stopped

    async def http(self, url: str, **parts: Any) -> Json:
        name = parts.pop("connection", None)
        call = HttpCall.of(url, self.idempotency_key, self.timeout_s, parts)
        if name:
            bind(call, name, await self.connection(name), self, self._world.ask_connection)
        call.open, call.folder = self.open, self.folder
        call.step, call.conceal, call.traceparent = self._request.step, self.conceal, self._traceparent
        return await self._world.http(call)

    async def function(self, call: str, args: dict[str, Json]) -> Json:
        return await self._world.function(call, args, self._request)

    async def resolve(self, host: str, port: int) -> list[str]:
        self.settings.egress.check_name(host, port)
        return list(map(str, self.settings.egress.permitted(host, port, await resolve(host, port))))

    async def connect(self, host: str, port: int, **options: Any) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        *others, last = await self.resolve(host, port)
        options |= {"server_hostname": host} if options.get("ssl") else {}
        for address in others:
            with suppress(OSError):
                return await asyncio.open_connection(address, port, **options)
        return await asyncio.open_connection(last, port, **options)

    async def connection(self, name: str) -> Connection:
        for why in self.settings.lacks("connections", name):
            raise StepError("invalid_value", why)
        if (connection := self.settings.connections[name]).rate:
            now = asyncio.get_running_loop().time
            turn_at = await self._world.ask_connection(name, "turn") + now()
            if self._timeout and (due := self._timeout.when()):
                self._timeout.reschedule(max(due, turn_at + self.timeout_s))
            while now() < turn_at:
                await asyncio.sleep(min(turn_at - now(), _LOOK_S) + 1e-6)
                self.checkpoint()
        return connection

    def render(self, template: Template) -> Json:
        return template.render(self.scope)

    @property
    def scope(self) -> PlainScope:
        return PlainScope({"config": self.settings.config}, clock.now(), self._world.secret, conceal=self.conceal)

    def folder(self, name: str) -> Folder:
        for why in self.settings.lacks("folders", name):
            raise StepError("invalid_value", why)
        return Folder(name, self.workspace / self.settings.folders[name], self._world.own_file(name))

    def open(self, data: Json) -> BinaryIO:
        match data:
            case {"folder": str(folder), "path": str(path)}:
                return self.folder(folder).open(path)
            case {"base64": str(encoded)}:
                with suppress(ValueError):
                    return io.BytesIO(base64.b64decode("".join(encoded.split()), validate=True))
            case str():
                return io.BytesIO(data.encode())
        raise StepError("invalid_value", "bytes are given as {base64} with valid base64, as {folder, path}, or as text")

    def resource(self, key: Hashable, make: Callable[[], T]) -> T:
        shared, key = self._world.resources, (self._request.kind, key)
        return shared[key] if key in shared else shared.setdefault(key, make())  # type: ignore[no-any-return]

    async def guarded(self) -> Json:
        request = self._request
        try:
            async with asyncio.timeout(request.timeout_s) as self._timeout:
                return kept(await request.execute(request.value, self), f"the result of {request.kind}")
        except (RunError, Halted):
            raise
        except step.Error as error:
            raise own_failure(error) from None
        except TimeoutError:
            raise overran(request.kind, request.timeout_s) from None
        except Denied as cause:
            raise StepError("egress_denied", f"{request.kind} was not sent: {cause}") from None
        except (ConnectionError, socket.gaierror) as error:
            raise TransientError("connection_failed", f"{request.kind} failed: {describe(error)}") from None
        except (Exception, SystemExit) as error:
            raise TransientError("action_failed", f"{request.kind} failed: {describe(error)}") from None
