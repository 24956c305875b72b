"""Envelopes are opened, and the outbox hears what became of its own."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ....engine.data.errors import Refusal
from ....engine.data.rows import from_row
from ....engine.records.runs import Run
from ....storage.tables import dedupe, envelopes, remote_children
from ....storage.tables.envelopes import Envelope
from ...state.flow_log import not_home
from ...writer.commit import Commit
from ..intake import accept
from ..lifecycle.run_status import end, problem, tell_parent
from ..reporting import events
from ..runs import recovery
from . import flow_handover, membership, outbox, run_transfer

ENVELOPE_MEMORY_S = 4 * 86400
_ENVELOPES = " parcels"  # in place of a flow's name, which cannot start with a space


def receive_at_home(commit: Commit, flow: str, received: list[Envelope]) -> None:
    """A replicated flow remembers its envelopes itself, wherever it goes."""
    if not commit.cluster.live_log(flow):
        raise not_home(flow)
    receive(commit, received, flow)


def receive(commit: Commit, received: list[Envelope], scope: str = _ENVELOPES) -> None:
    for envelope in received:
        if is_new(commit, envelope, scope):
            _OPEN[envelope.kind](commit, envelope.flow, envelope.content)


def is_new(commit: Commit, envelope: Envelope, scope: str = _ENVELOPES) -> bool:
    """True only once."""
    if dedupe.get(commit.tx, scope, envelope.id, commit.now):
        return False
    accept.remember(commit, scope, envelope.id, "", ENVELOPE_MEMORY_S)
    commit.count("parcels", "received")
    return True


def _run(commit: Commit, flow: str, export: run_transfer.RunExport) -> None:
    if outbox.is_elsewhere(commit, flow):
        outbox.post(commit, envelopes.to_home(flow), "run", flow, export)
    else:
        run_transfer.import_run(commit, export)


def _outcome(commit: Commit, flow: str, content: Any) -> None:
    child, host = from_row(Run, content[0]), content[1]
    parent = commit.run(child.parent or "")
    if commit.cluster.is_home(commit, flow) if outbox.is_replicated(commit, flow) else parent:
        remote_children.put(commit.tx, child, host)
        if parent:
            tell_parent(commit, parent, child)
    else:
        outbox.tell_distant_parent(commit, child, host)


def _retry(commit: Commit, _flow: str, row: Any) -> None:
    """A parent on another host is retried. If its child cannot be, it hears so, and fails again."""
    child = commit.run(row[0]) or from_row(Run, row)
    if commit.run(child.id) and child.ended and not commit.flags.stop and child.status != "completed":
        with suppress(Refusal):
            recovery.replay_run(commit, child)
    if child.ended:
        outbox.tell_distant_parent(commit, child)


_OPEN: dict[str, Callable[[Commit, str, Any], None]] = {
    "run": _run,
    "outcome": _outcome,
    "retry": _retry,
    "flow": flow_handover.take_over,
    "identities": flow_handover.take_identities,
}


def settle(commit: Commit, destination: str, outcomes: list[tuple[Envelope, str | None]]) -> None:
    """Takes envelopes off the outbox. One that is a repeat comes with the first run; any other has been passed on."""
    for envelope, first in outcomes:
        if not envelopes.delete(commit.tx, destination, envelope.id):
            continue
        if first:
            _repeat(commit, envelope, first)
        elif destination == envelopes.THIS_HOST:
            _run(commit, envelope.flow, envelope.content)
        else:
            commit.count("parcels", "sent")
        if envelope.identity:
            commit.after(membership.of(commit).answer_sender, envelope.identity[3], first)


def _repeat(commit: Commit, envelope: Envelope, first: str) -> None:
    assert envelope.identity
    digest, remember_s, guard, run_id, accepted_at = envelope.identity
    accept.remember(commit, envelope.flow, digest, first, max(accepted_at + remember_s - commit.now, 0))
    commit.count("accepted", envelope.flow, by=-1)
    commit.count("repeats", envelope.flow)
    if guard:
        events.hit(commit, envelope.flow, guard)
    if run_id not in membership.of(commit).waiters:  # its sender was given this id, so it must lead somewhere
        error = problem("duplicate", f"the message was a repeat of the run {first}") | {"details": {"run": first}}
        end(commit, run_transfer.import_run(commit, envelope.content), "dropped", error=error)
