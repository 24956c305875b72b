"""Schedules tick. A tick's run and the move to the next tick commit together, so each happens once."""

from contextlib import suppress
from typing import NamedTuple

from ....engine.data.units import format_time
from ....engine.data.values import pack, unpack
from ....engine.records.runs import Run
from ....engine.triggers.schedule import Schedule
from ....storage.checksums import Damaged
from ....storage.tables import cursors, deadlines, guards, inputs, schedules
from ....storage.tables.schedules import Ticking, by_id, id_of
from ...state.catalog import Deployed
from ...writer.commit import Commit
from ..lifecycle.run_status import end, problem
from ..reporting import events
from . import accept

_EVENTS_QUIET_S = 3600
_WHY_SKIPPED = {
    "missed": "a later one had come due before it could start",
    "overlap": "the run of the one before had not ended",
    "max_age": "it was older than max_age",
}


def arm(commit: Commit, flow: str, listed: list[Schedule]) -> None:
    wanted = by_id(listed) if listed and not commit.flags.offline else {}
    stored = schedules.of_flow(commit.tx, flow)
    for name in stored.keys() - wanted.keys():
        schedules.delete(commit.tx, flow, name)
        deadlines.delete(commit.tx, deadlines.Deadline(stored[name].next, "tick", (flow, name)))
    for name, schedule in wanted.items():
        ticking = stored.get(name) or Ticking(commit.now if schedule.fetches else schedule.after(commit.now))
        if not (ticking.settled or schedule.fetches) and (
            origin := commit.cluster.origin_of_ticks(commit.now, schedule.every)
        ):
            deadlines.delete(commit.tx, deadlines.Deadline(ticking.next, "tick", (flow, name)))
            ticking.settled, ticking.next = origin, schedule.after(origin)
        _keep(commit, flow, name, ticking)


def _keep(commit: Commit, flow: str, name: str, ticking: Ticking) -> None:
    schedules.put(commit.tx, flow, name, ticking)
    commit.set_deadline(deadlines.Deadline(ticking.next, "tick", (flow, name)))


def resume(commit: Commit, flow: str) -> None:
    for name in schedules.of_flow(commit.tx, flow):
        tick(commit, flow, name)


def tick(commit: Commit, flow: str, name: str) -> None:
    deployed, ticking = commit.catalog.flows.get(flow), schedules.get(commit.tx, flow, name)
    if not (deployed and ticking and (schedule := by_id(deployed.flow.on.ticking).get(name))):
        return None
    if commit.cluster.awaits_home(deployed):
        return _leave_to_home(commit, flow, name, schedule, ticking)
    latest, number = ticking.held, int(ticking.held is not None)
    if ticking.next <= commit.now:
        latest, more = schedule.due(ticking.next, commit.now)
        ticking.next, number = schedule.after(latest), number + more
    if latest is None:
        return None
    if schedule.fetches:
        _fetch(commit, deployed, schedule, ticking)
        return _keep(commit, flow, name, ticking)
    if commit.cluster.claim_tick(commit, flow, name):
        ticking.held = latest
        return _keep(commit, flow, name, ticking)
    missed, ticking.held = number > 1 or ticking.held is not None, None
    if number > 1:
        _skip(commit, flow, ticking, "missed", number - 1)
    if guards.get_pause(commit.tx, flow):
        ticking.held = latest
    else:
        _start(commit, deployed, schedule, ticking, latest, missed=missed)
    return _keep(commit, flow, name, ticking)


def _leave_to_home(commit: Commit, flow: str, name: str, schedule: Schedule, ticking: Ticking) -> None:
    """Where the flow may yet begin or go on, the tick stays due until it does."""
    if flow not in commit.cluster.logs and commit.cluster.home_elsewhere(flow):
        ticking.next = schedule.after(commit.now)
        _keep(commit, flow, name, ticking)


