"""This host gets a copy of a replicated flow, works on it, and gives it up. Each step has a commit of its own."""

from itertools import islice

from ....storage.layout import Table, prefix
from ....storage.store import Tx
from ....storage.tables import counts, dedupe, envelopes, log_positions, replicated, runs
from ....storage.tables.log_positions import Position
from ...state.flow_log import FlowLog
from ...state.messages import Permit, Recall, transition
from ...writer.commit import Commit
from ..intake import ticks
from ..reporting import events
from ..runs import leases
from . import flow_handover, log_recording, log_restoring, log_rows, outbox, run_transfer
from .log_rows import State

_NOT_RUNNING = ("queued", "waiting", "paused")
_MOST_STRAYS = 10_000  # in one commit


@transition(alone=True)
def adopt(commit: Commit, flow: str, state: State, epoch: int, last_id: str) -> None:
    commit.tx.changed = None
    commit.follow_ids(last_id)
    copy = commit.new_id()[:16]
    log_restoring.restore(commit, flow, copy, state)
    log_positions.put(commit.tx, flow, Position(copy, epoch, 0))
    commit.after(_replace, commit, flow, FlowLog(flow, copy))


@transition(alone=True)
def go_live(commit: Commit, flow: str, epoch: int, taken_from: str | None) -> tuple[FlowLog, log_recording.Cursor]:
    """The store may be ahead of the log, so nothing counts as kept until the snapshot that begins here is whole."""
    log = commit.cluster.logs.get(flow) or FlowLog(flow, commit.new_id()[:16])
    before = log_positions.get(commit.tx, flow)
    log_positions.put(commit.tx, flow, Position(log.copy, epoch, before.number if before else 0))
    if taken_from is not None:
        for run in leases.running(commit, flow):
            leases.take_over(commit, run.id, run.token, "failover")
        events.event(commit, flow, "moved", f"taken over from the host {taken_from}")
    _arm(commit, flow)
    commit.after(setattr, log, "live", True)
    commit.after(_replace, commit, flow, log)
    return log, log_recording.begin_snapshot(commit, log, log_rows.BEGIN_AFTER_GAP)


def note_gone_back(commit: Commit, flow: str) -> None:
    message = (
        f"NATS had lost entries of the log of {flow}, and the host {commit.cluster.name} has restored them; "
        "the copies of that stream no longer agree, so have NATS make them anew"
    )
    events.alert(commit, "replication_unsafe", flow, message, subject="gone back")


def name_home(commit: Commit, flow: str, host: str) -> None:
    """Only a hint, for input and for those who watch the home. The log decides."""
    if replicated.home(commit.tx, flow) != host:
        commit.tx.save(Table.HOMES, flow.encode(), host)
        outbox.share(commit, Table.HOMES, flow.encode())
    flow_handover.changed(commit, flow)


@transition(alone=True)
def release(commit: Commit, log: FlowLog) -> bool:
    """Stops recording, once no run is executing. Those that are give way after the call that they are making."""
    if counts.get(commit.tx, "runs", log.flow, "running"):
        for run in leases.running(commit, log.flow):
            commit.after(commit.mail.pool.post, Recall(run.id, run.token))
        return False
    doubt(commit, log)
    return True


@transition(alone=True)
def doubt(commit: Commit, log: FlowLog) -> None:
    """The copy stays, unconfirmed, until the log shows who has the flow."""
    if commit.cluster.logs.get(log.flow) is log:
        commit.after(setattr, log, "live", False)
        commit.after(_replace, commit, log.flow, FlowLog(log.flow, log.copy))


@transition(alone=True)
def discard(commit: Commit, log: FlowLog) -> None:
    """The log has gone on without this copy."""
    commit.tx.changed = None
    log_restoring.remove(commit, log.flow, log.copy)
    keep_as_local(commit, log)


@transition(alone=True)
def keep_as_local(commit: Commit, log: FlowLog) -> None:
    """The flow is no longer replicated."""
    log_positions.delete(commit.tx, log.flow)
    _arm(commit, log.flow)
    commit.after(log.end)
    commit.after(_replace, commit, log.flow, None)


def has_strays(tx: Tx, flow: str) -> bool:
    """Runs and identities that were on another host than the home when the flow became replicated."""
    has_runs = any(counts.get(tx, "runs", flow, status) for status in _NOT_RUNNING)
    return has_runs or any(tx.keys(Table.DEDUPE, prefix(flow)))


def send_strays_home(commit: Commit, flow: str) -> None:
    tx = commit.tx
    if flow in commit.cluster.logs:
        return
    if identities := dedupe.of_flow(tx, flow, _MOST_STRAYS):
        outbox.post(commit, envelopes.to_home(flow), "identities", flow, identities)
    for identity, *_ in identities:
        dedupe.delete(tx, flow, identity)
    commit.write()
    for run_id in list(islice(runs.ids(tx, [flow], _NOT_RUNNING), _MOST_STRAYS)):
        run_transfer.send_home(commit, commit.known_run(run_id))


def _arm(commit: Commit, flow: str) -> None:
    if (deployed := commit.catalog.flows.get(flow)) and not deployed.flow.unloadable:
        ticks.arm(commit, flow, deployed.flow.on.ticking)


def _replace(commit: Commit, flow: str, log: FlowLog | None) -> None:
    cluster, mail = commit.cluster, commit.mail
    cluster.logs = {name: one for name, one in (cluster.logs | {flow: log}).items() if one}
    if log is None:
        cluster.permits.pop(flow, None)
        mail.pool.post(Permit(flow))
    for mailbox in (mail.flow(flow), mail.notifier, mail.mqtt):
        mailbox.wake()
    cluster.wake("send")
