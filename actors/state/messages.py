"""What the actors tell each other."""

import math
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

from ...engine.data.errors import Refusal
from ...engine.data.values import Json
from ...engine.guards.reasons import why_dropped
from ...engine.records.runs import Message, Ticket
from ...engine.settings.limits import Limits
from ...storage.tables.guards import Pause
from .flow_log import FlowLog

F = TypeVar("F", bound=Callable[..., Any])
Answer = Callable[[Any, Exception | None], None]
"""Called once, on any thread, with a result or with an error. So it only posts to a mailbox or settles a future."""


class Arrival(NamedTuple):
    """One input, as a route or a step hands it over."""

    kind: str
    given: Json
    context: dict[str, Json]
    """For `trigger`."""
    at: float
    raw: bytes = b""
    sender_id: str | None = None
    """The id that its sender gave it outside the body."""
    packet: tuple[int, bool] | None = None
    """From MQTT: the packet's id, and whether the broker says that it is a redelivery."""
    traceparent: str | None = None


# To a flow's actor. Queued, Left, Paused and Resumed report what is already in the store.


@dataclass(slots=True)
class Offer:
    """Outside input. The answer is its run's id, once it is on disk."""

    message: Message
    answer: Answer
    taken: bool = False

    def refuse(self, guard: str, limits: Limits) -> None:
        self.answer(None, Refusal(429, guard, f"{why_dropped(guard, limits)}; send this again later"))


class Queued(NamedTuple):
    ticket: Ticket


class Left(NamedTuple):
    """The run is neither queued nor running any more. With no status, it never reached the store."""

    run: str
    status: str | None
    for_outage: bool = False


class Paused(NamedTuple):
    since: float


class Resumed(NamedTuple):
    """A person resumed the flow."""


class ProbeNow(NamedTuple):
    """A person resumed the flow or retried a run, and so believes that its servers are well."""


class Snapshot(NamedTuple):
    asked_by: object
    queued: list[Ticket]
    running: list[str]
    in_outage: set[str]
    pause: Pause | None
    scheduler: Any
    breakers: Any


Asker = tuple[str, int, int]
"""A run, its token and the number of its request."""


class BreakerQuestion(NamedTuple):
    asker: Asker
    breaker: str
    timeout_s: float
    failure: list[Any] | None


class BreakerNote(NamedTuple):
    asker: Asker
    breaker: str
    failed: bool | None
    probe: bool
    began_at: float


class ConnectionQuestion(NamedTuple):
    asker: Asker
    name: str
    question: str
    arguments: list[str]


FlowMessage = Offer | Queued | Left | Paused | Resumed | ProbeNow | Snapshot | BreakerQuestion | BreakerNote | Exception


# To the worker pool.


class Lease(NamedTuple):
    run: str
    token: int
    flow: str
    version: int
    source: str
    limits: Limits
    waits_out_outages: bool
    key: str
    """With its flow's name, or empty."""
    solo: bool
    state: tuple[Any, ...]
    """The packed input, the journal, the generation, the hops, the seed, the rest of `RunStart`, and the trace."""
    log: FlowLog | None = None
    resumes: bool = False
    """A worker has kept the run, so `state` is only the token that it parked with, its generation and its size."""


class Kept(NamedTuple):
    """The log has the start of this lease, or has ended without it."""

    run: str
    token: int
    kept: bool


class Permit(NamedTuple):
    """This flow's entry in the cluster's `permits` has changed."""

    flow: str


class ToRun(NamedTuple):
    """A frame for the worker that holds this lease, if one still does."""

    run: str
    token: int
    frame: tuple[Any, ...]

    @staticmethod
    def reply(run: str, token: int, request: int, value: Any, *, accepted: bool = True) -> "ToRun":
        """One that is not accepted halts the run."""
        return ToRun(run, token, ("reply", run, token, request, accepted, value))


@dataclass(slots=True)
class FunctionCall:
    """All that its run did before it is on disk."""

    run: str
    token: int
    request: int
    flow: str
    function: str
    args: bytes
    context: list[Any]
    timeout_s: float
    due: float = math.inf


class AskCalls(NamedTuple):
    """Which calls is this run making? The answer has each one's position, kind and start."""

    run: str
    token: int
    answer: Future[Any]


class Breakers(NamedTuple):
    """This flow's entry in the flags' `breakers` has changed."""

    flow: str


class HaltAll(NamedTuple):
    """The emergency stop."""


class Recall(NamedTuple):
    """The run is to be undone, so its lease must come back. A call or a function that is under way may end first."""

    run: str
    token: int


class Halt(NamedTuple):
    """The run must start nothing more."""

    run: str
    token: int


class Reload(NamedTuple):
    """The workspace's code or settings may have changed."""


class Drain(NamedTuple):
    """Start nothing, let calls finish for the grace period, end the workers, then call `done`."""

    grace_s: float
    done: Callable[[], None]


class Reclaimed(NamedTuple):
    """Every lease from before this pool began has been taken back."""

    asked_by: object


PoolMessage = (
    Reclaimed
    | Lease
    | FunctionCall
    | Kept
    | Permit
    | ToRun
    | AskCalls
    | Breakers
    | Halt
    | HaltAll
    | Recall
    | Reload
    | Drain
)


@dataclass(slots=True)
class Job:
    transition: Callable[..., Any]
    """Called with the Commit and `arguments`."""
    arguments: tuple[Any, ...] = ()
    answer: Answer | None = None
    refusable: bool = False
    """If the store fails, a refusable job is answered with 503. Any other is kept until it commits."""
    alone: bool = False
    """Gets a commit of its own, because later jobs must see what it does after the commit."""
    flow: str = ""
    """The flow whose actor sent it. One flow's jobs are never reordered."""
    quiet: bool = False
    """Its flow has little to do, so it may overtake a flood."""

    def __post_init__(self) -> None:
        self.alone = self.alone or hasattr(self.transition, "alone")


def transition(*, alone: Literal[True]) -> Callable[[F], F]:
    """Marks a transition whose every job is `alone`."""

    def mark(function: F) -> F:
        vars(function)["alone"] = alone
        return function

    return mark


def settle(future: Future[Any]) -> Answer:
    future.set_running_or_notify_cancel()  # a caller that goes away cannot take its job back
    return lambda result, error: future.set_exception(error) if error else future.set_result(result)
