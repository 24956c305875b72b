"""`/metrics`"""

import time
from itertools import takewhile

from fastapi import APIRouter
from starlette.responses import Response

from ...actors.host import Host
from ...metrics.exposition import CONTENT_TYPE, Snapshot, exposition
from ...storage.tables import counts, deadlines, guards, runs
from .common import TheHost

router = APIRouter(tags=["host"])
_OVERDUE_S = 1


@router.get("/metrics", response_class=Response)
def scrape(host: TheHost) -> Response:
    return Response(exposition(_snapshot(host), host.timings), media_type=CONTENT_TYPE)


def _snapshot(host: Host) -> Snapshot:
    flows = host.catalog.flows
    with host.store.reading() as tx:
        snapshot = Snapshot(list(flows), bool(host.flags.stop), tx.used_bytes())
        for (flow, _month, guard, _step), number in counts.under(tx, "hits").items():
            snapshot.hits[flow, guard] += number
        for (_flow, reason), number in counts.under(tx, "letters").items():
            snapshot.letters[reason,] += number
        snapshot.alerts.update(counts.under(tx, "alerts"))
        snapshot.ended.update(counts.under(tx, "ended"))
        past = takewhile(lambda due: due.at < time.time() - _OVERDUE_S, deadlines.every(tx))
        late = (runs.get(tx, run) for run in {due.subject[0] for due in past if due.kind in ("wake", "timeout")})
        snapshot.overdue.update((run.flow,) for run in late if run and run.status in ("waiting", "paused"))
        for flow in flows:
            snapshot.queued[flow,] = counts.get(tx, "runs", flow, "queued")
            snapshot.parked[flow,] = sum(counts.get(tx, "runs", flow, status) for status in ("waiting", "paused"))
            if pause := guards.get_pause(tx, flow):
                snapshot.paused[flow, pause.reason] = 1
    snapshot.spans.update({("sent",): host.spans.sent, ("dropped",): host.spans.dropped})
    snapshot.broker.update((kind,) for kind in host.flags.broker_faults)
    for fault in host.faults.present:
        snapshot.faults[fault.key[0],] = 1
    for flow, deployed in flows.items():
        open_steps = {name.split()[0] for name, is_open in host.flags.breakers.get(flow, {}).items() if is_open}
        for step in deployed.flow.all_steps():
            if step.has_breaker:
                snapshot.circuits[flow, step.label] = int(step.label in open_steps)
    return snapshot
