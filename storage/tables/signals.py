"""The signals that each run has been sent and has not yet taken."""

from collections.abc import Iterator
from typing import NamedTuple

from ...engine.data.rows import from_row
from ...engine.data.values import Json, unpack
from ..layout import Table, key, parts, prefix
from ..store import Tx

_FOR_WAIT = "\x1f"  # no signal's own name holds a control character


class Signal(NamedTuple):
    name: str
    id: str
    at: float
    data: Json


def put(tx: Tx, run: str, signal: Signal) -> None:
    tx.save(Table.SIGNALS, key(run, signal.name, signal.id), signal[2:])


def delete(tx: Tx, run: str, signal: Signal) -> None:
    tx.delete(Table.SIGNALS, key(run, signal.name, signal.id))


def first(tx: Tx, run: str, name: str) -> Signal | None:
    rows = tx.scan(Table.SIGNALS, prefix(run, name))
    return next((from_row(Signal, [name, signal_id.decode(), *unpack(row)]) for signal_id, row in rows), None)


def every(tx: Tx, run: str) -> list[Signal]:
    """Oldest first, without their data."""
    found = (from_row(Signal, [*parts(rest), *unpack(row)]) for rest, row in tx.scan(Table.SIGNALS, prefix(run)))
    named = (signal._replace(name=signal.name.partition(_FOR_WAIT)[0], data=None) for signal in found)
    return sorted(named, key=lambda signal: signal.id)


def for_wait(name: str, wait: str) -> str:
    """The name under which a signal is kept that only one wait may take."""
    return f"{name}{_FOR_WAIT}{wait}"


def delete_for_waits(tx: Tx, run: str) -> None:
    for stored in list(tx.keys(Table.SIGNALS, prefix(run))):
        if _FOR_WAIT in parts(stored)[1]:
            tx.delete(Table.SIGNALS, stored)


def names(tx: Tx, run: str) -> Iterator[str]:
    """One for each signal."""
    return (parts(stored)[1] for stored in tx.keys(Table.SIGNALS, prefix(run)))
