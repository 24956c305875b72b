"""How each trigger that fetches is doing."""

from collections.abc import Iterator

from ...actors.host import Host
from ...engine.data.values import Json
from ...storage.store import Tx
from ...storage.tables import cursors, schedules
from ..base.privacy import Sight
from ..base.views import when


def polls(host: Host, tx: Tx, sight: Sight) -> Iterator[dict[str, Json]]:
    for flow, deployed in host.catalog.flows.items():
        if not deployed.flow.on.fetching:
            continue
        for name, schedule in schedules.by_id(deployed.flow.on.ticking).items():
            if kind := schedule.fetches:
                state, failure = schedules.get(tx, flow, name), cursors.failure(tx, flow, kind)
                yield {
                    "flow": flow,
                    "schedule": schedule.summary(),
                    "last": when(state.last) if state else None,
                    "next": when(state.next) if state else None,
                    "failing": bool(failure),
                    "failure": failure if sight.of_data(flow) else None,
                    "cursor": cursors.get(tx, flow, kind)["cursor"] if sight.of_data(flow) else None,
                }
