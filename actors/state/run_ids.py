"""Run ids: 24 hex digits that sort by time of acceptance, even if the clock is set back."""

import threading

from ...engine.records.runs import ID_COUNTER_BITS


class RunIds:
    def __init__(self, store_tag: str, newest: str | None) -> None:
        self._tag = store_tag
        self._last = int(newest[:16], 16) if newest else 0
        self._lock = threading.Lock()

    @property
    def last(self) -> str:
        return f"{self._last:016x}{self._tag}"

    def follow(self, other: str) -> None:
        """Later ids sort after this one of another host."""
        with self._lock:
            self._last = max(self._last, int(other[:16], 16))

    def new(self, now: float) -> str:
        with self._lock:
            self._last = max(self._last + 1, int(now * 1000) << ID_COUNTER_BITS)
            return self.last


def first_id_at(seconds: float) -> str:
    return f"{min(max(int(seconds * 1000), 0), 2**44 - 1) << ID_COUNTER_BITS:016x}"
