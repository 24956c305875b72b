"""What commits give to the logs of replicated flows: the rows that they changed, and now and then all rows."""

from collections import defaultdict
from itertools import islice, takewhile
from typing import NamedTuple

from ....engine.data.values import pack, unpack
from ....engine.records.runs import Run
from ....storage.layout import Table
from ....storage.tables import batches, log_positions, remote_children, runs
from ...state.flow_log import FlowLog, Unsent
from ...state.messages import transition
from ...writer.commit import Commit
from . import log_rows, membership
from .log_rows import Change

_OF_RUNS = {*log_rows.BY_RUN, *log_rows.UNDER_RUN, Table.DEAD_LETTERS, Table.ANSWERS}
_OF_FLOWS = dict.fromkeys((*log_rows.UNDER_FLOW, *log_rows.OUTBOXES))
_PAGE_RUNS, _PAGE_ROWS, _PAGE_BYTES = 500, 5000, 2**20


def record(commit: Commit) -> None:
    """The last step of each commit."""
    tx, logs = commit.tx, commit.cluster.logs
    if tx.changed is None:
        return
    changes: defaultdict[str, list[Change]] = defaultdict(list)
    whole: list[Run] = []
    for run in commit.deleted:
        if run.flow in logs and run.status != "completed":
            changes[run.flow].append(Change(run.id, log_rows.DROP))
    for run in commit.saved_runs():
        if not (log := logs.get(run.flow)):
            continue
        is_new = run.id in commit.added
        if run.status == "completed":
            changes[run.flow] += [] if is_new else [Change(run.id, log_rows.DROP)]
        elif run.copy != log.copy and (is_new or log.live):
            _include(commit, log, run)
            whole += [] if is_new else [run]
    commit.write()
    for run in whole:
        changes[run.flow] += log_rows.of_run(tx, run)
    for (table, key), (value, present) in list(tx.changed.items()):
        if table in _OF_RUNS:
            if (owner := _run_of(commit, table, key, value)) and owner.flow in logs:
                changes[owner.flow] += _changes_of(commit, owner, table, key, value if present else None)
        elif table in _OF_FLOWS:
            flow, logged_key = log_rows.place_of(table, key, value)
            if flow and flow in logs:
                changes[flow].append(Change("", table, logged_key, value if present else None))
    for flow, its in changes.items():
        if its and logs[flow].live:
            hand(commit, logs[flow], its)


def _include(commit: Commit, log: FlowLog, run: Run) -> None:
    """Gives a run what it needs in order to go on elsewhere."""
    run.copy, run.seed = log.copy, run.seed or commit.store_seed
    commit.save(run)
    if run.id in commit.added:
        return
    name = membership.of(commit).name
    run.parent_host = run.parent_host or (name if run.awaited_at else None)
    for child in filter(None, map(commit.run, list(runs.children(commit.tx, run.id)))):
        if not remote_children.get(commit.tx, run.id, child.id):
            remote_children.put(commit.tx, child, name)


def _run_of(commit: Commit, table: Table, key: bytes, value: bytes) -> Run | None:
    run_id = unpack(value)[2] if table == Table.DEAD_LETTERS else key.partition(b"\0")[0].decode()
    return commit.run(run_id) or (commit.run(batches.run_of(commit.tx, run_id)) if table == Table.INPUTS else None)


def _changes_of(commit: Commit, run: Run, table: Table, key: bytes, value: bytes | None) -> list[Change]:
    if table == Table.ANSWERS:
        return [Change("", table, key, value)]
    if run.status == "completed":
        return []
    if table == Table.BATCHES and value and (Table.INPUTS, value) not in (commit.tx.changed or ()):
        # The message had been a run of its own.
        return [
            Change(run.id, table, key, value),
            Change(run.id, Table.INPUTS, value, commit.tx.get(Table.INPUTS, value)),
        ]
    return [Change(run.id, table, key, value)]


def hand(commit: Commit, log: FlowLog, changes: list[Change], *, begins: bool = False, ends: bool = False) -> int:
    position = log_positions.get(commit.tx, log.flow)
    assert position
    log_positions.put(commit.tx, log.flow, position._replace(number=position.number + 1))
    unsent = Unsent(position.number + 1, pack(changes), begins, ends)
    commit.first(log.hand, unsent)
    return unsent.number


class Cursor(NamedTuple):
    """How far a snapshot has come. It is taken in pages, between which the flow goes on and its changes are logged."""

    newest_run: str
    run: str | None = None
    table: int = -1
    key: bytes | None = None


def begin_snapshot(commit: Commit, log: FlowLog, mark: str = log_rows.BEGIN) -> Cursor:
    hand(commit, log, [Change("", mark)], begins=True)
    return Cursor(next(runs.newest_ids(commit.tx), ""))


@transition(alone=True)
def snapshot_page(commit: Commit, log: FlowLog, cursor: Cursor | None) -> tuple[Cursor | None, int]:
    """Gives where to go on, if anywhere, and the page's number in the log."""
    if not log.live:
        return None, 0
    changes: list[Change] = []
    following: Cursor | None = cursor or begin_snapshot(commit, log)
    if following and following.table < 0:
        following = _page_of_runs(commit, log, following, changes)
    if following and following.table >= 0:
        following = _page_of_rows(commit, log.flow, following, changes)
    if following is None:
        changes.append(Change("", log_rows.END))
    return following, hand(commit, log, changes, ends=following is None)


def _page_of_runs(commit: Commit, log: FlowLog, cursor: Cursor, changes: list[Change]) -> Cursor:
    found = runs.ids(commit.tx, [log.flow], log_rows.LOGGED, after=cursor.run)
    page, size = list(islice(takewhile(cursor.newest_run.__ge__, found), _PAGE_RUNS)), 0
    for run in filter(None, map(commit.run, page)):
        if run.copy != log.copy:
            _include(commit, log, run)
            commit.write()
        changes += (rows := list(log_rows.of_run(commit.tx, run)))
        if (size := size + sum(len(row.value or b"") for row in rows)) > _PAGE_BYTES:
            return cursor._replace(run=run.id)
    return cursor._replace(run=page[-1]) if len(page) == _PAGE_RUNS else cursor._replace(table=0)


def _page_of_rows(commit: Commit, flow: str, cursor: Cursor, changes: list[Change]) -> Cursor | None:
    tx, looked_at, size = commit.tx, 0, 0
    answers = tx.size(Table.ANSWERS)
    for index, table in islice(enumerate(_OF_FLOWS), cursor.table, None):
        for key, value in log_rows.candidates(tx, flow, table, cursor.key if index == cursor.table else None):
            owner, logged_key = log_rows.place_of(table, key, value)
            if owner == flow:
                changes.append(Change("", table, logged_key, value))
                if answers and table == Table.DEDUPE:
                    changes += log_rows.answer_of(tx, unpack(value)[0])
            looked_at, size = looked_at + 1, size + len(value)
            if looked_at == _PAGE_ROWS or size > _PAGE_BYTES:
                return cursor._replace(table=index, key=key)
    return None
