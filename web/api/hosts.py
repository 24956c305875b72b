"""A cluster's hosts, and moving a flow between them."""

from fastapi import APIRouter, Request

from ...engine.reading.model import Model
from ...engine.settings.cluster import HostName
from ..auth.callers import Caller
from ..base.replies import Reply
from .common import FlowName, TheHost, options, takes

router = APIRouter(prefix="/api", tags=["cluster"])


class Move(Model):
    to: HostName


@router.get("/hosts")
async def list_hosts(host: TheHost) -> Reply:
    return Reply({"items": host.cluster.hosts(), "next": None, "cluster": host.cluster.view()})


@router.delete("/hosts/{name}")
async def forget_host(host: TheHost, name: str, caller: Caller) -> Reply:
    """Takes a host that will not return off the list."""
    await host.commands.forget_host(caller.signature, name.lower())
    return Reply({"forgotten": name.lower()})


@router.post("/hosts/{name}/drain")
async def drain_host(host: TheHost, name: str, caller: Caller) -> Reply:
    """Begins to empty a host for an upgrade."""
    return Reply(await host.commands.drain_host(caller.signature, name.lower(), on=True))


@router.get("/hosts/{name}/drain")
async def show_drain(host: TheHost, name: str) -> Reply:
    """What has still to leave the host, and what cannot."""
    return Reply(await host.cluster.drain(name.lower(), None))


@router.delete("/hosts/{name}/drain")
async def end_drain(host: TheHost, name: str, caller: Caller) -> Reply:
    """The host takes work again."""
    return Reply(await host.commands.drain_host(caller.signature, name.lower(), on=False))


@router.post("/flows/{name}/move", openapi_extra=takes(Move))
async def move_flow(host: TheHost, name: FlowName, caller: Caller, request: Request) -> Reply:
    """Hands a flow over, with its memory, timers and unfinished runs. `arrived` is false while they are on the way."""
    host.catalog.get(name)
    return Reply(await host.cluster.move(name, (await options(request, Move)).to, *caller.signature))
