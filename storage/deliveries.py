"""The outbox of emails and chat messages."""

from collections.abc import Iterator
from typing import NamedTuple

from ..engine.values import unpack
from .layout import Table, key, prefix
from .store import Tx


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


def put(tx: Tx, delivery: Delivery) -> None:
    tx.save(Table.DELIVERIES, key(delivery.channel, delivery.purpose, delivery.id), delivery)


def delete(tx: Tx, delivery: Delivery) -> bool:
    return tx.delete(Table.DELIVERIES, key(delivery.channel, delivery.purpose, delivery.id))


def waiting(tx: Tx, channel: str, purpose: str) -> Iterator[Delivery]:
    """Oldest first."""
    return (Delivery(*unpack(row)) for _, row in tx.scan(Table.DELIVERIES, prefix(channel, purpose)))
