"""The moves between a run's statuses that every other transition is made of."""

from contextlib import suppress
from functools import partial
from itertools import islice

from ....engine.data.errors import Error
from ....engine.data.values import Json, unpack
from ....engine.records.runs import Run
from ....storage.checksums import Damaged
from ....storage.tables import (
    cursors,
    deadlines,
    feeds,
    inputs,
    journals,
    maps,
    outages,
    period_counts,
    runs,
    schedules,
)
from ...base.actor import log
from ...state.messages import Halt, Left, Recall, ToRun
from ...writer.commit import Commit
from ..reporting import events, run_history, tracing
from . import batch_closing, credit, dead_lettering, failure_notices

_MOST_WOKEN = 500


def problem(code: str, message: str) -> Error:
    return {"code": code, "message": message, "step": None}


def requeue(commit: Commit, run: Run) -> None:
    if run.gathering:
        batch_closing.close(commit, run)
    run.after_outage |= bool(run.outages)
    unpark(commit, run)
    credit.release(commit, run)
    run.token += 1
    commit.move(run, "queued")


def park(commit: Commit, run: Run, wake_at: float | None, status: str = "waiting") -> None:
    credit.release(commit, run)
    run.token += 1
    run.wake_at = wake_at
    if wake_at is not None:
        commit.set_deadline(deadlines.Deadline(wake_at, "wake", (run.id,)))
    commit.move(run, status)
    tracing.advanced(commit, run)


def wake_at_deadline(commit: Commit, run_id: str) -> None:
    run = commit.run(run_id)
    if run and run.status in ("waiting", "paused"):
        requeue(commit, run)


def wake_for_credit(commit: Commit) -> None:
    """Wakes as many paused runs as there is credit for, and looks again shortly if that leaves any."""
    commit.write()
    most = min(credit.obtainable(commit), _MOST_WOKEN)
    paused = list(islice(runs.ids(commit.tx, commit.catalog.known, ["paused"]), most + 1))
    for run_id in paused[:most]:
        requeue(commit, commit.known_run(run_id))
    if len(paused) > most:
        credit.wake_if_any(commit)


def notify_waiter(commit: Commit, run: Run) -> None:
    """Something that the run may be waiting for has happened."""
    if run.gathering:
        return
    if run.status in ("waiting", "paused") and not run.backing_off:
        requeue(commit, run)
    elif run.status == "running":
        run.notified = True
        commit.save(run)
        commit.after(commit.mail.pool.post, ToRun(run.id, run.token, ("notify_waiter", run.id, run.token)))


def end(
    commit: Commit, run: Run, status: str, *, output: Json = None, error: Error | None = None, letter: str | None = None
) -> None:
    """`letter` is the reason for which the message is kept as a dead letter."""
    if run.gathering:
        batch_closing.close(commit, run)
    unpark(commit, run)
    if run.fetches:
        return _end_fetch(commit, run, output, error if status == "failed" else None)
    stop_timing(commit, run)
    run.timeout_at, run.after_outage = None, False
    credit.release(commit, run)
    run.output, run.error, run.ended_at = output, error, commit.now
    commit.move(run, status)
    run_history.ended(commit, run)
    tracing.ended(commit, run)
    commit.count("ended", run.flow, status)
    commit.count(*period_counts.hour(commit.now), run.flow, status)
    if status == "failed":
        failure_notices.run_failed(commit, run)
    runs.release_key(commit.tx, run)
    if letter:
        dead_lettering.keep(commit, run, letter)
    else:
        commit.start_retention(run)
    if run.started_at:
        commit.after(commit.timings.run_took, run.flow, commit.now - run.started_at)
    maps.note_blocked(commit.tx, run)
    parent = commit.run(run.parent or "") if run.awaited_at else None
    if parent and not commit.cluster.are_apart(commit, parent.flow, run.flow):
        tell_parent(commit, parent, run)
    elif run.awaited_at:
        commit.cluster.tell_parent(commit, run)
    if status == "completed" and (level := commit.catalog.known[run.flow].flow.record) != "full":
        journals.replace(commit.tx, run)
        if level == "minimal":
            inputs.delete(commit.tx, run.id)
            run.input_kept = False
    return None


