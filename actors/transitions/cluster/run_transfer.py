"""A run leaves this host's store for another's, with all that belongs to it. It is in one store at a time."""

from typing import Any

from ....engine.data.rows import as_row, from_row
from ....engine.data.values import pack, unpack
from ....engine.records.runs import Message, Run
from ....storage.layout import Table, prefix
from ....storage.store import Tx
from ....storage.tables import batches, envelopes, flows, labels, remote_children, runs, schedules
from ...state.catalog import load_stored
from ...state.messages import Left
from ...writer.commit import Commit
from ..intake import batching, expect_every
from ..lifecycle import answering, batch_closing
from ..lifecycle.run_status import interrupt, problem, start_timing, stop_timing, unpark
from . import membership, outbox

_HELD_AFTER_S = 2
Rows = list[tuple[str, bytes, bytes]]
RunExport = tuple[Any, Rows, Any]
"""A run's row, its rows of other tables as they are stored, and the version that it began on."""


def take_rows(tx: Tx, owner: str, *tables: Table) -> Rows:
    start = prefix(owner)
    rows: Rows = [(table, start + key, value) for table in tables for key, value in tx.scan(table, start)]
    for table, key, _ in rows:
        tx.delete(Table(table), key)
    return rows


def put_rows(tx: Tx, rows: Rows) -> None:
    for table, key, value in rows:
        if table != Table.REMOTE_CHILDREN or tx.get(Table.REMOTE_CHILDREN, key) is None:  # an outcome may come first
            tx.put(Table(table), key, value)


def export_run(commit: Commit, run: Run) -> RunExport:
    """Takes a run that is not running out of the store."""
    name, tx = membership.of(commit).name, commit.tx
    if run.parent and commit.run(run.parent):
        run.parent_host = name
        remote_children.put(tx, run)
    rows: Rows = [(Table.INPUTS, run.id.encode(), tx.get(Table.INPUTS, run.id.encode()) or b"")]
    tx.delete(Table.INPUTS, run.id.encode())
    version = None
    if run.batch:
        rows += _take_batch(commit, run)
    if run.version is not None:
        commit.write()
        for child in filter(None, map(commit.run, list(runs.children(tx, run.id)))):
            remote_children.put(tx, child, name)
        rows += take_rows(tx, run.id, Table.JOURNALS, Table.REMOTE_CHILDREN, Table.FEEDS, Table.ANSWERS)
        version, run.seed = flows.get_version(tx, run.flow, run.version), run.seed or commit.store_seed
        runs.release_key(tx, run)
    rows += take_rows(tx, run.id, Table.SIGNALS, Table.APPROVALS, Table.UNDECIDED)
    rows += take_rows(tx, run.id, Table.HISTORY)
    rows += labels.rows(run, labels.of_run(tx, run))
    unpark(commit, run)
    stop_timing(commit, run)
    if commit.withdraw(run):
        commit.after(commit.mail.tell_flow, run.flow, Left(run.id, None))
    return as_row(run), rows, version


def _take_batch(commit: Commit, run: Run) -> Rows:
    tx, rows = commit.tx, Rows()
    if run.gathering:
        batch_closing.count_open(commit, run, -1)
    for message in map(str.encode, batches.messages(tx, run.id)):
        for table in (Table.BATCHED, Table.INPUTS):
            if (stored := tx.get(table, message)) is not None:
                rows.append((table, message, stored))
                tx.delete(table, message)
    return rows + take_rows(tx, run.id, Table.BATCHES)


def send_home(commit: Commit, run: Run, source: str = "") -> None:
    destination = outbox.coming_from(commit, source, envelopes.to_home(run.flow))
    outbox.post(commit, destination, "run", run.flow, export_run(commit, run))


def route(commit: Commit, run: Run) -> None:
    """Sends a message from a step to where it should run. One that its parent waits for stays if it may."""
    cluster, source, needs_home = membership.of(commit), run.chain[-1], commit.catalog.known[run.flow].needs_home
    apart = cluster.are_apart(commit, source, run.flow)
    if run.ended:
        if apart:
            remote_children.put(commit.tx, run, cluster.name)
    elif outbox.is_elsewhere(commit, run.flow) or (apart and needs_home):
        send_home(commit, run, source)
    elif apart or (not (run.awaited_at or needs_home) and cluster.others_up()):
        destination = outbox.coming_from(commit, source, envelopes.ANY_HOST)
        outbox.post(commit, destination, "run", run.flow, export_run(commit, run))


def send_input(commit: Commit, run: Run, message: Message) -> None:
    """Outside input that is for another host, or that the cluster must first tell from a repeat."""
    destination = envelopes.to_home(run.flow) if outbox.is_elsewhere(commit, run.flow) else envelopes.THIS_HOST
    identity = message.identity
    claim = [*identity[:3], run.id, run.accepted_at] if identity and identity.shared else None
    outbox.post(commit, destination, "run", run.flow, export_run(commit, run), claim)


def import_run(commit: Commit, export: RunExport) -> Run:
    """Queues it. One that was parked finds from its journal what it was waiting for."""
    row, rows, version = export
    run = from_row(Run, unpack(pack(row)))  # a copy, since a transition may be run again
    commit.add(run)
    put_rows(commit.tx, rows)
    run.token, run.copy = run.token + 1, None
    rule = commit.catalog.known[run.flow].flow.batch
    if run.gathering:
        run.order = commit.new_id()
        batching.take_over(commit, run, rule)
        return run
    if rule:
        commit.to_gather[run.id] = None
    # What waited for its host is held work: it is paced, and neither taken for a loop nor pushed out of the queue.
    run.replayed |= run.version is None and commit.now - run.queued_at > _HELD_AFTER_S
    run.order = commit.new_id()
    if run.fetches and (ticking := schedules.get(commit.tx, run.flow, run.fetches)):
        ticking.run = run.id  # or a second fetch would begin from the same cursor
        schedules.put(commit.tx, run.flow, run.fetches, ticking)
    start_timing(commit, run)
    commit.move(run, "queued")
    if run.version is not None:
        if not runs.holder_of_key(commit.tx, run.flow, run.key):  # or it would overtake a run that is parked here
            runs.hold_key(commit.tx, run)
        answering.forget_after(commit, run.id, run.accepted_at + run.known_for_s)
        match_version(commit, run, run.version, version and from_row(flows.Version, version))
    elif commit.catalog.known[run.flow].flow.expect_every:
        expect_every.heard(commit, run.flow)
    return run


def match_version(commit: Commit, run: Run, number: int, its: flows.Version | None) -> None:
    """Two hosts that deployed at once, or while apart, may each have made a version of one number."""
    ours = flows.get_version(commit.tx, run.flow, number)
    if its and not ours:
        flows.put_version(commit.tx, run.flow, number, its)
    elif its and ours and len({load_stored(one.source, run.flow).fingerprint for one in (its, ours)}) > 1:
        message = f"the run came from a host whose version {number} of the flow differs from this host's"
        interrupt(commit, run, problem("redeployed", message), letter="redeployed")
