"""What the actors tell each other."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..engine.limits import Limits
from ..engine.runs import Message, Ticket

Answer = Callable[[Any, Exception | None], None]
"""Called once, on any thread, with a result or with an error."""


# To a flow's actor. All but Offer report what is already in the store.


@dataclass(slots=True)
class Offer:
    """Outside input. The answer is its run's id, once it is on disk."""

    message: Message
    answer: Answer
    taken: bool = False


class Queued(NamedTuple):
    ticket: Ticket


class Left(NamedTuple):
    """The run is neither queued nor running any more. With no status, it never reached the store."""

    run: str
    status: str | None


class Snapshot(NamedTuple):
    asked_by: object
    queued: list[Ticket]
    running: list[str]


FlowMessage = Offer | Queued | Left | Snapshot


# To the worker pool.


class Lease(NamedTuple):
    run: str
    token: int
    flow: str
    version: int
    source: str
    limits: Limits
    solo: bool
    state: tuple[Any, ...]
    """The packed input, the journal, the generation and the hops."""


class ToRun(NamedTuple):
    """A frame for the worker that holds this lease, if one still does."""

    run: str
    token: int
    frame: tuple[Any, ...]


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


PoolMessage = Reclaimed | Lease | ToRun | Halt | Reload | Drain
