"""What has become of the runs that a bulk change took."""

from collections import Counter
from typing import NamedTuple

from ...engine.data.values import Json
from ...storage.store import Store
from ...storage.tables import guards, runs
from .finding import BUDGET

MOST_KEPT = 20


class Followed(NamedTuple):
    began: float
    runs: list[str]


def outcome(store: Store, change: Followed) -> dict[str, Json]:
    statuses, flows = Counter[str](), set[str]()
    for start in range(0, len(change.runs), BUDGET):
        with store.reading() as tx:
            for run_id in change.runs[start : start + BUDGET]:
                if (run := runs.get(tx, run_id)) and run.changed_at >= change.began:  # else it was skipped
                    statuses[run.status] += 1
                    flows.add(run.flow)
    with store.reading() as tx:
        return {"statuses": dict(statuses), "paused": sorted(flows.intersection(guards.paused_flows(tx)))}
