"""This host's end of a replicated flow's log: the commits on their way to JetStream, and whoever waits for them."""

import math
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from ...engine.data.errors import Refusal
from ..base import clock

_Answer = Callable[[Any, Exception | None], None]


class Unsent(NamedTuple):
    number: int
    changes: bytes
    begins_snapshot: bool = False
    ends_snapshot: bool = False


class _Waiter(NamedTuple):
    number: int
    result: Any
    answer: _Answer
    since: float
    """Infinite for one who never gives up."""


class FlowLog:
    """Unconfirmed at first, since another host may have the flow by now. Then live, and then ended for good."""

    def __init__(self, flow: str, copy: str) -> None:
        self.flow, self.copy = flow, copy
        self.live = False
        """This host has claimed the flow, and records its commits. Only the writer sets it."""
        self.unsent: deque[Unsent] = deque()
        self.lease_wanted = False
        self.wake: Callable[[], None] = lambda: None
        """Tells whoever appends that there is work."""
        self._handed, self._kept = 0, -1
        self._lease_until = -math.inf
        self._waiters: list[_Waiter] = []
        self._ended = False
        self._lock = threading.Lock()

    def hand(self, unsent: Unsent) -> None:
        self._handed = unsent.number
        self.unsent.append(unsent)
        self.wake()

    def is_leased(self) -> bool:
        """Whether no other host can have the flow now. If that is not known, the lease is renewed."""
        if clock.monotonic() < self._lease_until:
            return True
        if not self.lease_wanted:
            self.lease_wanted = True
            self.wake()
        return False

    def once_kept(self, result: Any, answer: _Answer, number: int = 0, *, patient: bool = False) -> None:
        """Gives `result` once JetStream has every commit so far, and the lease holds.

        If that does not come about, the answer is a 503. One who is `patient` waits until the log ends, and gets None.
        """
        waiter = _Waiter(max(number, self._handed), result, answer, math.inf if patient else clock.monotonic())
        with self._lock:
            ended = self._ended
            if not (ended or (waiter.number <= self._kept and self.is_leased())):
                return self._waiters.append(waiter)
        return self._fail(waiter) if ended else answer(result, None)

    def gated(self, answer: _Answer, *, patient: bool = False) -> _Answer:
        """For a job whose commit must be kept before anyone hears of it."""
        return lambda result, error: answer(None, error) if error else self.once_kept(result, answer, patient=patient)

    def acknowledge(self, number: int, lease_until: float) -> None:
        with self._lock:
            self._kept, self._lease_until, self.lease_wanted = number, lease_until, False
            if not (self._waiters and self.is_leased()):
                return
            ready = [waiter for waiter in self._waiters if waiter.number <= number]
            self._waiters = [waiter for waiter in self._waiters if waiter.number > number]
        for waiter in ready:
            waiter.answer(waiter.result, None)

    def give_up(self, waiting_before: float) -> None:
        with self._lock:
            late = [waiter for waiter in self._waiters if waiter.since <= waiting_before]
            self._waiters = [waiter for waiter in self._waiters if waiter.since > waiting_before]
        for waiter in late:
            self._fail(waiter)

    def end(self) -> None:
        with self._lock:
            self._ended, self._lease_until = True, -math.inf
        self.give_up(math.inf)

    def _fail(self, waiter: _Waiter) -> None:
        why = f"the cluster did not confirm this for {self.flow}, so it may or may not have been done; send it again"
        waiter.answer(None, None if waiter.since == math.inf else Refusal(503, "not_confirmed", why))


def not_home(flow: str) -> Refusal:
    return Refusal(503, "not_home", f"{flow} has no home in reach just now, so nothing was done; send this again")
