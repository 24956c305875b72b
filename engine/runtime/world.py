"""What the interpreter is given: a clock, a place for its records, and a way to perform effects."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from ..data.errors import Error
from ..data.values import Json
from ..guards.breaker import Failure, Verdict
from ..records.journal import Record
from .calls import Request


@dataclass(slots=True)
class RunStart:
    """A run as the interpreter needs it."""

    id: str
    version: int
    input: Json
    trigger: dict[str, Json]
    hops: int = 0
    generation: int = 0
    """Grows with each round, and when a person asks for steps to happen again, which gives their calls new keys."""
    seed: str = ""
    """Keeps `uuid()` from being guessed by someone who knows the run's id."""
    records: list[Record] = field(default_factory=list)
    journal_bytes: int = 0
    taken_over: bool = False
    """Its last worker died, perhaps in a call."""
    undoing: Error | None = None
    """The host wants its finished steps undone, and it then ends with this."""
    renewed: dict[str, int] | None = None
    """The steps that were undone before a Retry, and so have new keys."""
    names: dict[str, str] = field(default_factory=dict)
    """If it began on another version: by place or position, the name from which a step's key and `uuid()` come."""


@dataclass(slots=True)
class Outcome:
    """How one attempt ended: `completed`, `continued`, `failed`, `waiting`, `paused` (for credit) or `halted`."""

    status: str
    output: Json = None
    error: Error | None = None
    wake_at: float | None = None
    outages: dict[str, float | None] | None = None
    """None unless it parked to repeat a call. Then the breakers that it waits for, with each open one's next probe."""
    undone: bool = False
    """It failed, and its finished steps have all been undone."""


class World(Protocol):
    now: Callable[[], float]

    def secret(self, name: str) -> str | None: ...

    def all_secrets(self) -> set[str]:
        """Every value that a function could read."""

    async def give_way(self) -> None:
        """Returns when the worker's other runs have had their turn."""

    async def pause(self, seconds: float) -> None:
        """Waits without parking."""

    def checkpoint(self) -> None:
        """Raises Halted if the run may start nothing more."""

    def append(self, record: Record, packed: bytes, *, urgent: bool, cost: int) -> None:
        """Adds to the journal without waiting for the disk. An urgent record is sent on its way at once."""

    def hit(self, guard: str, step: str) -> None:
        """Counts a guard's hit, with the next records."""

    async def transact(
        self, effect: str, record: Record, step: str, arguments: dict[str, Json], cost: int | None
    ) -> Json:
        """Performs an effect inside the host, and journals its result as the value of `record` in one commit.

        Nothing is journaled if `cost` is None, if the result is None, or if it raises a StepError.
        """

    def metered(self) -> bool:
        """Whether a step must reserve its credit first."""

    def breakers(self) -> Mapping[str, bool]:
        """The flow's breakers that have counted a failure, and whether each is open."""

    def waits_out_outages(self) -> bool: ...

    async def breaker_admits(self, breaker: str, timeout_s: float, failure: Failure | None) -> tuple[Verdict, float]:
        """Asks before a call if its breaker is open, or if it waits after a failure."""

    async def breaker_note(self, breaker: str, failed: bool | None, probe: bool, began_at: float) -> tuple[bool, float]:
        """Gives whether the breaker is open now, and the time at which it heard."""

    async def flush(self) -> None:
        """Returns when all that was appended is on disk."""

    def suspend(self, wake_at: float | None) -> bool:
        """Parks the run and keeps it as it stands, until `Execution.resume`. If it does not, the run is unwound."""

    def call_at(self, when: float, callback: Callable[[], None]) -> Callable[[], None]:
        """Wakes a waiting branch while others are still busy. Gives a function that cancels this."""

    async def call(self, request: Request) -> Json:
        """Performs an effect outside the host."""
