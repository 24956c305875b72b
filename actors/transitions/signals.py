"""Signals to a run."""

from ...engine.errors import Refusal
from ...engine.values import Json
from ...storage import signals
from ..commit import Commit
from .effect import Effect
from .lifecycle import nudge

MOST_QUEUED = 1000


def send(commit: Commit, run_id: str, name: str, data: Json) -> None:
    run = commit.known_run(run_id)
    if run.ended:
        raise Refusal(409, "run_ended", f"the run has already ended as {run.status}")
    if sum(1 for _ in signals.names(commit.tx, run.id)) >= MOST_QUEUED:
        raise Refusal(429, "too_many_signals", f"the run already holds {MOST_QUEUED} signals that it has not taken")
    signals.put(commit.tx, run.id, signals.Signal(name, commit.hub.run_ids.new(commit.now), commit.now, data))
    nudge(commit, run)


def take(effect: Effect, *, name: str, deadline: float | None) -> Json:
    """None while there is nothing to take and time is left."""
    commit, run = effect.commit, effect.run
    signal = signals.first(commit.tx, run.id, name)
    if signal and (deadline is None or signal.at <= deadline):
        signals.delete(commit.tx, run.id, signal)
        return {"data": signal.data, "timed_out": False}
    return {"data": None, "timed_out": True} if deadline is not None and commit.now >= deadline else None
