"""The errors and alerts report, from counters that were kept as runs ended."""

from collections import Counter
from itertools import islice, takewhile

from ...actors.host import Host
from ...engine.data.units import format_time
from ...engine.data.values import Json
from ...engine.records.alerts import QUIET_S
from ...storage.layout import Table, key
from ...storage.store import Tx
from ...storage.tables import counts, logs, period_counts, runs
from .every_host import EveryHost, question
from .merging import Row, added, added_rows
from .privacy import Sight
from .views import entry_view, run_view

_DAYS = 7
_MOST_ERRORS = 20
_MOST_ALERTS = 200
_TOTALS = ("errors", "dead_letters", "alerts")


def last_hours(tx: Tx, now: float) -> list[dict[tuple[str, ...], int]]:
    """For each of the last 24 hours, oldest first: the runs that ended, by flow and status."""
    return [counts.under(tx, *period_counts.hour(now - ago * 3600)) for ago in range(23, -1, -1)]


def whole_report(hosts: EveryHost, now: float, *, with_kept: bool = False) -> Row:
    parts = hosts.ask(report_part, now, with_kept)
    alerts = (one | {"host": name} if name else one for name, part in parts.items() for one in part["alerts"])
    whole = added(parts.values()) or dict.fromkeys(("flows", "errors", "days"), ())
    errors = added_rows(whole["errors"], ["flow", "code", "step"], ["count"])
    return {
        "alerts": sorted(alerts, key=lambda alert: alert["at"], reverse=True)[:_MOST_ALERTS],
        "flows": added_rows(whole["flows"], ["flow"], ["errors", "dead_letters", "failed", "kept_letters"]),
        "errors": sorted(errors, key=lambda row: -row["count"])[:_MOST_ERRORS],
        "days": added_rows(whole["days"], ["day"], _TOTALS),
    }


@question
def report_part(host: Host, sight: Sight, now: float, with_kept: bool) -> Row:
    stale = host.cluster.stale_flows()
    with host.store.reading() as tx:
        view = report(host, tx, sight, now)
        for row in view["flows"] if with_kept else ():  # the report counts events, and these are the lists' lengths
            counts_here = row["flow"] not in stale
            row["failed"] = counts.get(tx, "runs", row["flow"], "failed") * counts_here
            row["kept_letters"] = sum(counts.under(tx, "letters", row["flow"]).values()) * counts_here
    return view


def report(host: Host, tx: Tx, sight: Sight, now: float) -> dict[str, Json]:
    hours = last_hours(tx, now)
    days = {
        format_time(at)[:10]: counts.under(tx, *period_counts.day(at)) for at in (now - n * 86400 for n in range(_DAYS))
    }
    today = next(iter(days.values()))
    errors: Counter[tuple[str, ...]] = Counter()
    for tally in days.values():
        errors.update({name[1:]: number for name, number in tally.items() if name[0] == "errors"})
    # An alert adds to its count for QUIET_S, so one that is twice as old can still be recent.
    young = takewhile(lambda alert: alert["at"] > now - 2 * QUIET_S, logs.ALERTS.newest(tx))
    recent = (entry_view(alert) for alert in young if alert["last_at"] > now - QUIET_S)
    return {
        "alerts": list(islice(recent, _MOST_ALERTS)),
        "flows": [
            {
                "flow": flow,
                "errors": sum(hour.get((flow, "failed"), 0) for hour in hours),
                "dead_letters": today.get(("dead_letters", flow), 0),
                "record": deployed.flow.record,
            }
            for flow, deployed in host.catalog.flows.items()
        ],
        "errors": [_error_row(tx, sight, *name, number=number) for name, number in errors.most_common(_MOST_ERRORS)],
        "days": [
            {"day": day} | {what: sum(n for name, n in tally.items() if name[0] == what) for what in _TOTALS}
            for day, tally in days.items()
        ],
    }


def _error_row(tx: Tx, sight: Sight, *name: str, number: int) -> dict[str, Json]:
    flow, code, step = name
    latest = runs.get(tx, (tx.get(Table.MARKS, key("example", *name)) or b"").decode())
    error = sight.run(run_view(latest))["error"] if latest else None
    message = error["message"] if error and error["code"] == code else None
    return {
        "flow": flow,
        "code": code,
        "step": step or None,
        "count": number,
        "message": message,
        "run": latest and latest.id,
    }
