"""The moves between a run's statuses that every other transition is made of."""

from ...engine.errors import Error
from ...engine.runs import Run
from ...engine.values import Json
from ...storage import dues
from ..commit import Commit
from ..messages import Halt


def problem(code: str, message: str) -> Error:
    return {"code": code, "message": message, "step": None}


def requeue(commit: Commit, run: Run) -> None:
    _forget_deadline(commit, run)
    run.token += 1
    commit.move(run, "queued")


def park(commit: Commit, run: Run, wake_at: float | None) -> None:
    run.token += 1
    run.wake_at = wake_at
    if wake_at is not None:
        commit.set_due(dues.Due(wake_at, "wake", (run.id,)))
    commit.move(run, "waiting")


def wake_at_deadline(commit: Commit, run_id: str) -> None:
    run = commit.run(run_id)
    if run and run.status == "waiting":
        requeue(commit, run)


def end(commit: Commit, run: Run, status: str, *, output: Json = None, error: Error | None = None) -> None:
    _forget_deadline(commit, run)
    run.output, run.error, run.ended_at = output, error, commit.now
    commit.move(run, status)


def interrupt(commit: Commit, run: Run, status: str, error: Error) -> None:
    """Ends a run from outside. Its token stays good, so that a reply that still arrives is recorded."""
    if run.status == "running":
        commit.after(commit.hub.pool.post, Halt(run.id, run.token))
    end(commit, run, status, error=error)


def _forget_deadline(commit: Commit, run: Run) -> None:
    if run.wake_at is not None:
        dues.delete(commit.tx, dues.Due(run.wake_at, "wake", (run.id,)))
        run.wake_at = None
