"""A member's inbox as its page shows it."""

from typing import Any
from urllib.parse import urlsplit

from ...storage.store import Tx
from ...storage.tables import logs
from ..base.privacy import Sight
from ..base.views import entry_view

Row = dict[str, Any]


def grouped(tx: Tx, member: str) -> list[Row]:
    """Newest first. A flow's unread failures are one row, and so are its read ones."""
    read, rows = logs.read_up_to(tx, member), dict[object, Row]()
    for entry in logs.inbox(member).newest(tx):
        unread = entry["id"] > read
        group = (entry["flow"], unread) if entry["kind"] == "failure" else entry["id"]
        if group in rows:
            rows[group]["times"] += 1
            continue
        state = entry["kind"]
        if state == "alert" and (alert := logs.ALERTS.get(tx, entry.get("alert") or 0)):
            state = "resolved" if alert.get("resolved_at") else alert["severity"]
        rows[group] = entry | {"times": 1, "unread": unread, "state": state}
    return list(rows.values())


def row_view(sight: Sight, row: Row) -> Row:
    # The browser's session holds at this address, which may not be the one in the link.
    return sight.inbox(entry_view(row)) | {"path": urlsplit(row["link"]).path or "/"}
