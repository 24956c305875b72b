"""In a cluster, a request about a run, a dead letter or a flow's memory is answered by the host that has it."""

import asyncio
from typing import Any

from fastapi import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message

from ..actors.host import Host
from ..actors.state.whereabouts import OnItsWay, still_on_its_way
from ..engine.data.errors import Refusal
from ..engine.settings.limits import MAX_MESSAGE_BYTES
from ..storage.tables.runs import no_such_run
from .base.incoming import Incoming

_AT_HOME = (
    "/api/flows/{name}/memory",
    "/api/flows/{name}/cursor",
    "/api/flows/{name}/move",
    "/api/flows/{name}/rehearse",
)
_PASSED_ON = (b"accept", b"content-type", b"content-encoding", b"idempotency-key", b"if-match", b"if-none-match")
_OF_A_RUN_ON_ITS_WAY = (
    "/runs/{run}",
    "/api/runs/{run}",
    "/api/runs/{run}/why",
    "/api/runs/{run}/children",
    "/api/runs/{run}/cancel",
    "/api/runs/{run}/signals/{name:path}",
)
_TIMEOUT_S, _MOST_HOPS = 45, 3


class Elsewhere(Exception):
    def __init__(self, host: str) -> None:
        self.host = host


async def check_is_here(request: Request) -> None:
    """Stands before every route, after the check of the caller."""
    host: Host = request.app.state.host
    if not host.cluster.name:
        return
    route, hops = request.scope["route"].path, request.scope.get("hops", int("forwarded" in request.scope))
    if not hops and route in _AT_HOME and (home := host.cluster.home_elsewhere(request.path_params["name"])):
        raise Elsewhere(home)
    only_reads = request.method == "GET" and route in _OF_A_RUN_ON_ITS_WAY
    for kind, wanted in request.path_params.items():
        if not (where := await host.cluster.locate(kind, wanted, to_change=not only_reads)):
            continue
        if where.host and hops < _MOST_HOPS:  # it may have moved on since another host looked
            raise Elsewhere(where.host)
        if where.host or route not in _OF_A_RUN_ON_ITS_WAY:
            raise still_on_its_way(where.on_its_way)
        request.state.on_its_way = where.on_its_way


def way_of(request: Request) -> OnItsWay | None:
    return getattr(request.state, "on_its_way", None)


async def check_has_left(request: Request, refusal: Refusal) -> None:
    """A run may leave between the look and the answer. A request that only reads is then made again."""
    host: Host = request.app.state.host
    wanted = request.scope.get("path_params", {}).get("run")
    is_missed = wanted and refusal.message == no_such_run(wanted).message
    if is_missed and (where := await host.cluster.locate("run", wanted)):
        if request.method != "GET" or request.scope.get("hops", 0) >= _MOST_HOPS:
            raise still_on_its_way(where.on_its_way)
        raise Elsewhere(where.host or host.cluster.name)


async def forward(request: Request, elsewhere: Elsewhere) -> Response:
    host: Host = request.app.state.host
    scope, sessions, caller = request.scope, request.app.state.sessions, {}
    if who := getattr(request.state, "who", None):  # an approval's link needs no member
        csrf = scope.get("forwarded", {}).get("csrf") or sessions.csrf_token(
            request.cookies.get(sessions.cookie_name, "")
        )
        caller = {"member": dict(who.member), "how": who.how, "csrf": csrf}
    headers = [header for header in scope["headers"] if header[0] in _PASSED_ON]
    asked = {name: scope[name] for name in ("method", "path", "query_string")} | {"headers": headers}
    asked |= {"forwarded": caller, "hops": scope.get("hops", 0) + 1}
    body = await Incoming(scope, request.receive).raw(MAX_MESSAGE_BYTES)
    try:
        status, headers, content = await (
            serve_forwarded(request.app, asked, body)
            if elsewhere.host == host.cluster.name
            else host.cluster.ask(elsewhere.host, "http", asked, body, timeout_s=_TIMEOUT_S)
        )
    except Refusal as refusal:
        refusal.message = f"this is kept by the host {elsewhere.host}, and {refusal.message}; see 'fuseway hosts'"
        refusal.facts["hosts"] = [elsewhere.host]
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
