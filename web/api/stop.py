"""The emergency stop."""

import asyncio
import time

from fastapi import APIRouter, Request

from ...actors.host import Host
from ...actors.state import tags
from ...engine.data.errors import Refusal
from ...engine.data.values import Json
from ...engine.reading.model import Model
from ...storage.tables import guards
from ..auth.callers import Caller, Who
from ..base.preconditions import Saw, tagged
from ..base.replies import Reply
from ..base.views import when
from .common import TheHost, options, takes

router = APIRouter(prefix="/api/stop", tags=["emergency stop"])
_RECORDING_TIMEOUT_S = 3  # the stop holds even if a full disk keeps it out of the store
_CONFIRMING_TIMEOUT_S = 2


class Confirmation(Model):
    confirm: str = ""


def stop_view(host: Host) -> dict[str, Json]:
    """`flows` are those that the stop has paused, and that lifting it resumes.

    In a cluster, `confirmed` are the hosts that are known to have stopped, and `unconfirmed` the rest.
    """
    hosts = host.cluster.hosts() if host.flags.stop else []
    confirmations = {
        "confirmed": [one["name"] for one in hosts if one["stopped"]],
        "unconfirmed": [one["name"] for one in hosts if not one["stopped"]],
    }
    if (stop := host.flags.stop) is None:
        return {"active": False, "since": None, "by": None, "how": None, "flows": []} | confirmations
    with host.store.reading() as tx:
        flows = sorted(host.catalog.flows.keys() - guards.paused_flows(tx))
    return {"active": True, "since": when(stop.since), "by": stop.by, "how": stop.how, "flows": flows} | confirmations


async def _others_follow(host: Host, *, stopped: bool) -> None:
    until = time.monotonic() + _CONFIRMING_TIMEOUT_S
    while time.monotonic() < until and any(
        h["state"] == "up" and h["stopped"] != stopped for h in host.cluster.hosts()
    ):
        await asyncio.sleep(0.01)


@router.get("")
async def get_stop(host: TheHost) -> Reply:
    return Reply(headers=tagged(tags.stop(host.flags.stop).etag), content=stop_view(host))


@router.post("", openapi_extra=takes(Confirmation))
async def stop(host: TheHost, caller: Caller, request: Request) -> Reply:
    if (await options(request, Confirmation)).confirm != "STOP":
        raise Refusal(400, "confirmation_needed", 'to stop every flow, send {"confirm": "STOP"}')
    await asyncio.wait([asyncio.wrap_future(host.emergency.stop(*caller.signature))], timeout=_RECORDING_TIMEOUT_S)
    await _others_follow(host, stopped=True)
    return Reply(stop_view(host))


@router.delete("")
async def lift(host: TheHost, caller: Caller, saw: Saw, retry: bool = False) -> Reply:
    """`runs` are those that the stop ended, on every host in reach; `retry` continues them."""
    saw.check(*tags.stop(host.flags.stop))
    resumed = stop_view(host)["flows"]
    # Queued before the lift, or a later run with the same key would start first.
    parts = await _of_every_host(host, caller, retry=True) if retry else []
    await asyncio.wrap_future(host.emergency.lift_if(saw, *caller.signature))
    await _others_follow(host, stopped=False)
    parts += await _of_every_host(host, caller, retry=retry)
    ended, retried = dict.fromkeys(run for runs, _ in parts for run in runs), sum(retried for _, retried in parts)
    return Reply(stop_view(host) | {"resumed": resumed, "runs": list(ended), "retried": retried})


async def _of_every_host(host: Host, caller: Who, *, retry: bool) -> list[tuple[list[str], int]]:
    asked = (dict(caller.member), caller.how, retry)
    ours = await ended_by_stop(host, *asked)
    return [ours, *(await host.cluster.ask_all("ended_by_stop", *asked, timeout_s=30)).values()]


async def ended_by_stop(host: Host, member: dict[str, Json], how: str, retry: bool) -> tuple[list[str], int]:
    return await host.commands.ended_by_stop((member["id"], how), retry)
