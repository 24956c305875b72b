"""A run's life: its statuses, and what is known of it between attempts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct, field

from ..data.errors import Error
from ..data.values import Json
from .traces import Trace

UNFINISHED = ("queued", "running", "waiting", "paused")
ENDED = ("completed", "failed", "cancelled", "dropped")
STATUSES = UNFINISHED + ENDED
MAX_ATTEMPTS = 3
ID_COUNTER_BITS = 20


def time_of(run_id: str) -> float:
    return (int(run_id[:16], 16) >> ID_COUNTER_BITS) / 1000


class Ticket(NamedTuple):
    """A run's place in its flow's queue. Stored by position: add fields at the end, with a default."""

    run: str
    queued_at: float
    started: bool = False
    key: str | None = None
    inside: bool = False
    replayed: bool = False
    patient: bool = False
    order: str | None = None
    awaited: bool = False
    fed: bool = False
    after_outage: bool = False
    messages: int = 1
    between_rounds: bool = False
    token: int | None = None
    """The run's, when it was queued. A run that is queued anew gets another ticket, and this one is then void."""

    @property
    def arrival(self) -> str:
        """Sorts by arrival, whatever the clock has done."""
        return self.order or self.run


class Run(Struct, array_like=True):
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

    key: str | None = None
    inside: bool = False
    """It came from a step or a timer, so there is no sender to hold back."""
    replayed: bool = False
    """Until it starts: a person sent it back, or it waited for its host."""
    patient: bool = False
    """It never expires."""
    letter: str | None = None
    """The id of its dead letter, kept after a replay so that a new failure continues the same one."""
    awaited_at: str | None = None
    """The position at which its parent waits for it."""
    children_left: dict[str, int] = field(default_factory=dict)
    """By position. Only a hint for when to wake: the children themselves are the truth."""
    notified: bool = False
    """What it waits for happened while it was running, so it must not park."""
    backing_off: bool = False
    input_kept: bool = True
    reserved: int = 0
    """Credit that is set aside for its steps in flight."""
    tick: bool = False
    """A schedule made it, so if it expires it is skipped and not kept."""
    parent_host: str | None = None
    seed: str | None = None
    """That of the host on which it began, if it has moved, so that `uuid()` stays the same."""
    damaged: bool = False
    """Its record failed its checksum, and this was pieced together in its place."""
    order: str | None = None
    """Stands for its id in the order of arrival, if it came from another host."""
    item: int | None = None
    """Its index in the list that a `run_flow` with `concurrency` feeds."""
    outages: list[str] | None = None
    """While it is parked: the breakers whose servers it waits for."""
    after_outage: bool = False
    """It goes on in order to repeat a call, so it obeys its flow's `rate`."""
    timeout_at: float | None = None
    parked_bytes: int = 0
    """The size of its journal when it last parked."""
    letter_fate: str | None = None
    """Its dead letter was `discarded` by a person, or `evicted` for room."""
    probes: int = 0
    """How often it was woken to probe a server."""
    fetches: str | None = None
    """The schedule of the trigger for which it fetches. Such a run is removed when it ends."""
    batch: int = 0
    """If it is a batch, the number of its messages."""
    batch_bytes: int = 0
    gathering: str | None = None
    """While its batch is open: the group whose messages join it."""
    known_for_s: float = 0
    """For how long after it was accepted a repeat of its message leads to it."""
    labelled: bool = False
    """It may have labels. For other runs those tables are never read."""
    undoing: Error | None = None
    """It was cancelled with `undo`, or timed out, and ends with this once its finished steps are undone."""
    undone: bool = False
    restarts: int = 0
    """How often a Retry has begun again at an undone step."""
    renewed: dict[str, int] | None = None
    """For each step that such a Retry gave a new key, the number of that restart."""
    names: dict[str, str] | None = None
    """Set by `retry --latest`; see `RunStart.names`."""
    retried: bool = False
    """It had ended, and was sent back."""
    trace: Sequence[Any] | None = None
    """The row of its `Trace`, if it is traced."""
    copy: str | None = None
    """The copy of a replicated flow that it is part of."""
    continued: int = 0
    """How often `continue_as_new` has ended a round."""
    between_rounds: bool = False
    """Its next round has not started, and will take the flow's current version."""
    round_began: str = ""
    """An id. The run's earlier children belong to rounds that have ended."""

    @property
    def ended(self) -> bool:
        return self.status in ENDED

    @property
    def changed_at(self) -> float:
        """When it was accepted, sent back or ended, whichever was last."""
        return max(self.accepted_at, self.queued_at, self.ended_at or 0)

    def ticket(self) -> Ticket:
        started = self.version is not None
        how = self.order, self.awaited_at is not None, self.item is not None, self.after_outage, self.batch or 1
        what = self.id, self.queued_at, started, self.key, self.inside, self.replayed, self.patient
        return Ticket(*what, *how, self.between_rounds, self.token)


class Identity(NamedTuple):
    """What makes a later message a repeat of this one."""

    digest: str
    remember_s: float
    guard: str | None = None
    may_repeat: bool = True
    """False for one that is only remembered, in case it comes again."""
    shared: bool = True
    """False if a repeat can only come to this host."""


class Message(NamedTuple):
    """One input for one flow, on its way to the store."""

    run: str
    flow: str
    accepted_at: float
    packed: bytes
    """The input and the trigger, as msgpack."""
    key: str | None = None
    identity: Identity | None = None
    patient: bool = False
    trace: Trace | None = None
    order: str | None = None
    """Set by the home of a replicated flow, on a message that was passed on to it."""

    def new_run(self) -> Run:
        at = self.accepted_at
        return Run(self.run, self.flow, at, at, key=self.key, patient=self.patient, order=self.order, trace=self.trace)

    def ticket(self) -> Ticket:
        return Ticket(self.run, self.accepted_at, key=self.key, patient=self.patient, order=self.order, token=0)


RETRYABLE = ("failed", "cancelled", "dropped")
