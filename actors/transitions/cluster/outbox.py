"""What a commit leaves for other hosts: a changed row to share, or an envelope."""

from typing import Any

from ....engine.data.rows import as_row
from ....engine.records.runs import Run
from ....storage.layout import Table
from ....storage.tables import envelopes, replicated
from ...writer.commit import Commit
from . import membership


def next_stamp(commit: Commit, row: replicated.Row) -> replicated.Stamp:
    """Later than the change before it, even if that host's clock is ahead."""
    before = replicated.stamp(commit.tx, row)
    return [max(commit.now, before[0] + 0.001 if before else 0), commit.store_tag]


def share(commit: Commit, table: Table, key: bytes, *, proposal: bool = False) -> None:
    row = replicated.Row(table, key)
    stamp = [0, commit.store_tag] if proposal else next_stamp(commit, row)
    replicated.put_stamp(commit.tx, row, stamp, unshared=True)
    commit.after(commit.cluster.wake, "share")


def post(
    commit: Commit, destination: str, kind: str, flow: str, content: Any, identity: list[Any] | None = None
) -> None:
    envelopes.put(commit.tx, destination, envelopes.Envelope(commit.new_id(), kind, flow, content, identity))
    commit.at_end(_wake_sender)


def _wake_sender(commit: Commit) -> None:
    commit.after(commit.cluster.wake, "send")


def tell_distant_parent(commit: Commit, child: Run, ended_on: str | None = None) -> None:
    """The parent is where the child came from, unless its flow has been moved since."""
    cluster = membership.of(commit)
    flow, content = child.chain[-1], (as_row(child), ended_on or cluster.name)
    came_from = child.parent_host or cluster.name
    if is_replicated(commit, flow):
        destination = envelopes.to_home(flow)
    elif not ended_on and (came_from != cluster.name or is_replicated(commit, child.flow)):
        destination = envelopes.to_host(came_from)
    elif replicated.home(commit.tx, flow) not in (None, cluster.name):
        destination = envelopes.to_home(flow)
    else:
        return
    post(commit, coming_from(commit, "" if ended_on else child.flow, destination), "outcome", flow, content)


def retry_distant_child(commit: Commit, child: Run, host: str) -> None:
    destination = envelopes.to_home(child.flow) if is_replicated(commit, child.flow) else envelopes.to_host(host)
    post(commit, coming_from(commit, child.chain[-1], destination), "retry", child.flow, as_row(child))


def coming_from(commit: Commit, source: str, destination: str) -> str:
    return envelopes.coming_from(source, destination) if source in commit.cluster.logs else destination


def is_replicated(commit: Commit, flow: str) -> bool:
    deployed = commit.catalog.known.get(flow)
    return deployed is not None and commit.cluster.replicates(deployed)


def is_elsewhere(commit: Commit, flow: str) -> bool:
    """As `Membership.is_elsewhere`, but true to this commit."""
    deployed = commit.catalog.flows.get(flow)
    needs_home = is_replicated(commit, flow) or (deployed is not None and deployed.needs_home)
    return needs_home and not commit.cluster.is_home(commit, flow)
