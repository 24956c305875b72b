"""Decides, for one flow, which message starts, waits or leaves the queue, and when the flow pauses itself."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..data.rows import as_row, from_row
from ..records.runs import ENDED, Ticket
from ..settings.limits import Limits
from .age import AgeClock
from .failure_streak import FailureStreak
from .flow_queue import FRESH, FROM_INSIDE, REPLAYED, RESUMING, RETRIED, FlowQueue, StoredHolder
from .pace import Pace
from .saturation import Saturation
from .start_rate import StartRate
from .window import MINUTE_S, SlidingWindow

ROOT_SLOTS = 1024  # a root flow is exempt from concurrent_runs, but memory is not endless
_LIVE_FIRST, _BULK_FIRST = (FRESH, FROM_INSIDE, RETRIED, REPLAYED), (RETRIED, REPLAYED, FRESH, FROM_INSIDE)


class _Saved(NamedTuple):
    """Stored by position."""

    rate: Any = None
    inside: Any = ()
    streak: int = 0
    last_start: float = 0
    age: Any = ((), None)
    paused: bool = False
    paced_until: float = 0
    held_age: Any = ((), 0)
    alive_at: float | None = None
    saturation: Any = ()
    sharing: bool = False


class Rules(NamedTuple):
    limits: Limits
    root: bool = False
    start_interval_s: float | None = None
    overflow: str = "drop"


@dataclass
class Decisions:
    starts: list[Ticket] = field(default_factory=list)
    drops: list[tuple[str, str]] = field(default_factory=list)
    """Runs that leave the queue, each with the guard that says so."""
    hits: Counter[str] = field(default_factory=Counter)
    tripped: Counter[str] = field(default_factory=Counter)
    """Guards that pause the flow, or would if it were not a root flow."""
    state_changed: bool = False


def _begins_round(ticket: Ticket) -> bool:
    """It starts as new input does, so a loop is caught. But it has started: it keeps its key and is never dropped."""
    return ticket.between_rounds and not ticket.replayed


class Scheduler:
    """Tell it what happened, then call `decide`; call that again by `wake_at`."""

    def __init__(self, rules: Rules, stored_holder: StoredHolder, saved: Any = None) -> None:
        self.rules = rules
        self.queue = FlowQueue(stored_holder)
        self.running: set[str] = set()
        self.in_outage: set[str] = set()
        """Runs that parked for a server. They count towards `backlog` until they go on."""
        self.paused = self.stopped = False
        self.idle = False
        """The host is starting, shutting down or waiting for its cluster."""
        self.waiting_elsewhere = 0
        self.gathered: int | None = None
        """The messages in open batches, if the flow has `batch`."""
        self.wake_at: float | None = None
        state = self._state = from_row(_Saved, saved or ())
        self._paced_until, self._alive_at = state.paced_until, state.alive_at
        self._rate, self._inside = StartRate(state.rate), SlidingWindow(state.inside)
        self._streak, self._pace = FailureStreak(state.streak), Pace(state.last_start)
        self._saturation = from_row(Saturation, state.saturation)
        self._age = AgeClock(*state.age[:2])
        self._held_age = AgeClock(*state.held_age[:2])
        """Counts only a stop and the host's own outage, and no time behind other messages."""
        self._sharing = state.sharing
        """New input waits behind bulk work, which must not push it out."""
        self._bulk_running: set[str] = set()
        self._bulk_started_at = 0.0
        self._turns = _LIVE_FIRST
        self._held_until = 0.0
        """What was queued by then is held work: paced, and never taken for a loop."""
        self._paced = False
        self._arrived: list[Ticket] = []
        self._decisions = Decisions()

    def saved(self) -> Any:
        return self._state._replace(
            rate=self._rate.saved(),
            inside=self._inside.saved(),
            streak=self._streak.length,
            last_start=self._pace.last_start,
            age=self._age.saved(),
            paused=self.paused,
            paced_until=self._paced_until,
            held_age=self._held_age.saved(),
            alive_at=self._alive_at,
            saturation=as_row(self._saturation),
            sharing=self._sharing,
        )

    def catch_up(self, paused_since: float | None, now: float) -> None:
        """Brings a saved state up to date with what happened while no actor ran."""
        alive_until = now if self._alive_at is None else self._alive_at + self._alive_every_s
        for age, excused_until in ((self._age, self._paced_until), (self._held_age, alive_until)):
            if not self._state.paused and (since := age.excused_since) is not None:
                age.excuse(False, max(since, min(excused_until, paused_since or now)))  # from then, the outage counts
        if paused_since is not None:
            self.pause(paused_since)
        elif self._state.paused:
            self.resume(now)

    @property
    def backlog(self) -> int:
        return self.queue.waiting + len(self.in_outage) + (self.gathered or 0)

    @property
    def _waits(self) -> bool:
        return self.rules.overflow == "wait"

    @property
    def _alive_every_s(self) -> float:
        return max(self.rules.limits.max_age / 4, 1)

    def release(self, now: float) -> None:
        """All that waits now was held: by a pause, a stop or a restart."""
        self._held_until = max(self._held_until, now)

    def pause(self, since: float) -> None:
        self.paused = self._decisions.state_changed = True
        self._age.excuse(True, since)
        self._held_age.excuse(True, since)

    def resume(self, now: float) -> None:
        self.paused = False
        self._rate, self._streak, self._saturation = StartRate(), FailureStreak(), Saturation()
        self._age.excuse(False, now)
        self._decisions.state_changed = True
        self.release(now)

    def restore(self, ticket: Ticket) -> None:
        if _begins_round(ticket):
            lane = FROM_INSIDE if self.rules.root else FRESH
        elif ticket.started:
            lane = RETRIED if ticket.replayed or ticket.after_outage else RESUMING
        elif ticket.replayed or ticket.fed:
            lane = REPLAYED
        else:
            lane = FROM_INSIDE if self.rules.root and ticket.inside else FRESH
        self.queue.add(ticket, lane)

    def arrive(self, ticket: Ticket, now: float) -> None:
        self._free_slot(ticket.run)
        if not (ticket.started or ticket.replayed or ticket.fed) or _begins_round(ticket):
            self._arrived.append(ticket)
            if self._is_releasing():
                # It has to queue behind held work, so it is judged now: a loop must still be caught.
                self._count_demand(now, behind_held=True)
                self.release(ticket.queued_at)
        self.restore(ticket)

    def _free_slot(self, run: str) -> None:
        self.running.discard(run)
        self._bulk_running.discard(run)

    def _is_releasing(self) -> bool:
        if self.paused or self.stopped or self.rules.root or self.rules.start_interval_s or self._waits:
            return False
        head = self.queue.head(FRESH)
        return head is not None and head.queued_at <= self._held_until

    def leave(self, run: str, status: str | None, now: float, *, for_outage: bool = False) -> None:
        """The run parked or ended; with no status, it never reached the store."""
        self._free_slot(run)
        (self.in_outage.add if for_outage else self.in_outage.discard)(run)
        if status is not None and status not in ENDED:
            return self.queue.park(run)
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
        rules = self.rules
        if self.backlog + (0 if rules.root else self.waiting_elsewhere) >= rules.limits.backlog:
            return "backlog"
        refuses = not rules.root and (self.paused or self.stopped or self.idle or rules.overflow == "reject")
        full = not self._waits and len(self.queue.arrivals) >= rules.limits.waiting_runs
        return "waiting_runs" if refuses and full else None

    def _could_start_at_once(self, ticket: Ticket) -> bool:
        """Such a message adds nothing to the backlog, so another flow's flood does not turn it away."""
        held = self.paused or self.stopped or self.idle or self.in_outage
        blocked = held or self.gathered is not None or self.rules.start_interval_s or self.queue.is_taken(ticket.key)
        return not blocked and self._has_slot() and self.queue.head(FRESH) is None

    def decide(self, now: float) -> Decisions:
        self.wake_at = None
        if self._held_until > now + MINUTE_S:  # the clock was set back, and a loop would pass for held work
            self._held_until = now
        self._expire(now)
        self._start_runs(now)
        self._decisions.state_changed |= self._age.excuse(self.paused or self._paced, now)
        if self._sharing and not (self._bulk_running or self.queue.arrivals):
            self._sharing, self._decisions.state_changed = False, True
        self._trim()
        self._note_being_alive(now)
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
        blocked: set[int] = set()
        while self._has_slot() and (found := self._next_in_turn(blocked)):
            lane, ticket = found
            bulk = lane in (RETRIED, REPLAYED)
            if not (self._may_start_bulk(ticket, now) if bulk else self._may_start(ticket, lane, now)):
                blocked.add(lane)
                continue
            self._start(ticket)
            self._turns, self._decisions.state_changed = _LIVE_FIRST if bulk else _BULK_FIRST, True

    def _next_in_turn(self, blocked: set[int]) -> tuple[int, Ticket] | None:
        for lane in self._turns:
            if (ticket := self.queue.head(lane)) and lane not in blocked and (lane == RETRIED or not self.paused):
                return lane, ticket
        return None

    def _may_start_bulk(self, ticket: Ticket, now: float) -> bool:
        """It obeys the pace and the limit, and never trips it."""
        interval_s, limit = self.rules.start_interval_s, self.rules.limits.runs_per_minute
        if interval_s and (due := self._pace.next_start_at(now, interval_s)) > now:
            return self._wait_until(due)
        if not ticket.after_outage:  # its start was counted once; again, and a busy flow would never catch up
            if (due := self._rate.next_bulk_start_at(now, limit)) > now:
                return self._wait_until(due)
            self._rate.count_start(now)
        if interval_s:
            self._pace.count_start(now, interval_s)
        self._bulk_running.add(ticket.run)
        self._sharing, self._bulk_started_at = True, now
        if not (self.rules.root or self._waits):
            self._hold_all(now)
        return True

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
        elif self._waits and not self.rules.root:
            if (due := self._rate.next_start_at(now, limit)) > now:
                return self._wait_at_limit(now, due)
            self._rate.count_start(now)
            self._rate.admit_demand(now, limit)
            self._saturation.started += 1
            live = False
        elif not self.rules.root:
            if live and self._rate.would_trip(now, limit):
                self._trip("runs_per_minute", now)
                return False
            if (due := self._rate.next_start_at(now, limit)) > now:  # held work has used up the minute
                if live and ticket.between_rounds:  # it is not among the arrivals
                    self._count_demand(now, behind_held=True)
                self._hold_all(now)
                self._sharing |= self._bulk_started_at > now - MINUTE_S
                return self._wait_until(due)
            self._rate.count_start(now)
        if live and lane == FRESH:
            self._count_demand(now)
        if interval_s:
            self._pace.count_start(now, interval_s)
        return True

    def _wait_at_limit(self, now: float, due: float) -> bool:
        since = self._saturation.since
        if self._saturation.trips(now, len(self.queue.arrivals), self.rules.limits.runs_per_minute):
            self._trip("runs_per_minute", now)
            return False
        self._decisions.state_changed |= since != self._saturation.since
        return self._wait_until(min(due, self._saturation.due) if now < self._saturation.due else due)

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
        self._wake_by(due)
        return False

    def _wake_by(self, due: float) -> None:
        self.wake_at = min(due, self.wake_at or due)

    def _start(self, ticket: Ticket) -> None:
        self.queue.start(ticket)
        self.in_outage.discard(ticket.run)
        self.running.add(ticket.run)
        self._decisions.starts.append(ticket)

    def _drop(self, run: str, guard: str) -> None:
        self.queue.forget(run)
        self._decisions.drops.append((run, guard))

    def _ageing(self) -> list[tuple[Ticket, AgeClock]]:
        """The oldest message of each kind that can expire, and the clock by which it does."""
        queue, lenient = self.queue, self._waits or self._sharing
        kinds = ((queue.arrivals, self._held_age if lenient else self._age), (queue.replays, self._held_age))
        return [(next(iter(waiting.values())), age) for waiting, age in kinds if waiting]

    def _expire(self, now: float) -> None:
        max_age = self.rules.limits.max_age
        while expired := [oldest for oldest, age in self._ageing() if age.age(oldest.queued_at, now) > max_age]:
            self._drop(expired[0].run, "max_age")

    def _note_being_alive(self, now: float) -> None:
        """After a crash, this is how time behind other messages is told from time in which the host was down."""
        changed = self._held_age.excuse(self.paused or not (self.stopped or self.idle), now)
        if self.queue.replays or (self.queue.arrivals and (self._waits or self._sharing)):
            due = self._alive_at is None or abs(now - self._alive_at) >= self._alive_every_s
            self._decisions.state_changed |= changed or due
            if not (self.paused or self.stopped or self.idle):
                self._wake_by((now if self._decisions.state_changed else self._alive_at or 0) + self._alive_every_s)
        if self._decisions.state_changed:
            self._alive_at = now

    def _wake_for_expiry(self, now: float) -> None:
        for oldest, age in self._ageing():
            if age.excused_since is None:
                self._wake_by(now + self.rules.limits.max_age - age.age(oldest.queued_at, now) + 0.001)

    def _trim(self) -> None:
        """Applies the queue's limits to what has just arrived and could not start."""
        rules, queue = self.rules, self.queue
        left_waiting = [ticket for ticket in self._arrived if ticket.run in queue]
        self._arrived.clear()
        if left_waiting and not rules.root:
            if not (self._has_slot() or self.paused or self.stopped):
                self._decisions.hits["concurrent_runs"] += len(left_waiting)
            elif self._waits and self._paced and not rules.start_interval_s:
                self._decisions.hits["runs_per_minute"] += len(left_waiting)
            while len(queue.arrivals) > rules.limits.waiting_runs and not (self._waits or self._sharing):
                self._drop(next(iter(queue.arrivals)), "waiting_runs")
        room = rules.limits.backlog - (0 if rules.root else self.waiting_elsewhere)
        for ticket in reversed(left_waiting):
            may_go = ticket.inside and not (ticket.awaited or ticket.started)
            if may_go and self.backlog > room and ticket.run in queue:
                self._drop(ticket.run, "backlog")
