"""The outbox of emails and chat messages."""

from collections.abc import Iterator
from typing import NamedTuple

from ...engine.data.rows import from_row
from ...engine.data.values import unpack
from ..layout import Table, key, prefix
from ..store import Tx


class Delivery(NamedTuple):
    """Stored by position."""

    id: str
    """Sorts by, and tells, the time at which it was made."""
    channel: str
    """email or chat."""
    purpose: str
    """`failure` (tried once only), `alert`, or `notify` (a flow's effect, so held during the stop)."""
    to: list[str]
    subject: str
    text: str
    attempts: int = 0
    due: float = 0
    """When it is tried again."""
    flow: str | None = None
    """The replicated flow whose effect it is."""


def _key(delivery: Delivery) -> bytes:
    return key(delivery.channel, delivery.purpose, f"{int(delivery.due * 1000):012x}{delivery.id}")


def put(tx: Tx, delivery: Delivery) -> None:
    tx.save(Table.NOTIFICATION_OUTBOX, _key(delivery), delivery)


def delete(tx: Tx, delivery: Delivery) -> bool:
    return tx.delete(Table.NOTIFICATION_OUTBOX, _key(delivery))


def has(tx: Tx, delivery: Delivery) -> bool:
    return tx.get(Table.NOTIFICATION_OUTBOX, _key(delivery)) is not None


def waiting(tx: Tx, channel: str, purpose: str) -> Iterator[Delivery]:
    """Those never tried, oldest first; then the others, soonest due first."""
    return (from_row(Delivery, unpack(row)) for _, row in tx.scan(Table.NOTIFICATION_OUTBOX, prefix(channel, purpose)))
