"""A flow with `rate`, and a key for each sender."""

from ..books import is_start, require
from .base import Webhooks

_SLACK_S = 0.011  # the product lets a start make up for a timer that was 10 ms late


class Pace(Webhooks):
    name = "pace"

    def __init__(self, simulation):
        super().__init__(simulation)
        self._interval_s, self._last_start = self.random.choice((1, 3)), None

    def source(self):
        return f"on: webhook\nkey: '{{{{ input.lane }}}}'\nrate: 1/{self._interval_s}s\nsteps: [{self.delivery()}]"

    def committed(self, tx, changes):
        super().committed(tx, changes)
        now = self.simulation.clock.elapsed
        for before, run in changes:
            if is_start(before, run):
                if self._last_start is not None and not self.books.clock_was_set:
                    apart_s = now - self._last_start + self.books.disk_full_s + _SLACK_S
                    require(apart_s >= self._interval_s, "pace: two starts were closer than the rate allows")
                self._last_start = now
