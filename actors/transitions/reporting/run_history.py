"""Writes a run's history. Nothing here is reached by a run that just goes well."""

from ....engine.data.values import Json
from ....engine.records.runs import Run
from ....storage.tables import history, period_counts
from ...writer.commit import Commit


def note(commit: Commit, run: Run, kind: str, **facts: Json) -> None:
    history.add(commit.tx, run.id, {"at": commit.now, "kind": kind, "by": commit.asked_by} | facts)


def ended(commit: Commit, run: Run) -> None:
    """A dropped message is noted only if it is retried, so that shedding load stays cheap."""
    if run.status in ("failed", "cancelled"):
        _note_end(commit, run)
    elif run.status == "completed" and run.retried and (parent := commit.run(run.parent or "")) and parent.ended:
        note(commit, parent, "child_mended", child=run.id)


def retried(commit: Commit, run: Run) -> None:
    """Call it while the run still has its error."""
    if run.status == "dropped":
        _note_end(commit, run, at=run.ended_at or commit.now, by=None)
    if run.status == "failed" and run.ended_at:
        commit.count(*period_counts.hour(run.ended_at), run.flow, period_counts.RETRIED)
    run.retried = True
    note(commit, run, "retried")


def _note_end(commit: Commit, run: Run, **facts: Json) -> None:
    if run.error and run.error["code"] == "emergency_stop" and commit.flags.stop:
        facts["by"] = commit.flags.stop.by
    note(commit, run, run.status, error=run.error and history.brief(run.error), version=run.version, **facts)
