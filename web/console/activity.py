"""A flow's runs in figures, each of which is the length of a list of runs."""

import time
from typing import NamedTuple

from ...actors.host import Host
from ...actors.state.finding import is_true_copy
from ...storage.store import Tx
from ...storage.tables import counts, period_counts
from ..base.every_host import EveryHost, question
from ..base.merging import Row, added
from ..base.privacy import Sight


class Activity(NamedTuple):
    flow: str
    kept: dict[str, int]
    """The runs in the store, by status."""
    hours: list[tuple[int, int]]
    """For each of the last 24, the runs that completed and that failed in it, less those retried since."""


@question
def activity_of(host: Host, _sight: Sight, flows: list[str]) -> dict[str, Row]:
    stale = host.cluster.stale_flows()
    with host.store.reading() as tx:
        return {flow: _activity(tx, flow, stale) for flow in flows}


def _activity(tx: Tx, flow: str, stale: frozenset[str]) -> Row:
    now, kept = time.time(), counts.under(tx, "runs", flow)
    hours = {str(ago): counts.under(tx, *period_counts.hour(now - ago * 3600), flow) for ago in range(24)}
    return {
        "kept": {status: number for (status,), number in kept.items() if is_true_copy(flow, status, stale)},
        "hours": {ago: {status: number for (status,), number in hour.items()} for ago, hour in hours.items() if hour},
    }


def activities(hosts: EveryHost, flows: list[str]) -> list[Activity]:
    found = added(hosts.ask(activity_of, flows).values())
    return [Activity(flow, found[flow]["kept"], _bars(found[flow]["hours"])) for flow in flows]


def _bars(by_age: dict[str, dict[str, int]]) -> list[tuple[int, int]]:
    hours = (by_age.get(str(ago), {}) for ago in range(23, -1, -1))
    return [
        (hour.get("completed", 0), max(0, hour.get("failed", 0) - hour.get(period_counts.RETRIED, 0))) for hour in hours
    ]
