"""Pauses, and the state of each flow's guards."""

from typing import Any, NamedTuple

from ...engine.data.rows import from_row
from ..layout import Table, key
from ..store import Tx


class Pause(NamedTuple):
    reason: str
    message: str
    since: float
    by: str | None


def get_pause(tx: Tx, flow: str) -> Pause | None:
    row = tx.load(Table.PAUSES, key(flow))
    return row and from_row(Pause, row)


def put_pause(tx: Tx, flow: str, pause: Pause) -> None:
    tx.save(Table.PAUSES, key(flow), pause)


def delete_pause(tx: Tx, flow: str) -> bool:
    return tx.delete(Table.PAUSES, key(flow))


def get_state(tx: Tx, flow: str, part: str) -> Any:
    return tx.load(Table.GUARDS, key(flow, part))


def has_state(tx: Tx, flow: str, part: str) -> bool:
    return tx.get(Table.GUARDS, key(flow, part)) is not None


def put_state(tx: Tx, flow: str, part: str, packed: bytes) -> None:
    tx.put(Table.GUARDS, key(flow, part), packed)


def paused_flows(tx: Tx) -> set[str]:
    return {flow.decode() for flow in tx.keys(Table.PAUSES)}
