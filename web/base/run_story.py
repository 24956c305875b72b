"""A run's history and its children, as the API shows them."""

import heapq
from collections.abc import Iterator
from itertools import groupby, islice, takewhile
from operator import itemgetter

from ...actors.state.catalog import Catalog
from ...engine.data.errors import generic
from ...engine.data.units import format_time
from ...engine.data.values import Json
from ...engine.flows.flow import Flow
from ...engine.records.journal import ATTEMPT, OUTAGE, Record, place_of
from ...engine.records.runs import UNFINISHED, Run
from ...storage.layout import Table, prefix
from ...storage.store import Tx
from ...storage.tables import history, remote_children, runs

View = dict[str, Json]
_FIRST_CHILDREN = 50


def history_view(tx: Tx, run: Run, flow: Flow | None, records: list[Record]) -> View:
    stored, left_out = history.of_run(tx, run.id)
    attempts = (_failed_attempt(flow, record) for record in records if record.mark in (ATTEMPT, OUTAGE))
    entries = list(heapq.merge(stored, attempts, key=itemgetter("at")))
    if (excess := len(entries) - history.FIRST_KEPT - history.LAST_KEPT) > 0:
        del entries[history.FIRST_KEPT : -history.LAST_KEPT]
        left_out += excess
    return {"history": [entry | {"at": format_time(entry["at"])} for entry in entries], "history_left_out": left_out}


def _failed_attempt(flow: Flow | None, record: Record) -> history.Entry:
    step = flow and flow.by_place.get(place_of(record.position))
    error = history.brief(record.value["error"]) | {"step": step.label if step else None}
    return {"at": record.at + record.seconds, "kind": "attempt_failed", "by": None, "error": error}


def child_ids(tx: Tx, parent: Run, after: str | None = None) -> Iterator[str]:
    """Oldest first, here or on another host."""
    tables = (Table.CHILDREN, Table.REMOTE_CHILDREN)
    scans = (tx.scan(table, prefix(parent.id), after=(after or "").encode()) for table in tables)
    return (child.decode() for child, _ in groupby(found for found, _ in heapq.merge(*scans)))


def child_view(tx: Tx, catalog: Catalog, parent: Run, child_id: str) -> View:
    here, away = runs.get(tx, child_id), remote_children.get(tx, parent.id, child_id)
    child = here or (away.run if away else None)
    assert child
    sealed = child.flow in catalog.known and catalog.known[child.flow].flow.sealed
    return {
        "id": child.id,
        "flow": child.flow,
        "status": child.status if here or child.ended else None,
        "accepted_at": format_time(child.accepted_at),
        "error": child.error and history.brief(generic(child.error) if sealed else child.error),
        "mended": child.retried and child.status == "completed",
        "outlives_parent": bool(here) and parent.ended and not child.ended,
        "elsewhere": not here,
    }


def children_view(tx: Tx, catalog: Catalog, parent: Run) -> View:
    """The counts come from indexes, so that only the first children are read."""
    every, going = list(child_ids(tx, parent)), 0
    if every and parent.ended:
        unfinished = takewhile(every[-1].__ge__, runs.ids(tx, catalog.known, UNFINISHED, after=every[0][:-1]))
        going = len(set(every).intersection(unfinished))
    first = [child_view(tx, catalog, parent, child) for child in islice(every, _FIRST_CHILDREN)]
    return {"children": first, "children_total": len(every), "children_outliving": going}
