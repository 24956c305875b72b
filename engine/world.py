"""What the interpreter is given: a clock, a place for its records, and a way to perform effects."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from .calls import HttpCall, PythonCall
from .errors import Error
from .journal import Record
from .values import Json


@dataclass(slots=True)
class RunStart:
    """A run as the interpreter needs it."""

    id: str
    version: int
    input: Json
    trigger: dict[str, Json]
    hops: int = 0
    generation: int = 0
    """Grows when a person asks for steps to happen again, which gives their calls new keys."""
    seed: str = ""
    """Keeps `uuid()` from being guessed by someone who knows the run's id."""
    records: list[Record] = field(default_factory=list)
    journal_bytes: int = 0


@dataclass(slots=True)
class Outcome:
    """How one attempt ended: `completed`, `failed`, `waiting` or `halted`."""

    status: str
    output: Json = None
    error: Error | None = None
    wake_at: float | None = None


class World(Protocol):
    def now(self) -> float: ...

    def secret(self, name: str) -> str | None: ...

    def checkpoint(self) -> None:
        """Raises Halted if the run may start nothing more."""

    def append(self, record: Record, packed: bytes, *, urgent: bool) -> None:
        """Adds to the journal without waiting for the disk. An urgent record is sent on its way at once."""

    async def flush(self) -> None:
        """Returns when all that was appended is on disk."""

    def call_at(self, when: float, callback: Callable[[], None]) -> Callable[[], None]:
        """Wakes a waiting branch while others are still busy. Gives a function that cancels this."""

    async def http(self, call: HttpCall) -> Json: ...

    async def python(self, call: PythonCall) -> Json: ...
