"""A run's place in a trace. Ids are derived, so a worker, the host and any later host all come to the same ones."""

import hashlib
import re
from typing import NamedTuple

_TRACEPARENT = re.compile(r"(?!ff)([0-9a-f]{2})-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-[^,]*)?")


class Trace(NamedTuple):
    """Stored by position: add fields at the end, with a default."""

    id: str
    parent: str | None = None
    sampled: bool = True
    retried_at: float = 0
    """A span ends once, so each Retry has spans of its own."""
    told_bytes: int = 0
    """How much of the journal has become spans."""
    closed: bool = False
    """The run's own span has ended."""

    @classmethod
    def begun_by(cls, run: str) -> "Trace":
        return cls(hashlib.blake2b(run.encode(), digest_size=16).hexdigest())

    @classmethod
    def from_header(cls, traceparent: str) -> "Trace | None":
        """As W3C Trace Context says, a bad one is ignored, and only a later version may have more parts."""
        found = _TRACEPARENT.fullmatch(traceparent.strip())
        if not found or (found[1] == "00" and found[5]):
            return None
        return cls(found[2], found[3], bool(int(found[4], 16) & 1))

    def span_id(self, run: str, position: str = "") -> str:
        """Without a position, that of the run itself."""
        return hashlib.blake2b(f"{run}|{self.retried_at:.6f}|{position}".encode(), digest_size=8).hexdigest()

    def header(self, run: str, position: str) -> str:
        return f"00-{self.id}-{self.span_id(run, position)}-{self.sampled:02x}"

    def for_child(self, run: str, position: str) -> "Trace":
        return Trace(self.id, self.span_id(run, position), self.sampled)
