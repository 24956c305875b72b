"""Numbered entries that are kept up to a count: alerts, the audit log, each flow's events."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ...engine.data.values import unpack
from ..layout import Table, key, number, prefix
from ..store import Tx

Entry = dict[str, Any]


class Log(NamedTuple):
    name: str
    most: int
    owner: str = ""

    def _key(self, entry_id: int) -> bytes:
        return prefix(self.name, self.owner) + number(entry_id)

    def newest(self, tx: Tx, before: int | None = None) -> Iterator[Entry]:
        after = None if before is None else number(before)
        return (
            unpack(entry)
            for _, entry in tx.scan(Table.LOGS, prefix(self.name, self.owner), after=after, backwards=True)
        )

    def get(self, tx: Tx, entry_id: int) -> Entry | None:
        entry: Entry | None = tx.load(Table.LOGS, self._key(entry_id))
        return entry

    def append(self, tx: Tx, entry: Entry) -> Entry:
        entry = {"id": next(self.newest(tx), {"id": 0})["id"] + 1, **entry}
        tx.save(Table.LOGS, self._key(entry["id"]), entry)
        if entry["id"] > self.most:
            tx.delete(Table.LOGS, self._key(entry["id"] - self.most))
        return entry

    def update(self, tx: Tx, entry: Entry) -> None:
        """Rewrites an entry, if it is still kept."""
        if tx.get(Table.LOGS, self._key(entry["id"])):
            tx.save(Table.LOGS, self._key(entry["id"]), entry)

    def _latest_key(self, subject: str) -> bytes:
        return key(self.name, self.owner, subject)[:500]

    def latest(self, tx: Tx, subject: str) -> Entry | None:
        return self.get(tx, tx.load(Table.LATEST, self._latest_key(subject), 0))

    def append_or_count(self, tx: Tx, subject: str, entry: Entry, quiet_s: float, times: int = 1) -> Entry | None:
        """Gives the new entry, or None if a recent one on this subject took the count."""
        recent = self.latest(tx, subject)
        if recent and abs(entry["at"] - recent["at"]) < quiet_s:
            tx.save(
                Table.LOGS, self._key(recent["id"]), recent | {"count": recent["count"] + times, "last_at": entry["at"]}
            )
            return None
        entry = self.append(tx, entry | {"count": times, "last_at": entry["at"]})
        tx.save(Table.LATEST, self._latest_key(subject), entry["id"])
        return entry


ALERTS = Log("alerts", 10_000)
AUDIT = Log("audit", 100_000)


def events(flow: str) -> Log:
    return Log("events", 1000, flow)


def inbox(member: str) -> Log:
    return Log("inbox", 10_000, member)


def read_up_to(tx: Tx, member: str) -> int:
    """The id of the newest entry of their inbox that this member has marked as read."""
    return int(tx.load(Table.MARKS, key("inbox_read", member), 0))


def unread(tx: Tx, member: str) -> int:
    return min(inbox(member).most, newest_id(tx, member) - read_up_to(tx, member))


def mark_read(tx: Tx, member: str, entry_id: int) -> None:
    read = read_up_to(tx, member)
    tx.save(Table.MARKS, key("inbox_read", member), max(read, min(entry_id, newest_id(tx, member))))


def newest_id(tx: Tx, member: str) -> int:
    return int(next(inbox(member).newest(tx), {"id": 0})["id"])
