"""`breaker_failures`: the circuit breaker of one step and one server."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

MOST_GROWTH = 32
MOST_GROWTH_WHILE_RUNS_WAIT = 2  # a probe then costs no run anything, and a long pause would cost them all
_MOST_GIVEN_UP = 100
_BLIP_S = 1  # a success this soon after a failure shows that the server was well all along
_VERDICT_S = 3  # how long a failed call waits for others to fail or succeed


Verdict = Literal["call", "recovered", "probe", "probing", "open", "undecided", "fail"]
"""The first three let a call go. The next three come with the time at which to ask again."""


class Failure(NamedTuple):
    """A call that failed under `on_outage: wait`, and may or may not have met an outage."""

    at: float
    repeats: int
    connected: bool
    doubtful: bool
    """It may well be about this one call, so it waits only if others fail too."""


@dataclass
class Breaker:
    """Stored by position."""

    failures: int = 0
    openings: int = 0
    """In a row, without closing between them. 0 while it is closed."""
    probe_at: float = 0
    asked_at: float = 0
    """When a person asked for a probe whose result is not known yet."""
    failing_since: float = 0
    """Until a call succeeds that began after this."""
    callers: int = 0
    """About how many runs have failed since the last success."""
    last_caller: str = ""
    blip_ended_at: float = 0
    outage_ended_at: float = 0
    gave_up: list[str] = field(default_factory=list)
    """Runs that failed alone since the last success. If their failures open it, they were in an outage after all."""

    @property
    def failing(self) -> bool:
        return bool(self.failures or self.failing_since)

    def ask_for_probe(self, now: float) -> bool:
        """Gives whether that is news."""
        if news := self.failing and not self.asked_at:
            self.asked_at = self.probe_at = now
        return news

    def admit(self, now: float, call_timeout_s: float) -> bool:
        """While open, lets one probe through. If that is never heard of again, another follows."""
        if self.openings and now < self.probe_at:
            return False
        if self.openings:
            self.probe_at = now + call_timeout_s + 1
        return True

    def judge(self, now: float, timeout_s: float, failure: Failure | None, pause_s: float) -> tuple[Verdict, float]:
        if self.openings:
            if self.asked_at and self.probe_at > now + timeout_s + 1:  # the clock was set back, and runs wait in slots
                self.asked_at = self.probe_at = now
            return "probe" if self.admit(now, timeout_s) else "probing" if self.asked_at else "open", self.probe_at
        if failure is None:
            return "call", now
        if self.outage_ended_at >= failure.at:
            return "recovered", now
        if self.blip_ended_at >= failure.at:
            return "fail" if failure.connected else "recovered", now
        due = failure.at + min(_VERDICT_S * 2 ** min(failure.repeats, 20), max(pause_s, _VERDICT_S))
        if self.probe_at > failure.at:  # a person has asked since
            return "call", now
        if now < due and self.failing:
            return "undecided", due
        alone = self.failing and self.callers <= failure.doubtful and (failure.connected or failure.doubtful)
        return "fail" if alone else "call", now

    def note(
        self,
        now: float,
        *,
        failed: bool | None,
        probe: bool,
        limit: int,
        pause_s: float,
        caller: str = "",
        began_at: float = math.inf,
        most_growth: int = MOST_GROWTH,
    ) -> None:
        """`failed` is None for a 4xx, which does not count but does show that the server answers."""
        if self.openings and (not probe or (failed and began_at < self.asked_at <= now)):
            return  # a call that left before it opened, or before the person who asked had mended anything
        self.asked_at = 0
        if failed:
            self.failures += 1
            self.failing_since = self.failing_since or now
            self.callers += caller != self.last_caller
            self.last_caller = caller
            if self.openings or self.failures >= limit:
                self.probe_at = now + pause_s * min(2**self.openings, most_growth)
                self.openings += 1
        elif failed is not None or self.openings:
            if self.openings or (self.failing_since and not began_at < self.failing_since <= now):
                self._recover(now)
            self.failures, self.openings, self.callers, self.last_caller = 0, 0, 0, ""

    def give_up(self, run: str) -> None:
        """For the verdict `fail`: the run no longer keeps another failure company."""
        if self.callers:
            self.callers, self.last_caller, self.gave_up = self.callers - 1, "", [*self.gave_up[-_MOST_GIVEN_UP:], run]

    def _recover(self, now: float) -> None:
        if self.openings or now - self.failing_since > _BLIP_S:
            self.outage_ended_at = now
        else:
            self.blip_ended_at = now
        self.failing_since, self.gave_up = 0, []
