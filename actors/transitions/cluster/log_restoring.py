"""A replicated flow's rows are put into this store as its log has them, or taken out of it."""

from operator import itemgetter

from ....engine.data.rows import from_row
from ....engine.data.values import unpack
from ....engine.records.runs import Run
from ....storage.checksums import unseal
from ....storage.layout import Table, parts
from ....storage.tables import answers, batches, counts, dead_letters, deadlines, flows, labels, maps, runs, schedules
from ....storage.tables.dead_letters import Letter
from ....storage.tables.deadlines import AT_ONCE, Deadline
from ....storage.tables.timers import Timer
from ...state.messages import Halt
from ...writer.commit import Commit
from ..intake import accept
from ..lifecycle import answering, batch_closing, credit, dead_lettering
from ..lifecycle.run_status import start_timing, stop_timing, unpark
from ..runs import retention
from ..steps import devices
from . import flow_handover, log_rows
from .log_rows import State
from .log_versions import LoggedVersions

_Rows = dict[tuple[str, bytes], bytes]
_OWN_TO_EACH_HOST = (Table.VERSIONS, Table.SCHEDULES, Table.GUARDS)


def remove(commit: Commit, flow: str, copy: str) -> None:
    """Runs from before the flow was replicated, and completed ones, are no part of the copy."""
    tx = commit.tx
    for run in filter(None, map(commit.run, list(runs.ids(tx, [flow], log_rows.LOGGED)))):
        if run.copy == copy:
            _remove_run(commit, run)
    _clear(commit, flow, *log_rows.UNDER_FLOW, *log_rows.OUTBOXES)


def _clear(commit: Commit, flow: str, *tables: Table) -> None:
    tx = commit.tx
    for due in flow_handover.deadlines_of(commit, flow):
        deadlines.delete(tx, due)
    commit.count("timers", flow, by=-counts.get(tx, "timers", flow))
    for table in (table for table in tables if table not in _OWN_TO_EACH_HOST):
        rows = log_rows.candidates(tx, flow, table)
        for key in [key for key, value in rows if log_rows.place_of(table, key, value)[0] == flow]:
            tx.delete(table, key)


def _remove_run(commit: Commit, run: Run) -> None:
    if run.status == "running":
        commit.after(commit.mail.pool.post, Halt(run.id, run.token))
    if run.gathering:
        batch_closing.count_open(commit, run, -1)
        for message in batches.messages(commit.tx, run.id):
            commit.tx.delete(Table.INPUTS, message.encode())
    if letter := dead_letters.get(commit.tx, run.letter):
        dead_lettering.remove(commit, letter)
    unpark(commit, run)
    stop_timing(commit, run)
    credit.release(commit, run)
    answers.delete(commit.tx, run.id)
    retention.erase(commit, run)


def restore(commit: Commit, flow: str, copy: str, state: State) -> None:
    """Parked runs stay parked, so that their number costs no worker anything."""
    _clear(commit, flow, Table.MEMORY, Table.TIMERS, Table.STATUSES, Table.KEYS)
    for run in filter(None, map(commit.run, state)):  # such as one that completed here, too late for the log
        _remove_run(commit, run)
    versions = LoggedVersions(commit, flow, _restore_flow(commit, flow, state.get("", {})))
    for run_id, rows in state.items():
        if stored := rows.get((Table.RUNS, run_id.encode())):
            run = from_row(Run, unpack(unseal(stored)))
            run.copy = copy
            versions.renumber(run)
            _restore_run(commit, run, rows)


def _restore_flow(commit: Commit, flow: str, rows: _Rows) -> dict[int, flows.Version]:
    """Gives the versions, by the numbers that the last home had for them."""
    tx, versions, commands, known_until = commit.tx, {}, [], dict[str, float]()
    for name, ticking in schedules.of_flow(tx, flow).items():
        deadlines.delete(tx, Deadline(ticking.next, "tick", (flow, name)))
    for (table, key), value in rows.items():
        if table in log_rows.COMMANDS:
            commands.append(unpack(value))
        elif table == Table.VERSIONS:
            versions[int.from_bytes(key[-8:])] = from_row(flows.Version, unpack(value))
        elif table == Table.DEDUPE:
            run, until, *_ = unpack(value)
            accept.remember(commit, flow, parts(key)[1], run, until - commit.now)
            known_until[run] = max(until, known_until.get(run, 0))
        else:
            tx.put(Table(table), key, value)
        if table == Table.TIMERS and not from_row(Timer, unpack(value)).run:
            commit.count("timers", flow)
    for run in (parts(key)[0] for table, key in rows if table == Table.ANSWERS):
        answering.forget_after(commit, run, known_until.get(run, commit.now))
    for due in flow_handover.deadlines_of(commit, flow):
        commit.set_deadline(due)
    for command in sorted(commands, key=itemgetter("at", "id")):
        devices.queue(commit, {name: fact for name, fact in command.items() if name != "id"})
    return versions


def _restore_run(commit: Commit, run: Run, rows: _Rows) -> None:
    tx = commit.tx
    commit.add(run)
    for (table, key), value in rows.items():
        if table == Table.DEAD_LETTERS:
            dead_letters.put(tx, letter := from_row(Letter, unpack(value)))
            commit.count("letters", run.flow, letter.reason)
        elif table == Table.LABELS:
            _, name, label = parts(key)
            labels.add(tx, run, {name: [label]})
        elif table == Table.BATCHES:
            batches.add(tx, run.id, int.from_bytes(key[-8:]), value.decode())
        elif table != Table.RUNS and (table != Table.INPUTS or run.gathering or key == run.id.encode()):
            tx.put(Table(table), key, value)
        if table == Table.FEEDS and key.count(b"\0") == 1:
            commit.set_deadline(Deadline(AT_ONCE, "feed", tuple(parts(key))))
    run.token, run.reserved = run.token + 1, 0
    if run.outages or run.status == "paused":  # breakers and credit are asked anew
        run.status, run.after_outage, run.outages, run.wake_at = "queued", bool(run.outages), None, None
    if run.wake_at is not None:
        commit.set_deadline(Deadline(run.wake_at, "wake", (run.id,)))
    start_timing(commit, run)
    if run.gathering:
        batch_closing.count_open(commit, run, 1)
    if run.letter_fate:
        commit.count(run.letter_fate, run.flow, run.status)
    if run.ended:
        run.ended_at = min(run.ended_at or commit.now, commit.now)  # or retention would take it for a retried one
        commit.start_retention(run)
        if run.letter_fate != "discarded":
            maps.note_blocked(tx, run)
