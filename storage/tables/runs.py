"""Runs, and their index by flow and status, which is also each flow's queue."""

from collections.abc import Iterable, Iterator
from itertools import product

from ...engine.data.errors import Refusal
from ...engine.data.rows import from_row
from ...engine.data.values import pack, unpack
from ...engine.records.alerts import LETTER_REASONS
from ...engine.records.runs import STATUSES, Run, Ticket, time_of
from ..checksums import Damaged, seal, unseal
from ..indexes import distinct_firsts, merged_ids
from ..layout import Table, key, prefix
from ..store import Tx
from . import dead_letters


def get(tx: Tx, run: str) -> Run | None:
    stored = tx.get(Table.RUNS, run.encode()) if 0 < len(run) < 100 else None
    try:
        return None if stored is None else from_row(Run, unpack(unseal(stored)))
    except Damaged:
        return _salvage(tx, run)


def _salvage(tx: Tx, run_id: str) -> Run | None:
    """What the other tables know of a run whose own record is damaged: enough to show, end and remove it."""
    places = product(distinct_firsts(tx, Table.RUN_INDEX), STATUSES)
    if not (place := next((one for one in places if tx.get(Table.RUN_INDEX, key(*one, run_id)) is not None), None)):
        return None
    run = Run(run_id, place[0], time_of(run_id), time_of(run_id), place[1], damaged=True, token=-1)
    message = "the run's record is damaged, so how far it came is not known"
    run.error = {"code": "unreadable", "message": message, "step": None}
    run.ended_at = run.accepted_at if run.ended else None
    held_keys = tx.scan(Table.KEYS, prefix(run.flow))
    run.key = next((held.decode() for held, holder in held_keys if holder.decode() == run_id), None)
    its_letters = (dead_letters.get(tx, found) for found in dead_letters.ids(tx, [run.flow], LETTER_REASONS))
    run.letter = next((letter.id for letter in its_letters if letter and letter.run == run_id), None)
    run.journal_parts = sum(1 for _ in tx.keys(Table.JOURNALS, prefix(run_id)))
    return run


def put(tx: Tx, run: Run, stored_status: str | None) -> None:
    tx.put(Table.RUNS, run.id.encode(), seal(pack(run)))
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
    queue = [from_row(Ticket, unpack(value)) for _, value in tx.scan(Table.RUN_INDEX, prefix(flow, "queued"))]
    return sorted(queue, key=lambda ticket: ticket.arrival)


def newest_ids(tx: Tx, before: str | None = None) -> Iterator[str]:
    after = before.encode() if before else None
    return (run.decode() for run, _ in tx.scan(Table.RUNS, after=after, backwards=True))


def ids(
    tx: Tx, flows: Iterable[str], statuses: Iterable[str], *, after: str | None = None, backwards: bool = False
) -> Iterator[str]:
    """The runs of these flows in these statuses, in order of acceptance."""
    return merged_ids(tx, Table.RUN_INDEX, product(flows, statuses), after=after, backwards=backwards)


def hold_key(tx: Tx, run: Run) -> None:
    if run.key:
        tx.put(Table.KEYS, key(run.flow, run.key), run.id.encode())


def holder_of_key(tx: Tx, flow: str, held: str | None) -> str | None:
    holder = tx.get(Table.KEYS, key(flow, held)) if held else None
    return holder.decode() if holder else None


def release_key(tx: Tx, run: Run) -> None:
    if run.key and holder_of_key(tx, run.flow, run.key) == run.id:
        tx.delete(Table.KEYS, key(run.flow, run.key))


def newest(tx: Tx, flows: list[str], statuses: list[str], before: str | None, *, everything: bool) -> Iterator[str]:
    """With no filter, the runs themselves are in order, which spares a scan of each flow's index."""
    return newest_ids(tx, before) if everything else ids(tx, flows, statuses, after=before, backwards=True)


def children(tx: Tx, parent: str, after: str = "") -> Iterator[str]:
    return (child.decode() for child, _ in tx.scan(Table.CHILDREN, prefix(parent), after=after.encode()))


def no_such_run(run_id: str) -> Refusal:
    return Refusal(404, "not_found", f"there is no run '{run_id[:60]}'")
