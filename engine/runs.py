"""A run's life: its statuses, and what is known of it between attempts."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .errors import Error
from .values import Json

UNFINISHED = ("queued", "running", "waiting", "paused")
ENDED = ("completed", "failed", "cancelled", "dropped")
STATUSES = UNFINISHED + ENDED
MAX_ATTEMPTS = 3


class Ticket(NamedTuple):
    """A run's place in its flow's queue. Stored by position: add fields at the end, with a default."""

    run: str
    queued_at: float
    started: bool = False


@dataclass(slots=True)
class Run:
    """Stored by position: add fields at the end, with a default."""

    id: str
    flow: str
    accepted_at: float
    queued_at: float
    status: str = "queued"
    version: int | None = None
    started_at: float | None = None
    ended_at: float | None = None
    wake_at: float | None = None
    attempts: int = 0
    """Attempts begun. A run that goes on after a wait is still on the same one."""
    attempts_lost: int = 0
    token: int = 0
    """Fences the lease: only reports that carry it are believed."""
    generation: int = 0
    journal_parts: int = 0
    journal_bytes: int = 0
    output: Json = None
    error: Error | None = None
    parent: str | None = None
    chain: list[str] = field(default_factory=list)
    """The flows that this message came through, so its length is the number of hops."""

    @property
    def ended(self) -> bool:
        return self.status in ENDED

    def ticket(self) -> Ticket:
        return Ticket(self.id, self.queued_at, self.version is not None)


class Message(NamedTuple):
    """One input for one flow, on its way to the store."""

    run: str
    flow: str
    accepted_at: float
    packed: bytes
    """The input and the trigger, as msgpack."""

    def new_run(self) -> Run:
        return Run(self.run, self.flow, self.accepted_at, self.accepted_at)
