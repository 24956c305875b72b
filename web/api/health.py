"""How the host is doing."""

import time
from collections import Counter
from itertools import islice

from fastapi import APIRouter, Request

from ... import __version__
from ...actors.ingress.offer import check_open
from ...actors.state.explain import Explainer
from ...engine.data.errors import Refusal
from ...engine.data.units import format_time
from ...engine.records.runs import STATUSES
from ...storage.layout import Table
from ...storage.tables import batches, counts, guards, logs
from ..auth.callers import Caller
from ..base.problems import problems_view
from ..base.replies import Reply
from ..base.views import explanation_view
from .common import Sees, TheHost
from .stop import stop_view

router = APIRouter(tags=["host"])
_MOST_UNDELIVERED, _ALERTS_LOOKED_AT = 10, 100
_OF_STORE = ("store_almost_full", "messages_dropped")


@router.get("/healthz")
async def alive() -> Reply:
    return Reply({"status": "ok"})


@router.get("/api/openapi.json", include_in_schema=False)
def describe(request: Request) -> Reply:
    return Reply(request.app.openapi())


@router.get("/readyz")
async def ready(host: TheHost) -> Reply:
    """200 while the host takes input, and is not draining."""
    check_open(host)
    if host.flags.store_fault:
        raise Refusal(503, "store_unavailable", "the store cannot be written")
    if host.cluster.draining:
        raise Refusal(503, "draining", "the host is draining; it still takes input, but send it to another")
    return Reply({"status": "ready"})


@router.get("/api/status")
async def status(host: TheHost, caller: Caller, sight: Sees) -> Reply:
    runs = Counter(dict.fromkeys(STATUSES, 0))
    with host.store.reading() as tx:
        troubled: Counter[str] = Counter({flow: number for (flow,), number in counts.under(tx, "in_outage").items()})
        for (flow, run_status), number in counts.under(tx, "runs").items():
            runs[run_status] += number
            troubled[flow] += number * (run_status in ("dropped", "failed", "cancelled"))
        gathering = {name: batches.gathering(tx, name) for name, one in host.catalog.flows.items() if one.flow.batch}
        explainer = Explainer(host, tx, sight.of_data)
        explained = ((flow, explainer.undelivered(flow)) for flow, _ in (+troubled).most_common())
        undelivered = [
            {"flow": flow, **explanation_view(found._replace(summary=f"{flow} has {found.summary}"))}
            for flow, found in islice((pair for pair in explained if pair[1].summary), _MOST_UNDELIVERED)
        ]
        newest = islice(logs.ALERTS.newest(tx), _ALERTS_LOOKED_AT)
        about_store = [one for one in newest if one["kind"] in _OF_STORE and one["severity"] == "critical"]
        outcomes = {" ".join(name): number for name, number in counts.under(tx, "deliveries").items()}
        outcomes["waiting"] = tx.size(Table.NOTIFICATION_OUTBOX)
        store_bytes = tx.used_bytes()
        paused = sorted(host.catalog.flows.keys() & guards.paused_flows(tx))
        dead_letters = sum(counts.under(tx, "letters").values())
    workers = [
        {"pid": worker.pid, "kind": "solo" if worker.solo else "shared", "runs": len(worker.leases)}
        for worker in list(host.flags.workers)
        if worker.ready
    ]
    return Reply(
        {
            "version": __version__,
            "started_at": format_time(host.started_at),
            "folder": str(host.workspace),
            "folder_as_given": str(host.deployer.folder),
            "flows": len(host.catalog.flows),
            "faults": host.faults.view(),
            "undelivered": undelivered,
            "gathering": {name: held for name, held in gathering.items() if held["messages"]},
            "store_alerts": [alert["message"] for alert in about_store if not alert.get("resolved_at")][:2],
            "paused": paused,
            "stop": stop_view(host),
            "cluster": host.cluster.view(),
            "mqtt": host.flags.mqtt_status,
            "tracing": host.spans.view() if host.catalog.settings.tracing else None,
            "deliveries": outcomes,
            "runs": runs,
            "dead_letters": dead_letters,
            "workers": workers,
            "now": format_time(time.time()),
            "bulk": list(host.flags.bulk.values()),
            "store_bytes": store_bytes,
            "problems": await problems_view(host, caller.member),
        }
    )
