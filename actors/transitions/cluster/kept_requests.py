"""A signal or a cancel for a run that is between two stores. The host that was asked keeps it until the run arrives."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ....engine.data.rows import from_row
from ....engine.data.values import unpack
from ....storage.layout import Table, key, prefix
from ....storage.store import Tx
from ....storage.tables.envelopes import Envelope
from ...writer.commit import Commit
from ..reporting import events
from ..runs import recovery
from ..steps import signals
from . import inbox, run_transfer

_KEPT = "kept_request"
_ACTIONS: dict[str, Callable[..., Any]] = {"signal": signals.send, "cancel": recovery.cancel}


class Kept(NamedTuple):
    """Stored and sent by position."""

    id: str
    run: str
    flow: str
    by: str
    how: str
    action: str
    arguments: list[Any]


def waiting(tx: Tx, *run: str) -> list[Kept]:
    """Each run's in the order in which they came."""
    return [from_row(Kept, unpack(row)) for _, row in tx.scan(Table.MARKS, prefix(_KEPT, *run))]


def keep(commit: Commit, request: Kept) -> None:
    commit.tx.save(Table.MARKS, key(_KEPT, request.run, request.id), request)
    commit.after(commit.cluster.wake, "kept requests")


def carry_out(commit: Commit, request: Kept) -> None:
    entry = {"by": request.by, "how": request.how, "action": request.action, "target": request.run}
    events.audited(commit, entry, _ACTIONS[request.action], request.run, *request.arguments)


def settle(commit: Commit, request: Kept, refused: str | None) -> None:
    if commit.tx.delete(Table.MARKS, key(_KEPT, request.run, request.id)) and refused:
        message = f"a {request.action} that was kept for the run {request.run} had no effect: {refused}"
        events.event(commit, request.flow, "request_refused", message, run=request.run)


def cancel_unopened(commit: Commit, envelope: Envelope, request: Kept) -> bool:
    """For an envelope that this host has claimed, so that no other opens it. False if it was opened before."""
    if is_new := inbox.is_new(commit, envelope):
        run_transfer.import_run(commit, envelope.content)
        carry_out(commit, request)
    return is_new
