"""Signals to a run."""

from ....engine.data.errors import Refusal
from ....engine.data.values import Json
from ....engine.execution.signal_waits import wait_id
from ....storage.tables import dedupe, signals
from ...writer.commit import Commit
from ..intake import accept
from ..intake.compose import identity_for
from ..lifecycle.run_status import notify_waiter
from ..lifecycle.step_request import Effect
from ..reporting import run_history

MOST_QUEUED = 1000


def send(commit: Commit, run_id: str, name: str, data: Json, wait: str | None = None, key: str | None = None) -> bool:
    """With `wait`, only that wait takes it. Gives whether it is a repeat of one with this idempotency `key`."""
    run = commit.known_run(run_id)
    identity = key and identity_for(commit.catalog.known[run.flow], f"signal {run.id}", name, key)
    if identity and dedupe.get(commit.tx, run.flow, identity.digest, commit.now):
        return True
    if wait is not None and not any(
        one.id == wait and one.signal == name for one in commit.catalog.waits(commit.tx, run, commit.now)
    ):
        raise Refusal(
            409, "wait_over", f"the run is not waiting for '{name}' there: it was answered, or its time is up"
        )
    if run.ended:
        raise Refusal(409, "run_ended", f"the run has already ended as {run.status}")
    if wait is None and sum(1 for _ in signals.names(commit.tx, run.id)) >= MOST_QUEUED:
        raise Refusal(429, "too_many_signals", f"the run already holds {MOST_QUEUED} signals that it has not taken")
    kept_as = name if wait is None else signals.for_wait(name, wait)
    signals.put(commit.tx, run.id, signals.Signal(kept_as, commit.new_id(), commit.now, data))
    if identity:
        accept.remember(commit, run.flow, identity.digest, run.id, identity.remember_s)
    run_history.note(commit, run, "signal", signal=name)
    notify_waiter(commit, run)
    return False


def take(effect: Effect, *, name: str, deadline: float | None) -> Json:
    """None while there is nothing to take and time is left."""
    commit, run = effect.commit, effect.run
    own = signals.for_wait(name, wait_id(run, effect.position))
    signal = signals.first(commit.tx, run.id, own) or signals.first(commit.tx, run.id, name)
    if signal and (deadline is None or min(signal.at, commit.now) <= deadline):  # the clock may have been set back
        signals.delete(commit.tx, run.id, signal)
        return {"data": signal.data, "timed_out": False}
    return {"data": None, "timed_out": True} if deadline is not None and commit.now >= deadline else None
