"""Decides, for one flow, which message starts, waits or leaves the queue, and when the flow pauses itself."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .flow_queue import FRESH, FROM_INSIDE, RESUMING, FlowQueue
from .guards.age import AgeClock
from .guards.failure_streak import FailureStreak
from .guards.pace import Pace
from .guards.start_rate import StartRate
from .guards.window import MINUTE_S, SlidingWindow
from .limits import Limits
from .runs import ENDED, Ticket

ROOT_SLOTS = 1024  # a root flow is exempt from concurrent_runs, but memory is not endless
_NOTHING_SAVED = (None, (), 0, 0, ((), None), False, 0)


class Rules(NamedTuple):
    limits: Limits
    root: bool = False
    start_interval_s: float | None = None
    rejects_overflow: bool = False


@dataclass
class Decisions:
    starts: list[str] = field(default_factory=list)
    drops: list[tuple[str, str]] = field(default_factory=list)
    """Runs that leave the queue, each with the guard that says so."""
    hits: Counter[str] = field(default_factory=Counter)
    tripped: Counter[str] = field(default_factory=Counter)
    """Guards that pause the flow, or would if it were not a root flow."""
    state_changed: bool = False


class Scheduler:
    """Tell it what happened, then call `decide`; call that again by `wake_at`."""

    def __init__(self, rules: Rules, saved: Any = None) -> None:
        self.rules = rules
        self.queue = FlowQueue()
        self.running: set[str] = set()
        self.paused = self.stopped = False
        self.idle = False
        """The host is starting, shutting down or waiting for its cluster."""
        self.waiting_elsewhere = 0
        self.wake_at: float | None = None
        rate, inside, streak, last_start, age, was_paused, paced_until = saved or _NOTHING_SAVED
        self._was_paused: bool = was_paused
        self._paced_until: float = paced_until
        self._rate, self._inside = StartRate(rate), SlidingWindow(inside)
        self._streak, self._pace, self._age = FailureStreak(streak), Pace(last_start), AgeClock(*age)
        self._held_until = 0.0
        """What was queued by then is held work: paced, and never taken for a loop."""
        self._paced = False
        self._arrived: list[Ticket] = []
        self._decisions = Decisions()

    def saved(self) -> Any:
        guards = self._rate.saved(), self._inside.saved(), self._streak.length, self._pace.last_start, self._age.saved()
        return *guards, self.paused, self._paced_until

    def catch_up(self, paused_since: float | None, now: float) -> None:
        """Brings a saved state up to date with what happened while no actor ran."""
        if not self._was_paused and (since := self._age.excused_since) is not None:
            # It was waiting for its pace. From when that wait was over, the outage ages its messages.
            self._age.excuse(False, max(since, min(self._paced_until, paused_since or now)))
        if paused_since is not None:
            self.pause(paused_since)
        elif self._was_paused:
            self.resume(now)

    def release(self, now: float) -> None:
        """All that waits now was held: by a pause, a stop or a restart."""
        self._held_until = max(self._held_until, now)

    def pause(self, since: float) -> None:
        self.paused = self._decisions.state_changed = True
        self._age.excuse(True, since)

    def resume(self, now: float) -> None:
        self.paused = False
        self._rate, self._streak = StartRate(), FailureStreak()
        self._age.excuse(False, now)
        self._decisions.state_changed = True
        self.release(now)

    def restore(self, ticket: Ticket) -> None:
        from_inside = self.rules.root and ticket.inside
        self.queue.add(ticket, RESUMING if ticket.started else FROM_INSIDE if from_inside else FRESH)

    def arrive(self, ticket: Ticket, now: float) -> None:
        self.running.discard(ticket.run)
        if not ticket.started:
            self._arrived.append(ticket)
            if ticket.replayed:
                self.release(ticket.queued_at)
            elif self._is_releasing():
                # It has to queue behind held work, so it is judged now: a loop must still be caught.
                self._count_demand(now, behind_held=True)
                self.release(ticket.queued_at)
        self.restore(ticket)

    def _is_releasing(self) -> bool:
        if self.paused or self.stopped or self.rules.root or self.rules.start_interval_s:
            return False
        head = self.queue.head(FRESH)
        return head is not None and head.queued_at <= self._held_until

    def leave(self, run: str, status: str | None, now: float) -> None:
        """The run parked or ended; with no status, it never reached the store."""
        self.running.discard(run)
        if status is not None and status not in ENDED:
            return self.queue.remove(run)
        self.queue.forget(run)
        length = self._streak.length
        if status and self._streak.trips(status, self.rules.limits.failures_in_a_row) and not self.paused:
            self._trip("failures_in_a_row", now)
        self._decisions.state_changed |= self._streak.length != length
        return None

    def refusal(self, ticket: Ticket, now: float) -> str | None:
        """The guard that holds this outside input back, if any does."""
        if self.fullness() is None:
            return None
        self._start_runs(now)  # some that seem to wait may only not have been started yet
        if (guard := self.fullness()) and not self._could_start_at_once(ticket):
            self._decisions.hits[guard] += 1
            return guard
        return None

    def fullness(self) -> str | None:
        rules, waiting = self.rules, self.queue.waiting
        if waiting + (0 if rules.root else self.waiting_elsewhere) >= rules.limits.backlog:
            return "backlog"
        refuses = not rules.root and (self.paused or self.stopped or self.idle or rules.rejects_overflow)
        return "waiting_runs" if refuses and waiting >= rules.limits.waiting_runs else None

    def _could_start_at_once(self, ticket: Ticket) -> bool:
        """Such a message adds nothing to the backlog, so another flow's flood does not turn it away."""
        held = self.paused or self.stopped or self.idle
        blocked = held or self.rules.start_interval_s or self.queue.holder_of(ticket.key)
        return not blocked and self._has_slot() and self.queue.head(FRESH) is None

    def decide(self, now: float) -> Decisions:
        self.wake_at = None
        if self._held_until > now + MINUTE_S:  # the clock was set back, and a loop would pass for held work
            self._held_until = now
        self._expire(now)
        self._start_runs(now)
        self._decisions.state_changed |= self._age.excuse(self.paused or self._paced, now)
        self._trim()
        self._wake_for_expiry(now)
        decisions, self._decisions = self._decisions, Decisions()
        return decisions

    def _has_slot(self) -> bool:
        return len(self.running) < (ROOT_SLOTS if self.rules.root else self.rules.limits.concurrent_runs)

    def _start_runs(self, now: float) -> None:
        self._paced = False
        if self.stopped or self.idle:
            return
        while self._has_slot() and (ticket := self.queue.head(RESUMING)):
            self._start(ticket)
        for lane in (FRESH, FROM_INSIDE):
            while not self.paused and self._has_slot() and (ticket := self.queue.head(lane)):
                if not self._may_start(ticket, lane, now):
                    break
                self._start(ticket)
                self._decisions.state_changed = True

    def _may_start(self, ticket: Ticket, lane: int, now: float) -> bool:
        interval_s, limit = self.rules.start_interval_s, self.rules.limits.runs_per_minute
        live = self._held_until < ticket.queued_at < now + MINUTE_S
        if interval_s and (due := self._pace.next_start_at(now, interval_s)) > now:
            return self._wait_until(due)
        if lane == FROM_INSIDE:
            if self._inside.is_full(now, limit):
                if live:
                    self._trip("runs_per_minute", now)
                    self.release(now)
                return self._wait_until(self._inside.frees_at())
            self._inside.add(now)
        elif not self.rules.root:
            if live and self._rate.would_trip(now, limit):
                self._trip("runs_per_minute", now)
                return False
            if (due := self._rate.next_start_at(now, limit)) > now:  # held work has used up the minute
                self._hold_all(now)
                return self._wait_until(due)
            self._rate.count_start(now)
        if live and lane == FRESH:
            self._count_demand(now)
        if interval_s:
            self._pace.count_start(now, interval_s)
        return True

    def _hold_all(self, now: float) -> None:
        for ticket in reversed(self.queue.arrivals.values()):
            if ticket.queued_at <= self._held_until or self.paused:
                break
            self._count_demand(now, behind_held=True)
        self.release(now)

    def _count_demand(self, now: float, *, behind_held: bool = False) -> None:
        """A paced loop asks for just as many runs as may start, never more, so there reaching the limit trips it."""
        self._decisions.state_changed = True
        limit = self.rules.limits.runs_per_minute
        if not self._rate.admit_demand(now, limit) or (behind_held and self._rate.would_trip(now, limit)):
            self._trip("runs_per_minute", now)

    def _trip(self, guard: str, now: float) -> None:
        self._decisions.tripped[guard] += 1
        self._decisions.hits[guard] += 1
        if not self.rules.root:
            self.pause(now)

    def _wait_until(self, due: float) -> bool:
        self._paced, self._paced_until = True, due
        self.wake_at = min(due, self.wake_at or due)
        return False

    def _start(self, ticket: Ticket) -> None:
        self.queue.remove(ticket.run)
        self.running.add(ticket.run)
        self._decisions.starts.append(ticket.run)

    def _drop(self, run: str, guard: str) -> None:
        self.queue.forget(run)
        self._decisions.drops.append((run, guard))

    def _expire(self, now: float) -> None:
        for waiting in (self.queue.arrivals, self.queue.replays):
            while waiting:
                oldest = next(iter(waiting.values()))
                if self._age.age(oldest.queued_at, now) <= self.rules.limits.max_age:
                    break
                self._drop(oldest.run, "max_age")

    def _wake_for_expiry(self, now: float) -> None:
        for waiting in (self.queue.arrivals, self.queue.replays):
            if waiting and self._age.excused_since is None:
                age = self._age.age(next(iter(waiting.values())).queued_at, now)
                due = now + self.rules.limits.max_age - age + 0.001
                self.wake_at = min(due, self.wake_at or due)

    def _trim(self) -> None:
        """Applies the queue's limits to what has just arrived and could not start."""
        rules, queue = self.rules, self.queue
        left_waiting = [ticket for ticket in self._arrived if ticket.run in queue and not ticket.replayed]
        self._arrived.clear()
        if left_waiting and not rules.root:
            if not (self._has_slot() or self.paused or self.stopped):
                self._decisions.hits["concurrent_runs"] += len(left_waiting)
            while len(queue.arrivals) > rules.limits.waiting_runs:
                self._drop(next(iter(queue.arrivals)), "waiting_runs")
        room = rules.limits.backlog - (0 if rules.root else self.waiting_elsewhere)
        for ticket in reversed(left_waiting):
            if ticket.inside and queue.waiting > room and ticket.run in queue:
                self._drop(ticket.run, "backlog")
