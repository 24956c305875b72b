"""Runs, and their index by flow and status, which is also each flow's queue."""

from collections.abc import Iterable, Iterator
from itertools import product

from ..engine.runs import Run, Ticket
from ..engine.values import pack, unpack
from .checksums import Damaged
from .layout import Table, key, prefix
from .rows import merged_ids, row_of
from .store import Tx

as_row = row_of(Run)


def get(tx: Tx, run: str) -> Run | None:
    """Raises Damaged."""
    stored = tx.get(Table.RUNS, run.encode()) if 0 < len(run) < 100 else None
    try:
        return None if stored is None else Run(*unpack(stored))
    except (ValueError, TypeError):
        raise Damaged(f"the record of the run {run} is damaged") from None


def put(tx: Tx, run: Run, stored_status: str | None) -> None:
    tx.save(Table.RUNS, run.id.encode(), as_row(run))
    if run.parent and stored_status is None:
        tx.put(Table.CHILDREN, key(run.parent, run.id))
    if stored_status not in (None, run.status):
        tx.delete(Table.RUN_INDEX, key(run.flow, stored_status or "", run.id))
    if run.status == "queued":
        tx.put(Table.RUN_INDEX, key(run.flow, run.status, run.id), pack(run.ticket()))
    elif run.status != stored_status:
        tx.put(Table.RUN_INDEX, key(run.flow, run.status, run.id))


def delete(tx: Tx, run: Run) -> None:
    tx.delete(Table.RUNS, run.id.encode())
    if run.parent:
        tx.delete(Table.CHILDREN, key(run.parent, run.id))
    tx.delete(Table.RUN_INDEX, key(run.flow, run.status, run.id))


def tickets(tx: Tx, flow: str) -> list[Ticket]:
    queue = [Ticket(*unpack(value)) for _, value in tx.scan(Table.RUN_INDEX, prefix(flow, "queued"))]
    return sorted(queue, key=lambda ticket: ticket.queued_at)


def newest_ids(tx: Tx, before: str | None = None) -> Iterator[str]:
    after = before.encode() if before else None
    return (run.decode() for run, _ in tx.scan(Table.RUNS, after=after, backwards=True))


def ids(
    tx: Tx, flows: Iterable[str], statuses: Iterable[str], *, after: str | None = None, backwards: bool = False
) -> Iterator[str]:
    """The runs of these flows in these statuses, in order of acceptance."""
    return merged_ids(tx, Table.RUN_INDEX, product(flows, statuses), after=after, backwards=backwards)


def held_keys(tx: Tx, flow: str) -> dict[str, str]:
    return {held.decode(): run.decode() for held, run in tx.scan(Table.KEYS, prefix(flow))}


def hold_key(tx: Tx, run: Run) -> None:
    if run.key:
        tx.put(Table.KEYS, key(run.flow, run.key), run.id.encode())


def holder_of_key(tx: Tx, run: Run) -> str | None:
    holder = tx.get(Table.KEYS, key(run.flow, run.key)) if run.key else None
    return holder.decode() if holder else None


def release_key(tx: Tx, run: Run) -> None:
    if run.key and holder_of_key(tx, run) == run.id:
        tx.delete(Table.KEYS, key(run.flow, run.key))


def newest(tx: Tx, flows: list[str], statuses: list[str], before: str | None, *, everything: bool) -> Iterator[str]:
    """With no filter, the runs themselves are in order, which spares a scan of each flow's index."""
    return newest_ids(tx, before) if everything else ids(tx, flows, statuses, after=before, backwards=True)


def children(tx: Tx, parent: str) -> Iterator[str]:
    return (child.decode() for child, _ in tx.scan(Table.CHILDREN, prefix(parent)))
