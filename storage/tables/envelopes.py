"""The outbox to other hosts."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ...engine.data.rows import from_row
from ...engine.data.values import unpack
from ..indexes import distinct_firsts
from ..layout import Table, key, prefix
from ..store import Tx

ANY_HOST, THIS_HOST = "any", "here"
_FROM = "\x1f"  # no name holds a control character


class Envelope(NamedTuple):
    """Stored and sent by position."""

    id: str
    kind: str
    flow: str
    content: Any
    identity: list[Any] | None = None
    """If the cluster must first say that it is no repeat: the digest, its seconds, its guard, the run and its time."""


def to_home(flow: str) -> str:
    return f"flow {flow}"


def to_host(host: str) -> str:
    return f"host {host}"


def coming_from(flow: str, destination: str) -> str:
    """A replicated flow's envelopes lie apart, since they wait for its log and move with it."""
    return f"{destination}{_FROM}{flow}"


def split(destination: str) -> tuple[str, str]:
    """Where they go, and the replicated flow that they come from, if any."""
    target, _, source = destination.partition(_FROM)
    return target, source


def put(tx: Tx, destination: str, envelope: Envelope) -> None:
    tx.save(Table.ENVELOPES, key(destination, envelope.id), envelope)


def delete(tx: Tx, destination: str, envelope_id: str) -> bool:
    return tx.delete(Table.ENVELOPES, key(destination, envelope_id))


def destinations(tx: Tx) -> list[str]:
    """Each keeps its own order, and one that cannot leave holds up no other."""
    return list(distinct_firsts(tx, Table.ENVELOPES))


def waiting(tx: Tx, destination: str) -> Iterator[tuple[Envelope, int]]:
    """Oldest first, each with its size."""
    return ((from_row(Envelope, unpack(row)), len(row)) for _, row in tx.scan(Table.ENVELOPES, prefix(destination)))
