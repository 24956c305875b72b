"""A flow's `rate`"""

from dataclasses import dataclass

_SLACK_S = 0.01  # a timer that fires this late does not slow the pace


@dataclass
class Pace:
    last_start: float = 0

    def next_start_at(self, now: float, interval_s: float) -> float:
        self.last_start = min(self.last_start, now)  # the clock may have been set back
        return self.last_start + interval_s

    def count_start(self, now: float, interval_s: float) -> None:
        due = self.last_start + interval_s
        self.last_start = due if now - due <= _SLACK_S else now
