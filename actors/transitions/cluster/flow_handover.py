"""A flow's home: only the host that has it gives it away, in one envelope with all that the flow keeps."""

from typing import Any

from ....engine.data.errors import Refusal
from ....engine.records.runs import UNFINISHED
from ....storage.layout import Table
from ....storage.tables import counts, deadlines, dedupe, envelopes, memory, replicated, runs, timers
from ...state.messages import transition
from ...writer.commit import Commit
from ..intake import accept, expect_every
from ..reporting import events
from . import membership, outbox, run_transfer


@transition(alone=True)
def hand_over(commit: Commit, flow: str, to: str, by: str, how: str) -> bool:
    """False while a run is executing."""
    tx, row, cluster = commit.tx, replicated.Row(Table.HOMES, flow.encode()), membership.of(commit)
    if replicated.home(tx, flow) != cluster.name:
        raise Refusal(409, "not_home", f"this host is no longer the home of {flow}; ask again")
    if counts.get(tx, "runs", flow, "running"):
        return False
    unfinished = [commit.known_run(run) for run in list(runs.ids(tx, [flow], UNFINISHED))]
    # Those that have started hold their keys, so they come first.
    unfinished.sort(key=lambda run: (run.version is None, run.status == "queued", run.ticket().arrival))
    export = [run_transfer.export_run(commit, run) for run in unfinished]
    for due in deadlines_of(commit, flow):
        deadlines.delete(tx, due)
    armed = counts.get(tx, "timers", flow)
    commit.count("timers", flow, by=-armed)
    rows = run_transfer.take_rows(tx, flow, Table.MEMORY, Table.TIMERS, Table.STATUSES)
    # The new home tells the others, once it has everything.
    replicated.put_stamp(tx, row, stamp := outbox.next_stamp(commit, row), unshared=False)
    tx.save(*row, to)
    outbox.post(commit, envelopes.to_home(flow), "flow", flow, (rows, armed, export, stamp, dedupe.of_flow(tx, flow)))
    events.event(commit, flow, "moved", f"handed over to the host {to} by {by}")
    events.audit(commit, by, how, "move", flow, to=to)
    changed(commit, flow)
    return True


def take_over(commit: Commit, flow: str, content: Any) -> None:
    rows, armed, export, stamp, *more = content
    take_identities(commit, flow, more[0] if more else [])
    row = replicated.Row(Table.HOMES, flow.encode())
    replicated.put_stamp(commit.tx, row, stamp, unshared=False)
    commit.tx.save(*row, membership.of(commit).name)
    outbox.share(commit, *row)
    run_transfer.put_rows(commit.tx, rows)
    commit.count("timers", flow, by=armed)
    for due in deadlines_of(commit, flow):
        commit.set_deadline(due)
    changed(commit, flow)
    for one in export:
        run_transfer.import_run(commit, one)
    events.event(commit, flow, "moved", f"taken over by the host {membership.of(commit).name}")


def take_identities(commit: Commit, flow: str, identities: list[Any]) -> None:
    for identity, run, until in identities:
        if not dedupe.get(commit.tx, flow, identity, commit.now):
            accept.remember(commit, flow, identity, run, until - commit.now)


def deadlines_of(commit: Commit, flow: str) -> list[deadlines.Deadline]:
    expiries = ((key, kept.expires_at) for key, kept in memory.entries(commit.tx, flow))
    named = ((name, timers.get(commit.tx, flow, name)) for name in timers.names(commit.tx, flow))
    return [
        *(deadlines.Deadline(at, "memory", (flow, key)) for key, at in expiries if at),
        *(deadlines.Deadline(timer.due_at, "timer", (flow, name)) for name, timer in named if timer),
    ]


def changed(commit: Commit, flow: str) -> None:
    if deployed := commit.catalog.flows.get(flow):
        expect_every.arm(commit, flow, deployed.flow.expect_every)
    commit.after(_publish, membership.of(commit), flow, replicated.home(commit.tx, flow))


def _publish(cluster: membership.Membership, flow: str, home: str) -> None:
    cluster.homes = cluster.homes | {flow: home}
    cluster.wake("send")
    cluster.wake("failover")
