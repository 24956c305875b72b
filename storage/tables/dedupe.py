"""The identities of recent messages, by which a repeat is known."""

import hashlib
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from ...engine.data.rows import from_row
from ...engine.data.values import unpack
from ..layout import Table, key, parts, prefix
from ..store import Tx


class Seen(NamedTuple):
    run: str
    until: float


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def identity(kind: str, name: str | None, own_id: str) -> str:
    """Ids of different kinds of input never match."""
    return digest(f"{kind} {name} {own_id}".encode())


def get(tx: Tx, flow: str, identity: str, now: float) -> Seen | None:
    row = tx.load(Table.DEDUPE, key(flow, identity))
    return from_row(Seen, row) if row and now < row[1] else None


def put(tx: Tx, flow: str, identity: str, seen: Seen) -> None:
    tx.save(Table.DEDUPE, key(flow, identity), seen)


def of_flow(tx: Tx, flow: str, most: int | None = None) -> list[tuple[Any, ...]]:
    """Each identity, with its run and when it is forgotten."""
    rows = islice(tx.scan(Table.DEDUPE, prefix(flow)), most)
    return [(identity.decode(), *unpack(row)[:2]) for identity, row in rows]


def dues(tx: Tx, after: bytes | None) -> Iterator[tuple[bytes, list[str]]]:
    """The key of each due time, with a flow and an identity if it is the time to forget that one."""
    for stored, _ in tx.scan(Table.DEADLINES, after=after):
        kind, *subject = parts(stored[8:])
        yield stored, subject if kind == "forget" else []


def delete(tx: Tx, flow: str, identity: str) -> None:
    tx.delete(Table.DEDUPE, key(flow, identity))
