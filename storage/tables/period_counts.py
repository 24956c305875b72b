"""The names of the counters by hour and day, from which reports and charts are drawn."""

import time
from functools import lru_cache
from itertools import islice, takewhile

from ..layout import Table, prefix
from ..store import Tx

KEPT_DAYS = 8
RETRIED = "retried"
"""Stands for a status, in the hour in which a run failed that has been retried since."""


def hour(at: float) -> tuple[str, str]:
    """Followed by flow and status."""
    return "hourly", f"{int(at // 3600):08}"


def day(at: float) -> tuple[str, str]:
    """Followed by `errors`, flow, code and step; by `dead_letters` and flow; or by `alerts` and kind."""
    return "daily", f"{int(at // 86400):08}"


def prune(tx: Tx, now: float, most: int) -> None:
    for name in (hour(now - KEPT_DAYS * 86400), day(now - KEPT_DAYS * 86400)):
        old = takewhile(prefix(*name).__gt__, tx.keys(Table.COUNTS, prefix(name[0])))
        for stored in list(islice(old, most)):
            tx.delete(Table.COUNTS, stored)


@lru_cache(maxsize=4)
def _month(day: int) -> str:
    return time.strftime("%Y-%m", time.gmtime(day * 86400))


def month_of(now: float) -> str:
    return _month(int(now // 86400))
