"""In a cluster, a request about a run, a dead letter or a flow's memory is answered by the host that has it."""

import asyncio
from typing import Any

from fastapi import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message

from ..actors.host import Host
from ..engine.data.errors import Refusal
from ..engine.settings.limits import MAX_MESSAGE_BYTES
from .base.incoming import Incoming

_AT_HOME = (
    "/api/flows/{name}/memory",
    "/api/flows/{name}/cursor",
    "/api/flows/{name}/move",
    "/api/flows/{name}/rehearse",
)
_PASSED_ON = (b"accept", b"content-type", b"content-encoding", b"idempotency-key", b"if-match", b"if-none-match")
_TIMEOUT_S = 45


class Elsewhere(Exception):
    def __init__(self, host: str) -> None:
        self.host = host


async def check_is_here(request: Request) -> None:
    """Stands before every route, after the check of the caller."""
    host: Host = request.app.state.host
    if "forwarded" in request.scope:
        return
    if request.scope["route"].path in _AT_HOME and (home := host.cluster.home_elsewhere(request.path_params["name"])):
        raise Elsewhere(home)
    for kind, wanted in request.path_params.items():
        if holder := await host.cluster.holder(kind, wanted):
            raise Elsewhere(holder)


async def forward(request: Request, elsewhere: Elsewhere) -> Response:
    host: Host = request.app.state.host
    scope, sessions, caller = request.scope, request.app.state.sessions, {}
    if who := getattr(request.state, "who", None):  # an approval's link needs no member
        csrf = sessions.csrf_token(request.cookies.get(sessions.cookie_name, ""))
        caller = {"member": dict(who.member), "how": who.how, "csrf": csrf}
    headers = [header for header in scope["headers"] if header[0] in _PASSED_ON]
    asked = {name: scope[name] for name in ("method", "path", "query_string")} | {"headers": headers}
    body = await Incoming(scope, request.receive).raw(MAX_MESSAGE_BYTES)
    try:
        status, headers, content = await host.cluster.ask(
            elsewhere.host, "http", asked | {"forwarded": caller}, body, timeout_s=_TIMEOUT_S
        )
    except Refusal as refusal:
        refusal.message = f"this is kept by the host {elsewhere.host}, and {refusal.message}; see 'fuseway hosts'"
        raise
    return Response(content, status, {name.decode(): value.decode() for name, value in headers})


async def serve_forwarded(app: ASGIApp, asked: dict[str, Any], body: bytes) -> tuple[int, Any, bytes]:
    incoming: asyncio.Queue[Message] = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": body})
    sent: list[Message] = []

    async def send(message: Message) -> None:
        sent.append(message)

    await app({"type": "http", **asked, "headers": list(map(tuple, asked["headers"]))}, incoming.get, send)
    return sent[0]["status"], sent[0]["headers"], b"".join(message.get("body", b"") for message in sent[1:])