def _end_fetch(commit: Commit, run: Run, more: Json, error: Error | None) -> None:
    tx, flow, name = commit.tx, run.flow, run.fetches or ""
    if error or more is not None:
        with suppress(Damaged):
            cursors.note_failure(
                tx, flow, unpack(inputs.get(tx, run.id))[1]["name"], error["message"][:1000] if error else None
            )
    journals.replace(tx, run)
    inputs.delete(tx, run.id)
    commit.withdraw(run)
    commit.after(commit.mail.tell_flow, flow, Left(run.id, None))
    if error:
        why = f"{error['code']} {error.get('http_status', '')}".strip()
        commit.after(partial(log.warning, extra={"flow": flow}), "%s cannot fetch: %s", flow, error["message"])
        events.alert(
            commit,
            "trigger_failing",
            flow,
            f"{flow} cannot fetch ({why}); 'fuseway why' and the log have more",
            subject=name,
        )
    elif more is not None:
        events.end_alert(commit, "trigger_failing", flow, name)
    if more and (ticking := schedules.get(tx, flow, name)):
        deadlines.delete(tx, deadlines.Deadline(ticking.next, "tick", (flow, name)))
        ticking.next = commit.now
        schedules.put(tx, flow, name, ticking)
        commit.set_deadline(deadlines.Deadline(ticking.next, "tick", (flow, name)))


def tell_parent(commit: Commit, parent: Run, child: Run) -> None:
    if child.item is not None:
        _tell_feed(commit, parent, child)
    elif (position := child.awaited_at or "") in parent.children_left:
        parent.children_left[position] -= 1
        commit.save(parent)
        if not parent.children_left[position]:
            del parent.children_left[position]
            notify_waiter(commit, parent)


def _tell_feed(commit: Commit, parent: Run, child: Run) -> None:
    feed = feeds.get(commit.tx, parent.id, feeds.name_of(child.awaited_at or ""))
    if feed and child.id in feed.running:
        feed.running.remove(child.id)
        feed.completed += child.status == "completed"
        feed.failed += child.status != "completed"
        feeds.put(commit.tx, feed)
        commit.set_deadline(deadlines.Deadline(deadlines.AT_ONCE, "feed", (parent.id, feed.name)))


def start_timing(commit: Commit, run: Run) -> None:
    if run.timeout_at:
        commit.set_deadline(deadlines.Deadline(run.timeout_at, "timeout", (run.id,)))


def stop_timing(commit: Commit, run: Run) -> None:
    if run.timeout_at:
        deadlines.delete(commit.tx, deadlines.Deadline(run.timeout_at, "timeout", (run.id,)))


def time_out(commit: Commit, run_id: str) -> None:
    if (run := commit.run(run_id)) and not run.ended:
        error = problem("run_timeout", "the run did not end within its flow's timeout")
        if not begin_undoing(commit, run, error):
            interrupt(commit, run, error, status="failed")


def begin_undoing(commit: Commit, run: Run, error: Error) -> bool:
    """Has a worker undo the run, which then ends with `error`. False if it can have nothing to undo."""
    flow = commit.catalog.version(commit.tx, run.flow, run.version) if run.started_at else None
    if not (flow and flow.undoes) or run.fetches or run.damaged:
        return False
    stop_timing(commit, run)
    asked_before, run.undoing, run.timeout_at = run.undoing, run.undoing or error, None
    commit.save(run)
    if run.status == "running" and not asked_before:
        # It keeps its lease until a call that is under way has been answered, so that this one is undone too.
        run.notified = True
        commit.after(commit.mail.pool.post, Recall(run.id, run.token))
    elif run.status in ("waiting", "paused"):
        requeue(commit, run)
    return True


def interrupt(commit: Commit, run: Run, error: Error, letter: str | None = None, status: str = "cancelled") -> None:
    """Ends a run from outside. Its token stays good, so that a reply that still arrives is recorded."""
    if run.status == "running":
        commit.after(commit.mail.pool.post, Halt(run.id, run.token))
    end(commit, run, status, error=error, letter=letter)


def unpark(commit: Commit, run: Run) -> None:
    if run.outages:
        for breaker in run.outages:
            outages.delete(commit.tx, run.flow, breaker, run.id)
        commit.count("in_outage", run.flow, by=-1)
        run.outages = None
    if run.wake_at is not None:
        deadlines.delete(commit.tx, deadlines.Deadline(run.wake_at, "wake", (run.id,)))
        run.wake_at = None
