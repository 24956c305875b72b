"""How the host is doing."""

import time
from collections import Counter
from itertools import islice

from fastapi import APIRouter, Request

from ... import __version__
from ...actors.host import Host
from ...actors.ingress.offer import check_open
from ...actors.state import finding
from ...actors.state.flow_evidence import UNDELIVERED
from ...engine.data.errors import Refusal
from ...engine.data.units import format_time
from ...engine.records.runs import STATUSES
from ...storage.layout import Table
from ...storage.tables import batches, counts, guards, logs
from ..auth.callers import Caller
from ..base.every_host import EveryHost, question
from ..base.merging import Row, added, added_rows
from ..base.privacy import Sight
from ..base.problems import problems_view
from ..base.replies import Reply
from ..base.views import explanation_view
from .common import Hosts, TheHost
from .stop import stop_view
from .why import about_silent_home, evidence_of, explainer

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


@question
def status_figures(host: Host, _sight: Sight) -> Row:
    runs, stale = Counter(dict.fromkeys(STATUSES, 0)), host.cluster.stale_flows()
    with host.store.reading() as tx:
        troubled: Counter[str] = Counter({flow: number for (flow,), number in counts.under(tx, "in_outage").items()})
        for (flow, run_status), number in finding.held(tx, stale).items():
            runs[run_status] += number
            troubled[flow] += number * (run_status in ("dropped", "failed", "cancelled"))
        batched = (name for name, one in host.catalog.flows.items() if one.flow.batch and name not in stale)
        outcomes = {" ".join(name): number for name, number in counts.under(tx, "deliveries").items()}
        return {
            "runs": runs,
            "troubled": +troubled,
            "gathering": {name: held for name in batched if (held := batches.gathering(tx, name))["messages"]},
            "deliveries": outcomes | {"waiting": tx.size(Table.NOTIFICATION_OUTBOX)},
            "dead_letters": sum(finding.held(tx, stale, letters=True).values()),
            "bulk": list(host.flags.bulk.values()),
        }


async def _undelivered(hosts: EveryHost, troubled: dict[str, int]) -> list[Row]:
    flows = [flow for flow, _ in Counter(troubled).most_common() if flow in hosts.host.catalog.known]
    homeless = ((flow, about_silent_home(hosts.host, flow)) for flow in hosts.host.catalog.flows)
    explained: list[Row] = [{"flow": flow, **explanation_view(found)} for flow, found in homeless if found]
    explained.sort(key=lambda one: not one["remedies"])  # those that need a person come first
    while flows and len(explained) < _MOST_UNDELIVERED:
        some, flows = flows[:_MOST_UNDELIVERED], flows[_MOST_UNDELIVERED:]
        parts = await hosts.gather(evidence_of, some, UNDELIVERED) if hosts.clustered else {}
        with hosts.host.store.reading() as tx:
            explain = explainer(hosts, tx, added(parts.values()) or {}).undelivered
            explained += [
                {"flow": flow, **explanation_view(found._replace(summary=f"{flow} has {found.summary}"))}
                for flow in some
                if (found := explain(flow)).summary
            ]
    return explained[:_MOST_UNDELIVERED]


@router.get("/api/status")
async def status(host: TheHost, hosts: Hosts, caller: Caller) -> Reply:
    """The counts are the whole cluster's. The workers, the store and the faults are this host's."""
    if not (figures := added((await hosts.gather(status_figures)).values())):
        raise Refusal(503, "host_unreachable", "that host did not answer; see 'fuseway hosts'", **hosts.missing())
    undelivered = await _undelivered(hosts, figures.pop("troubled"))
    if hosts.clustered:
        figures["bulk"] = added_rows(figures["bulk"], ["action", "by"], ["done", "total"])
    with host.store.reading() as tx:
        newest = islice(logs.ALERTS.newest(tx), _ALERTS_LOOKED_AT)
        about_store = [one for one in newest if one["kind"] in _OF_STORE and one["severity"] == "critical"]
        store_bytes = tx.used_bytes()
        paused = sorted(host.catalog.flows.keys() & guards.paused_flows(tx))
    workers = [
        {"pid": worker.pid, "kind": "solo" if worker.solo else "shared", "runs": len(worker.leases)}
        for worker in list(host.flags.workers)
        if worker.ready
    ]
    return hosts.reply(
        {
            "version": __version__,
            "started_at": format_time(host.started_at),
            "folder": str(host.workspace),
            "folder_as_given": str(host.deployer.folder),
            "flows": len(host.catalog.flows),
            "faults": host.faults.view(),
            "undelivered": undelivered,
            "store_alerts": [alert["message"] for alert in about_store if not alert.get("resolved_at")][:2],
            "paused": paused,
            "stop": stop_view(host),
            "cluster": host.cluster.view(),
            "mqtt": host.flags.mqtt_status,
            "tracing": host.spans.view() if host.catalog.settings.tracing else None,
            **figures,
            "workers": workers,
            "now": format_time(time.time()),
            "store_bytes": store_bytes,
            "problems": await problems_view(host, caller.member),
        }
    )
