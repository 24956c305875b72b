"""The emergency stop."""

import asyncio

from fastapi import APIRouter, Request

from ...actors.hub import Hub
from ...actors.transitions import mending
from ...engine.errors import Refusal
from ...engine.model import Model
from ...engine.values import Json
from ...storage import guards
from ..access import Caller
from ..replies import Reply
from ..views import when
from .bulk import change_all
from .common import TheHost, options, takes

router = APIRouter(prefix="/api/stop", tags=["emergency stop"])
_RECORDING_PATIENCE_S = 3  # the stop holds even if a full disk keeps it out of the store


class Confirmation(Model):
    confirm: str = ""


def stop_view(hub: Hub) -> dict[str, Json]:
    """`flows` are those that the stop has paused, and that lifting it resumes."""
    if (stop := hub.stop) is None:
        return {"active": False, "since": None, "by": None, "how": None, "flows": []}
    with hub.store.reading() as tx:
        flows = sorted(hub.catalog.flows.keys() - guards.paused_flows(tx))
    return {"active": True, "since": when(stop.since), "by": stop.by, "how": stop.how, "flows": flows}


@router.get("")
async def get_stop(host: TheHost) -> Reply:
    return Reply(stop_view(host.hub))


@router.post("", openapi_extra=takes(Confirmation))
async def stop(host: TheHost, caller: Caller, request: Request) -> Reply:
    if (await options(request, Confirmation)).confirm != "STOP":
        raise Refusal(400, "confirmation_needed", 'to stop every flow, send {"confirm": "STOP"}')
    await asyncio.wait([asyncio.wrap_future(host.emergency.stop(*caller.signature))], timeout=_RECORDING_PATIENCE_S)
    return Reply(stop_view(host.hub))


@router.delete("")
async def lift(host: TheHost, caller: Caller, retry: bool = False) -> Reply:
    """`runs` are those that the stop ended; `retry` continues them."""
    resumed = stop_view(host.hub)["flows"]
    ended = await asyncio.wrap_future(host.emergency.lift(*caller.signature))
    retried = 0
    if retry:
        retried, _ = await change_all(
            host.hub,
            caller,
            "retry",
            "stopped",
            lambda _tx, after: (run for run in ended if run > (after or "")),
            mending.retry,
        )
    return Reply(stop_view(host.hub) | {"resumed": resumed, "runs": ended, "retried": retried})