def _fetch(commit: Commit, deployed: Deployed, schedule: Schedule, ticking: Ticking) -> None:
    """The run counts as begun, so that no guard on starts sees it."""
    flow = deployed.record.name
    if commit.run(ticking.run or "") or guards.get_pause(commit.tx, flow) or not commit.cluster.is_home(commit, flow):
        return
    run = Run(commit.new_id(), flow, commit.now, commit.now, version=deployed.record.version)
    run.fetches, ticking.last, ticking.run = id_of(schedule.summary()), commit.now, run.id
    commit.add(run)
    trigger = {"kind": "fetch", "name": schedule.fetches} | cursors.get(commit.tx, flow, schedule.fetches)
    inputs.put(commit.tx, run.id, pack((None, trigger)))
    commit.move(run, "queued")


class Turns(NamedTuple):
    """A schedule as the whole cluster sees it. Kept there by position."""

    due: float
    """The latest tick that was given to a host or skipped."""
    last: float | None
    host: str | None
    """Which got the tick `last`."""
    skipped: int
    won: dict[str, float]
    """By store, its latest tick. A host that died before it could start that one finds it here."""
    own_skips: dict[str, int]
    """By store, the ticks that it won and then had to skip."""


def follow(commit: Commit, flow: str, name: str, turns: Turns, skips: dict[str, int]) -> None:
    """Starts the tick that this host has won, if any. `skips` are those that it was the one to count."""
    deployed, ticking = commit.catalog.flows.get(flow), schedules.get(commit.tx, flow, name)
    if not (deployed and ticking and (schedule := by_id(deployed.flow.on.ticking).get(name))):
        return
    for reason, number in skips.items():
        _tell_of_skip(commit, flow, reason, number)
    if (won := turns.won.get(commit.store_tag, 0)) > ticking.settled:
        _start(commit, deployed, schedule, ticking, won, missed="missed" in skips)
    ticking.settled, ticking.last = max(ticking.settled, turns.due), turns.last
    by_others = sum(number for tag, number in turns.own_skips.items() if tag != commit.store_tag)
    ticking.skipped_in_cluster = turns.skipped + by_others
    if ticking.held and ticking.held <= ticking.settled:
        ticking.held = None
    schedules.put(commit.tx, flow, name, ticking)


def _start(
    commit: Commit, deployed: Deployed, schedule: Schedule, ticking: Ticking, due_at: float, *, missed: bool
) -> None:
    flow, max_age = deployed.record.name, deployed.limits.max_age
    if commit.now - due_at > max_age:
        events.hit(commit, flow, "max_age")
        return _skip(commit, flow, ticking, "max_age")
    before = commit.run(ticking.run or "")
    if before and not before.ended and schedule.overlap == "skip":
        if before.version is not None or not (missed or commit.now - before.queued_at > max_age):
            return _skip(commit, flow, ticking, "overlap")
        # The one before was held up too, and must not keep the latest from running.
        end(commit, before, "cancelled", error=problem("expired", f"the tick was skipped: {_WHY_SKIPPED['missed']}"))
        _skip(commit, flow, ticking, "missed")
    run = accept.deliver(commit, deployed, None, "schedule", {"name": schedule.summary(), "time": format_time(due_at)})
    run.tick = True
    ticking.last, ticking.run = due_at, run.id
    return None


def expire(commit: Commit, run: Run, why: str) -> None:
    """A tick has waited too long in the queue."""
    end(commit, run, "dropped", error=problem("skipped", f"the tick was skipped: {why}"))
    with suppress(Damaged):  # the run and the guard's hit still tell of it
        name = id_of(unpack(inputs.get(commit.tx, run.id))[1]["name"])
        if ticking := schedules.get(commit.tx, run.flow, name):
            _skip(commit, run.flow, ticking, "max_age")
            schedules.put(commit.tx, run.flow, name, ticking)


def _skip(commit: Commit, flow: str, ticking: Ticking, reason: str, number: int = 1) -> None:
    ticking.skipped += number
    _tell_of_skip(commit, flow, reason, number)


def _tell_of_skip(commit: Commit, flow: str, reason: str, number: int) -> None:
    why = _WHY_SKIPPED[reason]
    message = f"a tick was skipped: {why}" if number == 1 else f"{number:,} ticks were missed, and are skipped"
    events.event(commit, flow, "tick_skipped", message, quiet_s=_EVENTS_QUIET_S, reason=reason)
