"""`breaker_failures`: the circuit breaker of one step and one server."""

from dataclasses import dataclass

_MOST_GROWTH = 32
COUNTED_STATUSES = (408, 429)


def counts_as_failure(code: str, http_status: int | None) -> bool:
    """Whether an error says that the server is unwell, rather than that the request was wrong."""
    if code == "http_status":
        return http_status in COUNTED_STATUSES or (http_status or 0) >= 500
    return code in ("timeout", "connection_failed")


@dataclass
class Breaker:
    """Stored by position."""

    failures: int = 0
    openings: int = 0
    """In a row, without closing between them. 0 while it is closed."""
    probe_at: float = 0

    def admit(self, now: float, call_timeout_s: float) -> bool:
        """While open, lets one probe through. If that is never heard of again, another follows."""
        if self.openings and now < self.probe_at:
            return False
        if self.openings:
            self.probe_at = now + call_timeout_s + 1
        return True

    def note(self, now: float, *, failed: bool | None, probe: bool, limit: int, pause_s: float) -> None:
        """`failed` is None for a 4xx, which does not count but does show that the server answers."""
        if self.openings and not probe:
            return  # a call that left before it opened
        if failed:
            self.failures += 1
            if self.openings or self.failures >= limit:
                self.probe_at = now + pause_s * min(2**self.openings, _MOST_GROWTH)
                self.openings += 1
        elif failed is not None or self.openings:
            self.failures = self.openings = 0
