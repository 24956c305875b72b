"""A sliding window of time."""

from collections import deque
from collections.abc import Iterable

MINUTE_S = 60
_MOST_BUCKETS = 240


class SlidingWindow:
    """Counts the events of the last minute. Above 240 a minute it groups them, to a quarter of a second."""

    def __init__(self, saved: Iterable[list[float]] = ()) -> None:
        self._buckets = deque([at, count] for at, count in saved)
        self._total = sum(count for _, count in self._buckets)

    def is_full(self, now: float, limit: int) -> bool:
        buckets = self._buckets
        while buckets and buckets[0][0] <= now - MINUTE_S:
            self._total -= buckets.popleft()[1]
        while buckets and buckets[-1][0] > now + MINUTE_S:  # the clock was set back
            self._total -= buckets.pop()[1]
        return self._total >= limit

    def add(self, now: float) -> None:
        self._total += 1
        buckets = self._buckets
        if self._total > _MOST_BUCKETS and buckets and now - buckets[-1][0] < MINUTE_S / _MOST_BUCKETS:
            buckets[-1][1] += 1
        else:
            buckets.append([now, 1])

    def frees_at(self) -> float:
        return self._buckets[0][0] + MINUTE_S

    def saved(self) -> list[list[float]]:
        """Pack it at once: the window goes on changing."""
        return list(self._buckets)
