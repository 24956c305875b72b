"""What a flow's actor starts from. It is read in a commit, so each notice is either part of it or comes after it."""

from typing import Any

from ....storage.store import Tx
from ....storage.tables import guards, outages, runs
from ...base.actor import log
from ...state.messages import Snapshot, transition
from ...writer.commit import Commit
from . import leases


@transition(alone=True)
def take_snapshot(commit: Commit, flow: str, asked_by: object) -> None:
    tx, running = commit.tx, [run.id for run in leases.running(commit, flow)]
    queue = (runs.tickets(tx, flow), running, outages.of_flow(tx, flow))
    commit.after(commit.mail.tell_flow, flow, Snapshot(asked_by, *queue, *_guarding(tx, flow)))


def blank_snapshot(tx: Tx, flow: str, asked_by: object) -> Snapshot:
    """For a flow whose notices are all unread. In a snapshot, its first messages would pass for held work."""
    return Snapshot(asked_by, [], [], set(), *_guarding(tx, flow))


def _guarding(tx: Tx, flow: str) -> tuple[guards.Pause | None, Any, Any]:
    return guards.get_pause(tx, flow), _guard_state(tx, flow, "scheduler"), _guard_state(tx, flow, "breakers")


def _guard_state(tx: Tx, flow: str, part: str) -> Any:
    try:
        return guards.get_state(tx, flow, part)
    except ValueError:
        log.error("the saved state of the %s of %s is damaged, so its counts start afresh", part, flow)
        return None
