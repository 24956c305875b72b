"""The replicated flows of which this store has a copy, and how far each copy has come."""

from typing import NamedTuple

from ...engine.data.rows import from_row
from ...engine.data.values import unpack
from ..layout import Table, key
from ..store import Tx


class Position(NamedTuple):
    """Stored by position."""

    copy: str
    """An id, which the copy's runs carry."""
    epoch: int
    """Rises each time that a host claims the flow."""
    number: int
    """Of the last commit that was given to the log."""


def get(tx: Tx, flow: str) -> Position | None:
    row = tx.load(Table.LOG_POSITIONS, key(flow))
    return row and from_row(Position, row)


def put(tx: Tx, flow: str, position: Position) -> None:
    tx.save(Table.LOG_POSITIONS, key(flow), position)


def delete(tx: Tx, flow: str) -> None:
    tx.delete(Table.LOG_POSITIONS, key(flow))


def every(tx: Tx) -> dict[str, Position]:
    return {flow.decode(): from_row(Position, unpack(row)) for flow, row in tx.scan(Table.LOG_POSITIONS)}
