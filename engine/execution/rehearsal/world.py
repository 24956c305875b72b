"""A World that performs nothing: it notes each effect, and answers it from a run's recording."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from ...data.errors import Error, Halted, StepError, TransientError
from ...data.values import Json, unpack
from ...flows.flow import Flow
from ...guards.breaker import Failure, Verdict
from ...records.calls import counts_as_failure
from ...records.journal import ATTEMPT, BEGAN, CAUGHT, CLOCK, DONE, FAILED, Record, position_of
from ...runtime.calls import Request
from ...runtime.visit import Visit
from ...runtime.world import RunStart
from ...settings.limits import Limits
from ...steps.base import Step
from ...steps.call import CallStep
from ...steps.send import RunFlow
from ...steps.wait import Wait
from ..interpreter import Execution

Journal = Mapping[tuple[str, int, int], Record]
Key = tuple[str, str]
"""A position in the recording, and the effect that was asked for there."""


class Effect(NamedTuple):
    step: Step
    request: Json


class RecordedWorld:
    def __init__(self, journal: Journal, began_at: float, secrets: Collection[str], made: Collection[Key] | None):
        """`secrets` are names. `made` holds the effects that the run made; None while those are being found."""
        self.journal, self.time, self._secrets, self._made = journal, began_at, secrets, made
        self.now: Callable[[], float] = lambda: self.time
        self.steps: dict[str, tuple[Step, Step]] = {}
        """By position: the step that is executed, and the one that was recorded there."""
        self.effects: dict[Key, Effect] = {}
        self.endings: list[Record] = []
        self.unrecorded: Step | None = None

    def secret(self, name: str) -> str | None:
        return f"secret-{name}-stand-in" if name in self._secrets else None

    def append(self, record: Record, packed: bytes, *, urgent: bool, cost: int) -> None:
        step = self.steps[record.position][0]
        if record.mark in (DONE, FAILED, CAUGHT):
            self.endings.append(record)
        elif record.mark == ATTEMPT:  # the clock jumps, so nothing sleeps
            self.time = max(self.time, record.value["next_at"])
        elif record.mark == BEGAN and isinstance(step, Wait):
            seconds = None if record.value is None else round(record.value - record.at, 3)
            self.effects[record.position, "wait"] = Effect(
                step, {"timeout" if step.wait.signal else "seconds": seconds}
            )
            if not step.wait.signal:
                self.time = max(self.time, record.value)

    async def call(self, request: Request) -> Json:
        position, attempt = request.position, request.attempt
        self._note(position, "call", request.value)
        if setback := self.journal.get((position, ATTEMPT, attempt)):
            raise TransientError.recurring(_afresh(setback.value["error"]))
        if attempt > 1 and (position, ATTEMPT, attempt - 1) not in self.journal:
            raise self._no_recording(position)
        if done := self.journal.get((position, DONE, 0)):
            return done.value
        error, was = self._failure(position), self.steps[position][1]
        # Only a step that had `retry` shows whether its failure could be tried again.
        tried = isinstance(was, CallStep) and was.options.retry
        transient = "attempts" in error if tried else counts_as_failure(error["code"], error.get("http_status"))
        raise (TransientError if transient else StepError).recurring(_afresh(error))

    async def transact(
        self, effect: str, record: Record, step: str, arguments: dict[str, Json], cost: int | None
    ) -> Json:
        position = record.position
        self._note(position, effect, telling(effect, arguments, record.at))
        if cost is not None and (kept := self.journal.get(record[:3])):
            return kept.value
        if cost is None and (done := self.journal.get((position, DONE, 0))):  # a question's answer is the output
            was = self.steps[position][1]
            return [done.value] if isinstance(was, RunFlow) and not was.run_flow.each else done.value
        raise StepError.recurring(self._failure(position) | {"step": None})

    def _note(self, position: str, effect: str, request: Json) -> None:
        if self._made is not None and (position, effect) not in self._made:
            raise self._no_recording(position)
        self.effects[position, effect] = Effect(self.steps[position][0], request)

    def _failure(self, position: str) -> Error:
        if record := self.journal.get((position, FAILED, 0)) or self.journal.get((position, CAUGHT, 0)):
            return dict(record.value)
        raise self._no_recording(position)

    def _no_recording(self, position: str) -> Halted:
        self.unrecorded = self.unrecorded or self.steps[position][0]
        return Halted()

    # There is no disk, no credit, no breaker and no other run.
    def all_secrets(self) -> set[str]:
        return set()

    async def give_way(self) -> None:
        pass

    async def pause(self, seconds: float) -> None:
        pass

    def checkpoint(self) -> None:
        pass

    def hit(self, guard: str, step: str) -> None:
        pass

    def metered(self) -> bool:
        return False

    def breakers(self) -> Mapping[str, bool]:
        return {}

    def waits_out_outages(self) -> bool:
        return False

    async def breaker_admits(self, breaker: str, timeout_s: float, failure: Failure | None) -> tuple[Verdict, float]:
        return "call", self.time

    async def breaker_note(self, breaker: str, failed: bool | None, probe: bool, began_at: float) -> tuple[bool, float]:
        return False, self.time

    async def flush(self) -> None:
        pass

    def suspend(self, wake_at: float | None) -> bool:
        return False

    def call_at(self, when: float, callback: Callable[[], None]) -> Callable[[], None]:
        return lambda: None


def _afresh(error: Error) -> Error:
    return {name: fact for name, fact in error.items() if name != "attempts"} | {"step": None}


def telling(effect: str, arguments: dict[str, Json], began_at: float) -> Json:
    """What a person would compare of an effect inside the host."""
    if effect == "feed":
        items = [entry for chunk in arguments["chunks"] for entry in unpack(chunk)]
        plain = {name: arguments[name] for name in ("flow", "concurrency", "wait")}
        return plain | {"items": [item for item, _ in items], "identities": [own for _, own in items]}
    if effect == "ask_approval":
        timeout = arguments["deadline"] and round(arguments["deadline"] - began_at, 3)
        reminders = [round(at - began_at, 3) for at in arguments["reminders"]]
        return arguments | {"deadline": None, "timeout": timeout, "reminders": reminders}
    return {"signal": arguments["name"]} if effect == "take_signal" else arguments


class Replay(Execution):
    """Executes every step afresh, under the name and at the time of the recorded step that it stands for."""

    def __init__(self, flow: Flow, limits: Limits, run: RunStart, world: RecordedWorld, was: Mapping[str, Step]):
        super().__init__(flow, limits, run, world)
        self._world, self._was = world, was
        self.places: set[str] = set()
        if self._undoing:  # in the order in which the run's branches finished
            self._undoing.restart(world.journal.values())

    async def _perform(self, step: Step, visit: Visit, *, already_ended: bool) -> Json:
        world, was = self._world, self._was.get(step.place)
        self.places.add(step.place)
        visit.step = was or step  # `uuid()` and idempotency keys come from this
        visit.position = position_of(was.place if was else f"new {step.place}", visit.frame.turns, visit.revisit)
        world.steps[visit.position] = step, was or step
        if first := world.journal.get((visit.position, BEGAN, 0)) or world.journal.get((visit.position, DONE, 0)):
            visit.began_at, world.time = first.at, max(world.time, first.at)
        return await super()._perform(step, visit, already_ended=already_ended)

    def recorded(self, visit: Visit, mark: int, number: int) -> Record | None:
        clock = self._world.journal.get((visit.position, CLOCK, number)) if mark == CLOCK else None
        return clock or super().recorded(visit, mark, number)
