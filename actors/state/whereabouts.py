"""Where in a cluster a run or a dead letter is, and how to read a run that is in no store."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ...engine.data.errors import Refusal
from ...engine.records.runs import Run
from ...storage.layout import Table
from ...storage.store import Tx


class OnItsWay(NamedTuple):
    run: Run
    rows: list[Any]
    """Its rows of other tables, each as table, key and value."""
    to: str | None
    """The host that it is going to, if that is settled."""
    envelope: Any = None
    """If JetStream has it in an envelope of its own."""


class Whereabouts(NamedTuple):
    """One of the two is set."""

    host: str | None
    on_its_way: OnItsWay | None = None


def still_on_its_way(way: OnItsWay | None) -> Refusal:
    to = [way.to] if way and way.to else []
    message = f"the run is on its way to {f'the host {to[0]}' if to else 'another host'}; ask again"
    return Refusal(503, "on_its_way", message, hosts=to)


class WithRows(Tx):
    """Reads a store as if it also had these rows, which all belong to one run."""

    def __init__(self, tx: Tx, rows: list[Any]) -> None:
        super().__init__(tx._txn, tx._tables)
        self._rows = {(Table(table), key): value for table, key, value in rows}

    def get(self, table: Table, key: bytes) -> bytes | None:
        return self._rows[table, key] if (table, key) in self._rows else super().get(table, key)

    def scan(
        self, table: Table, prefix: bytes = b"", *, after: bytes | None = None, backwards: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        under = [
            (key[len(prefix) :], value)
            for (its, key), value in self._rows.items()
            if its == table and key.startswith(prefix)
        ]
        if not under:
            return super().scan(table, prefix, after=after, backwards=backwards)
        ordered = sorted(under, reverse=backwards)
        return (row for row in ordered if after is None or (row[0] < after if backwards else row[0] > after))

    def keys(self, table: Table, prefix: bytes = b"") -> Iterator[bytes]:
        return (prefix + key for key, _ in self.scan(table, prefix))
