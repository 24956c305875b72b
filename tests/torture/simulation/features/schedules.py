"""A schedule. Each tick that came due must be one run, or be counted as skipped, and for a reason."""

from fuseway.engine.data.units import parse_time
from fuseway.storage.tables import guards, schedules

from ..books import require
from .base import Stream

_EVERY_S = 6


class Schedules(Stream):
    name, online = "schedules", True

    def __init__(self, simulation):
        super().__init__(simulation)
        self._rhythm = self.random.choice((f"every: {_EVERY_S}s", f"cron: '*/{_EVERY_S} * * * * *'"))
        self._overlap = self.random.choice(("skip", "queue"))
        self._first = self._ticking = None
        self._given_up = 0
        """Ticks that got a run and were then skipped, which count as both."""
        self._was_free = self._over = False

    def source(self):
        trigger = "" if self._over else f"on: {{schedule: {{{self._rhythm}, overlap: {self._overlap}}}}}\n"
        return f"{trigger}steps: [{self.delivery('{{ trigger.time }}')}]"

    def items(self, given, trigger):
        due_at = parse_time(trigger["time"] if trigger else given).timestamp()
        return [{"n": due_at, "lane": "", "place": due_at}]

    def act(self):
        self.simulation.wait(self.random.choice((0, 1, _EVERY_S)))

    def committed(self, tx, changes):
        super().committed(tx, changes)
        now = self.simulation.clock.wall
        for before, run in changes:
            if not before:
                self._ticked(self.stored_items(tx, run)[0]["n"], now)
            if run.ended and not (before and before.ended) and (run.error or {}).get("code") in ("skipped", "expired"):
                self._given_up += 1
        before, self._ticking = self._ticking, next(iter(schedules.of_flow(tx, self.name).values()), None)
        if not (ticking := self._ticking):
            require(self._over or not before, "schedules: the schedule is gone")
            return
        if not before:
            self._first = ticking.next
            require(0 < self._first - now <= _EVERY_S + 0.001, "schedules: the first tick is not within one interval")
        known = len(self.owed) + ticking.skipped - self._given_up + (ticking.held is not None)
        require(known == self._number(ticking.next), "schedules: the ticks that came due are not all run or skipped")
        paused = guards.get_pause(tx, self.name)
        if self._was_free and not paused and not changes and now < before.next + 1:
            require(ticking.skipped == before.skipped, "schedules: a tick was skipped for no reason")
        last = self.books.stored.get(ticking.run)
        self._was_free = ticking.held is None and not paused and (not last or last.ended or self._overlap == "queue")

    def _ticked(self, due_at, now):
        require(due_at > max(self.owed, default=0), "schedules: a tick ran twice, or after a later one")
        require(due_at <= now + 0.001 or self.books.clock_was_set, "schedules: a tick ran early")
        self._number(due_at)
        self.owed.add(due_at)

    def _number(self, due_at):
        number = round((due_at - self._first) / _EVERY_S)
        require(abs(self._first + number * _EVERY_S - due_at) < 0.002, "schedules: a tick left its phase")
        return number

    def calm(self):
        if not self._over:
            require(self._ticking.next > self.simulation.clock.wall - 1, "schedules: the schedule stands still")
            self._over = True  # or the host would never come to rest
            self.simulation.redeploy()

    def is_settled(self):
        return self._over
