"""Puts the routes for input and the API together as one ASGI application."""

from functools import partial

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp

from .. import __version__
from ..actors.host import Host
from ..engine.data.errors import Refusal
from .api import (
    approvals,
    connections,
    cursors,
    dead_letters,
    devices,
    flows,
    health,
    history,
    hosts,
    maps,
    members,
    memory,
    outcomes,
    rehearsals,
    runs,
    scrape,
    stop,
    usage,
    versions,
    why,
)
from .auth.callers import Tokens, authorize
from .auth.sessions import Sessions
from .base import every_host
from .base.replies import Reply, internal_error, refused
from .console import (
    approval_pages,
    builder_pages,
    connection_pages,
    device_pages,
    draft_pages,
    first_page,
    flow_pages,
    incident_pages,
    map_pages,
    record_pages,
    run_pages,
    signing_in,
)
from .console.rendering import count_unread, is_page, refusal_page
from .forwarding import Elsewhere, check_has_left, check_is_here, forward, serve_forwarded
from .ingress import device_routes, waiting
from .ingress.routes import IngressRoutes

_API = (
    health,
    scrape,
    members,
    flows,
    versions,
    memory,
    runs,
    dead_letters,
    outcomes,
    approvals,
    why,
    stop,
    history,
    usage,
    maps,
    devices,
    hosts,
    connections,
    cursors,
    rehearsals,
)
_CODES_BY_STATUS = {404: "not_found", 405: "method_not_allowed"}


def build_app(host: Host, tokens: Tokens, sessions: Sessions) -> ASGIApp:
    api = FastAPI(
        title="Fuseway",
        version=__version__,
        dependencies=[Depends(authorize), Depends(check_is_here)],
        openapi_url=None,  # served by a route of ours, which the table of permissions covers
        docs_url=None,  # those pages load scripts from elsewhere
        redoc_url=None,
        default_response_class=Reply,
        exception_handlers={
            Refusal: _refused_by_route,
            Elsewhere: _elsewhere,
            HTTPException: _no_route,
            RequestValidationError: _bad_request,
            Exception: _crash,
        },
    )
    api.state.host, api.state.tokens, api.state.sessions = host, tokens, sessions
    for module in _API:
        api.include_router(module.router)
    for module in (
        signing_in,
        first_page,
        flow_pages,
        builder_pages,
        draft_pages,
        run_pages,
        approval_pages,
        incident_pages,
        record_pages,
        device_pages,
        map_pages,
        connection_pages,
    ):
        api.include_router(module.router, include_in_schema=False, dependencies=[Depends(count_unread)])
    host.cluster.answers.update(
        part=partial(every_host.answer, host),
        http=partial(serve_forwarded, api),
        approvals=partial(approvals.waiting_here, host),
        ended_by_stop=partial(stop.ended_by_stop, host),
        commands=partial(device_routes.due_commands, host),
        answer=partial(waiting.progress_here, host),
        confirm=partial(device_routes.close_command, host),
    )
    return IngressRoutes(host, api)


async def _refused_by_route(request: Request, refusal: Refusal) -> Response:
    try:
        await check_has_left(request, refusal)
    except Elsewhere as elsewhere:
        return await _elsewhere(request, elsewhere)
    except Refusal as truer:
        return await _refusal(request, truer)
    return await _refusal(request, refusal)


async def _refusal(request: Request, refusal: Refusal) -> Response:
    if approval_pages.is_link(request):
        return approval_pages.link_refused(request, refusal)
    return refusal_page(request, refusal) if is_page(request) else refused(refusal)


async def _elsewhere(request: Request, elsewhere: Elsewhere) -> Response:
    try:
        return await forward(request, elsewhere)
    except Refusal as refusal:
        return await _refusal(request, refusal)


async def _no_route(request: Request, error: HTTPException) -> Response:
    message = f"{request.method} {request.scope['path'][:200]}: {error.detail}"
    refusal = Refusal(error.status_code, _CODES_BY_STATUS.get(error.status_code, "bad_request"), message)
    return await _refusal(request, refusal) if is_page(request) else refused(refusal, dict(error.headers or {}))


async def _bad_request(_request: Request, error: RequestValidationError) -> Reply:
    causes = (f"{problem['loc'][-1]}: {problem['msg']}" for problem in error.errors())
    return refused(Refusal(400, "bad_request", "; ".join(causes)))


async def _crash(_request: Request, _error: Exception) -> Reply:
    return internal_error()
