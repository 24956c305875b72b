"""The list of connections and polls, and the page that a provider sends a person back to after consent."""

import asyncio

from fastapi import APIRouter, Request
from starlette.responses import Response

from ...engine.data.errors import Refusal, StepError
from ..api.common import Sees, TheHost
from .polls import polls
from .rendering import render

router = APIRouter()


@router.get("/connections")
def connections_page(request: Request, host: TheHost, sight: Sees) -> Response:
    views = list(map(host.connections.view, host.catalog.settings.connections))
    with host.store.reading() as tx:
        fetching = sorted(polls(host, tx, sight), key=lambda poll: not poll["failing"])
    return render(request, "connections.html", connections=views, polls=fetching)


@router.get("/oauth/callback")
async def consented(request: Request, host: TheHost, state: str = "", code: str = "", error: str = "") -> Response:
    """Open to all, since whoever consents need be no member. The sealed `state` is the proof."""
    if not code:
        raise Refusal(400, "no_consent", f"the provider gave no consent ({error[:100] or 'no reason given'})")
    try:
        name, by = await asyncio.wrap_future(host.connections.finish_consent(state, code))
    except StepError as failure:
        raise Refusal(502, failure.code, failure.error["message"]) from None
    host.commands.audit(by, "connect", name)
    return render(request, "connected.html", name=name)
