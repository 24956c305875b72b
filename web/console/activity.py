"""A flow's runs in figures, each of which is the length of a list of runs."""

import time
from typing import NamedTuple

from ...storage.store import Tx
from ...storage.tables import counts, period_counts


class Activity(NamedTuple):
    flow: str
    kept: dict[str, int]
    """The runs in the store, by status."""
    hours: list[tuple[int, int]]
    """For each of the last 24, the runs that completed and that failed in it, less those retried since."""


def activity(tx: Tx, flow: str) -> Activity:
    now = time.time()
    hours = (counts.under(tx, *period_counts.hour(now - ago * 3600), flow) for ago in range(23, -1, -1))
    return Activity(
        flow,
        {status: number for (status,), number in counts.under(tx, "runs", flow).items()},
        [
            (hour.get(("completed",), 0), max(0, hour.get(("failed",), 0) - hour.get((period_counts.RETRIED,), 0)))
            for hour in hours
        ],
    )
