"""Commands about what has happened: the inbox, the report and the audit log."""

from typing import Annotated, Any

import typer

from ..client.api import Api
from ..client.options import AsJson, connected
from ..terminal.output import Part, local_time, print_json, print_page, print_table, say, state

Limit = Annotated[int, typer.Option(metavar="N", min=1, help="The most entries to list.")]
Entry = dict[str, Any]


@connected
def inbox(api: Api, limit: Limit = 20, as_json: AsJson = False) -> None:
    """List your notices, newest first."""
    page = api.collect("/inbox", limit)
    print_page(page, ["AT", "KIND", "LINK", "TEXT"], _inbox_row, "Your inbox is empty.", as_json)


def _inbox_row(entry: Entry) -> list[Part]:
    return [local_time(entry["at"]), entry["kind"], entry["link"], entry["text"]]


@connected
def audit(api: Api, limit: Limit = 20, as_json: AsJson = False) -> None:
    """List who changed what, newest first."""
    page = api.collect("/audit", limit)
    print_page(page, ["AT", "BY", "HOW", "ACTION", "TARGET"], _audit_row, "Nothing has been changed.", as_json)


def _audit_row(entry: Entry) -> list[Part]:
    facts = "".join(f", {name} {entry[name]}" for name in ("version", "key", "count", "skipped") if name in entry)
    facts += "".join(f", {name} {one['from']} → {one['to']}" for name, one in entry.get("changes", {}).items())
    return [local_time(entry["at"]), entry["by"], entry["how"], entry["action"], (entry["target"] or "") + facts]


@connected
def report(api: Api, as_json: AsJson = False) -> None:
    """Sum up recent errors and alerts."""
    found = api.get("/report")
    if as_json:
        print_json(found)
        return
    alerts = [alert | {"last": local_time(alert["last_at"])} for alert in found["alerts"]]
    alerts = [alert | {"severity": "resolved"} if alert.get("resolved_at") else alert for alert in alerts]
    _section("Alerts of the last 6 hours", alerts, "last", "severity", "kind", "flow", "count", "message")
    say()
    _section("Errors in 24 hours, and today's dead letters", found["flows"], "flow", "errors", "dead_letters", "record")
    say()
    _section("Commonest errors of 7 days", found["errors"], "count", "flow", "step", "code", "run", "message")
    say()
    _section("Totals by day (UTC)", found["days"], "day", "errors", "dead_letters", "alerts")


def _section(title: str, entries: list[Entry], *columns: str) -> None:
    say((title, "bold"), "" if entries else ": none")
    if entries:
        headings = [column.upper().replace("_", " ") for column in columns]
        print_table(headings, ([_cell(column, entry[column]) for column in columns] for entry in entries))


def _cell(column: str, value: object) -> Part:
    text = "" if value is None else str(value)
    return state(text) if column == "severity" else text
