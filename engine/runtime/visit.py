"""One execution of one step: the scope of its expressions, and its part of the journal."""

from __future__ import annotations

import hashlib
import uuid
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

from ..data.errors import Error
from ..data.values import Json
from ..expressions import Template
from ..expressions.work import BUDGET
from ..records.journal import BEGAN, CLOCK, DONE, Record, position_of
from ..settings.limits import Limits
from .branches import Branches
from .world import RunStart, World

_SLOW_S = 0.05  # an expression that took this long might run out of time on replay, and its step fail
_new = tuple.__new__  # a third of the time that Record() takes


class Finished(NamedTuple):
    """A step that can be undone, with what it could see when it finished."""

    order: int
    place: str
    turns: str
    revisit: int
    names: dict[str, Json]
    output: Json


@dataclass(slots=True)
class Frame:
    """What one branch can see. `vars` and `steps` are replaced, never changed, so a fork is cheap."""

    names: dict[str, Json]
    turns: str = ""
    in_try: bool = False
    finished: list[Finished] | None = None
    """What a failure here would undo. None in a flow that has no `undo`, and inside an `undo`."""

    def fork(self) -> Frame:
        return Frame(dict(self.names), self.turns, self.in_try, self.finished)


class Visited(Protocol):
    """What a visit needs to know of its step."""

    kind: ClassVar[str]
    counted: ClassVar[bool]
    has_body: ClassVar[bool]
    has_breaker: ClassVar[bool]
    id: str | None
    place: str

    @property
    def label(self) -> str: ...
    def paid_at(self) -> int: ...


class Attempt(Protocol):
    """What a step may ask of the attempt at its run. `execution.interpreter` explains each."""

    run: RunStart
    limits: Limits
    world: World
    branches: Branches
    sealed: bool
    concealed: set[str]
    outages: dict[str, tuple[str, float | None]]
    calls_to_repeat: int

    @property
    def sent(self) -> Counter[str]: ...
    async def follow(self, steps: Sequence[Any], frame: Frame) -> Json: ...
    async def undo(self, finished: list[Finished], cause: Error) -> None: ...
    def has_had_its_turn(self) -> bool: ...
    def check_input(self, kind: str, given: Json) -> None: ...
    def lending_credit(self, visit: Visit) -> AbstractAsyncContextManager[None]: ...
    async def before_outside_effect(self) -> None: ...
    def recorded(self, visit: Visit, mark: int, number: int) -> Record | None: ...
    def remember(self, record: Record) -> bytes: ...
    def append(self, record: Record, irreplaceable: bool, cost: int) -> None: ...


def name_of(step: Visited, version: int | None, position: str, names: dict[str, str] | None) -> str:
    """What a step's key comes from. It stays the same when its run goes on in another version."""
    return (names and (names.get(position) or names.get(step.place))) or step.id or f"{version}:{step.place}"


def key_name(name: str, position: str) -> str:
    """Names one execution of a step among a run's `renewed` keys."""
    return f"{name}#{position.partition('#')[2]}"


class Visit:
    budget = BUDGET
    __slots__ = ("_uuids", "began_at", "execution", "frame", "names", "position", "reserved", "revisit", "step", "turn")

    def __init__(self, execution: Attempt, step: Visited, frame: Frame, revisit: int) -> None:
        self.execution, self.step, self.frame, self.revisit = execution, step, frame, revisit
        self.names = frame.names
        self.position = position_of(step.place, frame.turns, revisit)
        self.began_at = execution.world.now()
        self.turn = self._uuids = 0
        self.reserved = False
        """Whether it holds a credit that it has not yet spent."""

    def recorded(self, mark: int, number: int = 0) -> Record | None:
        return self.execution.recorded(self, mark, number)

    def write(self, mark: int, value: Json, number: int = 0, *, irreplaceable: bool = False) -> Record:
        """An irreplaceable record could not be computed again, so it is on disk before the next outside effect."""
        execution, step = self.execution, self.step
        seconds = execution.world.now() - self.began_at
        record = _new(Record, (self.position, mark, number, step.kind, self.began_at, seconds, value, None))
        if seconds > _SLOW_S and (mark != DONE or not step.has_body):
            irreplaceable = True
        if cost := step.counted and mark == step.paid_at():
            self.reserved = False
        execution.append(record, irreplaceable, cost)
        return record

    def settle(self, template: Template, mark: int = BEGAN, number: int = 0) -> Json:
        """A value that the step's course depends on: from the journal if it is there, else into it."""
        return (self.recorded(mark, number) or self.write(mark, template.render(self), number)).value

    async def transact(self, effect: str, mark: int = BEGAN, number: int = 0, /, **arguments: Json) -> Json:
        """An effect inside the host. Its result commits with it as a record of this step, so it happens once."""
        self.execution.world.checkpoint()
        record = Record(self.position, mark, number, self.step.kind, self.began_at, 0, None)
        cost = int(self.step.counted and mark == self.step.paid_at())
        value = await self.execution.world.transact(effect, record, self.step.label, arguments, cost)
        if value is not None:
            self.reserved &= not cost
            self.execution.remember(record._replace(value=value))
        return value

    async def ask(self, question: str, /, **arguments: Json) -> Json:
        self.execution.world.checkpoint()
        record = Record(self.position, BEGAN, 0, self.step.kind, self.began_at, 0, None)
        return await self.execution.world.transact(question, record, self.step.label, arguments, None)

    def hit(self, guard: str) -> None:
        self.execution.world.hit(guard, self.step.label)

    def idempotency_key(self) -> str:
        return self._derive("key")

    def _derive(self, purpose: str) -> str:
        run = self.execution.run
        step = name_of(self.step, run.version, self.position, run.names)
        origin = f"{purpose}|{run.id}|{step}|{self.frame.turns}|{self.revisit}|{run.generation}"
        if run.renewed and (restart := run.renewed.get(key_name(step, self.position))):
            origin += f"|{restart}"
        return hashlib.blake2b(origin.encode(), digest_size=16).hexdigest()

    def now(self) -> float:
        record = self.recorded(CLOCK, self.turn)
        return float((record or self.write(CLOCK, self.execution.world.now(), self.turn, irreplaceable=True)).value)

    def uuid(self) -> str:
        self._uuids += 1
        return str(uuid.UUID(self._derive(f"{self.execution.run.seed}|{self.turn}|{self._uuids}"), version=4))

    def begin_turn(self, turn: int) -> None:
        self.turn, self._uuids = turn, 0

    def secret(self, name: str) -> str | None:
        return self.execution.world.secret(name)

    def conceal(self, text: str) -> None:
        self.execution.concealed.add(text)
