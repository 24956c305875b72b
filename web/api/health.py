"""How the host is doing."""

from collections import Counter
from dataclasses import asdict

from fastapi import APIRouter

from ... import __version__
from ...actors.admission import check_open
from ...engine.errors import Refusal
from ...engine.runs import STATUSES
from ...engine.units import format_time
from ...storage import counts, guards
from ..access import open_on_loopback, signed_in
from ..replies import Reply
from .common import TheHost
from .stop import stop_view

router = APIRouter(tags=["host"])


@router.get("/healthz", dependencies=[open_on_loopback])
async def alive() -> Reply:
    return Reply({"status": "ok"})


@router.get("/readyz", dependencies=[open_on_loopback])
async def ready(host: TheHost) -> Reply:
    """200 while the host takes input."""
    check_open(host.hub)
    if host.hub.store_fault:
        raise Refusal(503, "store_unavailable", "the store cannot be written")
    return Reply({"status": "ready"})


@router.get("/api/status", dependencies=[signed_in])
async def status(host: TheHost) -> Reply:
    hub = host.hub
    runs = Counter(dict.fromkeys(STATUSES, 0))
    with hub.store.reading() as tx:
        for (_flow, run_status), number in counts.under(tx, "runs").items():
            runs[run_status] += number
        store_bytes = tx.used_bytes()
        paused = [flow for flow in hub.catalog.flows if guards.get_pause(tx, flow)]
        dead_letters = sum(counts.under(tx, "letters").values())
    workers = [
        {"pid": worker.pid, "kind": "solo" if worker.solo else "shared", "runs": len(worker.leases)}
        for worker in list(hub.workers)
        if worker.ready
    ]
    return Reply(
        {
            "version": __version__,
            "started_at": format_time(host.started_at),
            "folder": str(hub.workspace),
            "flows": len(hub.catalog.flows),
            "paused": paused,
            "stop": stop_view(hub),
            "mqtt": hub.mqtt_status,
            "runs": runs,
            "dead_letters": dead_letters,
            "workers": workers,
            "store_bytes": store_bytes,
            "problems": [asdict(problem) for problem in host.deployer.problems],
        }
    )
