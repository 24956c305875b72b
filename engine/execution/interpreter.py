"""Executes a flow. Steps that the journal holds are replayed from it; the rest happen in the World."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cached_property

from ..data.errors import Error, FatalError, Halted, StepError, Unwound
from ..data.units import format_size
from ..data.values import Json, pack
from ..flows.flow import Flow
from ..flows.input_check import misfit
from ..records.journal import (
    BEGAN,
    CAUGHT,
    DONE,
    FAILED,
    MAX_JOURNAL_BYTES,
    SHARED_FROM_BYTES,
    Record,
    SharedValues,
    pack_record,
    place_of,
)
from ..records.undoing import ending_of
from ..runtime.branches import Branches, Parked
from ..runtime.visit import Finished, Frame, Visit
from ..runtime.world import Outcome, RunStart, World
from ..settings.limits import Limits
from ..steps.base import Continued, ControlFlow, Jumped, Returned, Step
from .undoing import Undoing, undo_failed

_STEPS_BETWEEN_YIELDS, _SLICE_S = 32, 0.01  # a long run of data steps must not starve the worker's other runs
SUSPENDED_FROM_RECORDS = 64  # fewer are replayed in less time than a wake takes anyway


class Execution:
    """One attempt at one run."""

    def __init__(self, flow: Flow, limits: Limits, run: RunStart, world: World) -> None:
        self.flow, self.limits, self.run, self.world = flow, limits, run, world
        self.branches, self.sealed = Branches(world), flow.sealed
        self.concealed = {secret for name in flow.secrets if (secret := world.secret(name))}
        self._journal = {record[:3]: record for record in run.records}
        self.journal_bytes = run.journal_bytes
        self.outages: dict[str, tuple[str, float | None]] = {}
        """The steps that wait for a server, by position: each one's breaker and, if that is open, its next probe."""
        self.calls_to_repeat = 0
        self._shared = SharedValues()
        for record in run.records:
            self._shared.note(record)
        self._busy_since: float | None = None
        self._revisits: dict[tuple[str, str], int] = {}
        self._steps = self._spare_credit = self._short_of_credit = 0
        self._irreplaceable = self._on_disk = 0
        self._fatal: FatalError | None = None
        self._undoing = Undoing(flow, run.records, self._visit_undo) if flow.undoes else None
        self._unwinding = False
        """It only replays what has finished, in order to undo it."""

    async def execute(self) -> Outcome:
        """Any exception that leaves this is an engine error."""
        run = self.run
        about = {"id": run.id, "flow": self.flow.name, "version": run.version, "hops": run.hops}
        frame = Frame({"input": run.input, "trigger": run.trigger, "vars": {}, "steps": {}, "run": about})
        if self.flow.config:
            frame.names["config"] = run.trigger.get("config", {})
        try:
            if run.trigger.get("kind") == "fetch":
                return Outcome("completed", await self.follow([self.flow.by_place[run.trigger["name"]]], frame))
            if self._undoing:
                return await self._follow_or_undo(self._undoing, frame.names)
            await self.follow(self.flow.steps, frame)
        except Returned as returned:
            return Outcome("continued" if isinstance(returned, Continued) else "completed", output=returned.output)
        except (StepError, FatalError) as failure:
            return Outcome("failed", error=failure.error)
        except Parked:
            status = "paused" if self._short_of_credit else "waiting"
            outages = dict(self.outages.values()) if self.outages or self.calls_to_repeat else None
            return Outcome(status, wake_at=self.branches.wake_at, outages=outages)
        except Halted:
            return Outcome("halted")
        return Outcome("completed")

    def is_worth_suspending(self) -> bool:
        """Only in a plain wait: a call that is to be repeated renders its request anew, with today's secrets."""
        unusual = self.outages or self.calls_to_repeat or self._short_of_credit or self._fatal or self.run.undoing
        return len(self._journal) >= SUSPENDED_FROM_RECORDS and not (unusual or self._unwinding)

    def resume(self, limits: Limits) -> None:
        """Parking stored all its records, and gave back its credit."""
        self.limits, self._on_disk, self._spare_credit = limits, self._irreplaceable, 0
        self.branches.resume()

    async def _follow_or_undo(self, undoing: Undoing, names: dict[str, Json]) -> Outcome:
        finished: list[Finished] = []
        if cause := ending_of(self.run.records) or self.run.undoing:
            finished = await self._unwind(names, cause)
        else:
            try:
                await self.follow(self.flow.steps, Frame(dict(names), finished=finished))
                return Outcome("completed")
            except StepError as failure:
                cause = failure.error
            except FatalError as fatal:
                if fatal.code != "step_limit":  # an undo has failed, or the journal can take no more
                    raise
                # It may have cut a branch short before that had replayed all its finished steps.
                self.run = replace(self.run, records=list(self._journal.values()))
                self._fatal, self._revisits, cause = None, {}, fatal.error
                undoing.restart(self.run.records)
                finished = await self._unwind(names, cause)
        undone = bool(finished or self.run.undoing)
        await undoing.undo(finished, cause, "run")
        return Outcome("failed", error=cause, undone=undone)

    async def _unwind(self, names: dict[str, Json], cause: Error) -> list[Finished]:
        finished: list[Finished] = []
        self._unwinding = True
        try:
            with suppress(StepError, Returned):
                await self.follow(self.flow.steps, Frame(dict(names), finished=finished))
        except FatalError as fatal:
            raise fatal if fatal.code == "undo_failed" else undo_failed(fatal, cause, "the run") from None
        return finished

    async def undo(self, finished: list[Finished], cause: Error) -> None:
        """For a `try` that has caught a failure."""
        assert self._undoing
        try:
            await self._undoing.undo(finished, cause, "try")
        except FatalError as fatal:
            self._fatal = fatal
            raise

    async def _visit_undo(self, undo: Step, frame: Frame, revisit: int) -> Json:
        self._revisits[undo.place, frame.turns] = revisit - 1  # so that its position mirrors its step's
        return await self._visit(undo, frame)

    async def follow(self, steps: Sequence[Step], frame: Frame) -> Json:
        """Executes a list of steps and gives the last one's output."""
        index, output = 0, None
        while True:
            if self.has_had_its_turn():
                await self.world.give_way()
            if index == len(steps):
                return output
            try:
                output = await self._visit(steps[index], frame)
                index += 1
            except Jumped as jump:
                index = next((index for index, step in enumerate(steps) if step.id == jump.target), -1)
                if index < 0:
                    raise
            except ControlFlow as leaving:
                if leaving.output is None and leaving.keeps_last_output:
                    leaving.output = output
                raise

    def has_had_its_turn(self) -> bool:
        """Whether it has kept the worker for long, without waiting for anything."""
        now = self.world.now()
        if self._busy_since is None:
            self._busy_since = now
            asyncio.get_running_loop().call_soon(setattr, self, "_busy_since", None)
        return now - self._busy_since > _SLICE_S

    def check_input(self, kind: str, given: Json) -> None:
        """Fails the step if the flow's own `input` refuses this."""
        if refusal := misfit(self.flow, kind, given):
            raise StepError(refusal.code, refusal.message, **refusal.facts)

    async def _visit(self, step: Step, frame: Frame) -> Json:
        here = (step.place, frame.turns)
        revisit = self._revisits[here] = self._revisits.get(here, -1) + 1
        visit = Visit(self, step, frame, revisit)
        try:
            if step.counted:
                self._count_step(visit)
                if not self._steps % _STEPS_BETWEEN_YIELDS:
                    await asyncio.sleep(0)
            record = self._ending(visit) if self.run.records else None
            # A step with a body is entered again, since replaying its body is what restores `vars`.
            if record is None or (step.has_body and visit.recorded(BEGAN)):
                output = await self._perform(step, visit, already_ended=record is not None)
                output = record.value if record and record.mark == DONE else output  # the object that is shared
            elif record.mark == DONE:
                output = record.value
            else:
                raise StepError.recurring(record.value)
        except FatalError as fatal:
            fatal.error["step"] = fatal.error["step"] or step.label
            self._fatal = self._fatal or fatal  # the other branches end at their next step
            raise
        if step.id:
            self._publish(step, frame, output)
        step.conclude(frame, output)
        if step.undo:
            self._note_finished(step, visit, output)
        return output

    def _note_finished(self, step: Step, visit: Visit, output: Json) -> None:
        if self._undoing and visit.frame.finished is not None:
            self._undoing.note(step.place, visit, output)

    async def _perform(self, step: Step, visit: Visit, *, already_ended: bool) -> Json:
        self.world.checkpoint()
        if self._unwinding and visit.frame.finished is not None and not step.can_be_replayed(visit):
            raise Unwound.recurring({"code": "unwound", "message": "", "step": step.label})
        try:
            if self.world.metered() and step.counted and not visit.recorded(step.paid_at()):
                await self._reserve_credit(visit)
            output = await step.perform(visit)
        except StepError as failure:
            self._give_up_credit(visit)
            if failure.error["step"] is None:  # this step's own failure, not one from its body
                failure.error["step"] = step.label
                if not already_ended:
                    # Any failure may be gone on replay: a map, a limit, the credit or the machine's speed can change.
                    visit.write(CAUGHT if visit.frame.in_try else FAILED, failure.error, irreplaceable=True)
            raise
        except ControlFlow as leaving:
            output = step.output_when_left(leaving)
            if not already_ended:
                visit.write(DONE, output)
            self._publish(step, visit.frame, output)
            if step.undo:
                self._note_finished(step, visit, output)
            raise
        if not already_ended:
            visit.write(DONE, output, irreplaceable=step.is_effect)
        return output

    async def _reserve_credit(self, visit: Visit) -> None:
        # Another branch may give one up while the host is being asked.
        while not (self._take_spare_credit() or await visit.ask("reserve_credit") or self._take_spare_credit()):
            if visit.frame.in_try:
                raise StepError("credit_exhausted", "there is no credit left for this step")
            self._short_of_credit += 1
            await self.branches.wait(None, for_credit=True)
            self._short_of_credit -= 1
        visit.reserved = True

    def _take_spare_credit(self) -> bool:
        found = self._spare_credit > 0
        self._spare_credit -= found
        return found

    def _give_up_credit(self, visit: Visit) -> None:
        if visit.reserved:
            visit.reserved = False
            self._spare_credit += 1
            self.branches.offer_credit()

    @asynccontextmanager
    async def lending_credit(self, visit: Visit) -> AsyncIterator[None]:
        """For a step that waits. If it kept its credit from another branch, the run would pause and wake for ever."""
        held = visit.reserved
        self._give_up_credit(visit)
        yield
        if held:
            await self._reserve_credit(visit)

    def _count_step(self, visit: Visit) -> None:
        if self._fatal:
            raise self._fatal
        if self._undoing and visit.frame.finished is None:
            taken = self._undoing.steps = self._undoing.steps + 1
        else:
            self._steps += 1
            taken = 0 if self._unwinding else self._steps
        if taken > self.limits.steps_per_run and visit.position not in self._reached:
            visit.hit("steps_per_run")
            raise FatalError("step_limit", f"the run went past the {self.limits.steps_per_run} steps allowed")

    @cached_property
    def _reached(self) -> set[str]:
        """The steps that an earlier attempt began. A limit that was lowered since does not take them back."""
        return {record.position for record in self.run.records}

    def _ending(self, visit: Visit) -> Record | None:
        return visit.recorded(DONE) or visit.recorded(CAUGHT) or visit.recorded(FAILED)

    @staticmethod
    def _publish(step: Step, frame: Frame, output: Json) -> None:
        if step.id:
            frame.names["steps"] = {**frame.names["steps"], step.id: output}

    def recorded(self, visit: Visit, mark: int, number: int) -> Record | None:
        record = self._journal.get((visit.position, mark, number))
        if record and record.kind != visit.step.kind:
            message = f"the journal holds a '{record.kind}' step where the flow has a '{visit.step.kind}' step"
            raise FatalError("journal_mismatch", message)
        return record

    def remember(self, record: Record) -> bytes:
        if self._shared.holders and record.mark == DONE:
            record = self._shared.pointing_back(record)
        packed = pack_record(record) if record.shared else pack(record)
        if record.shared or len(packed) > SHARED_FROM_BYTES:
            self._shared.note(record)
        self.journal_bytes += len(packed)
        if self.journal_bytes > MAX_JOURNAL_BYTES:
            raise FatalError("journal_too_big", f"the run's journal grew past {format_size(MAX_JOURNAL_BYTES)}")
        self._journal[record[:3]] = record
        return packed

    def append(self, record: Record, irreplaceable: bool, cost: int) -> None:
        packed = self.remember(record)
        self._irreplaceable += irreplaceable
        self.world.append(record, packed, urgent=irreplaceable, cost=cost)

    @cached_property
    def sent(self) -> Counter[str]:
        """The messages that each step has sent in this run, by its place."""
        sent: Counter[str] = Counter()
        for record in self.run.records:
            if record.mark == BEGAN and record.kind in ("emit", "run_flow"):
                sent[place_of(record.position)] += record.value["sent"]
        return sent

    @property
    def must_await_disk(self) -> bool:
        return self._on_disk < self._irreplaceable

    async def before_outside_effect(self) -> None:
        """Waits for the disk, but only if a crash would otherwise repeat or change something."""
        if self._on_disk < (written := self._irreplaceable):
            await self.world.flush()
            self._on_disk = max(self._on_disk, written)
        self.world.checkpoint()
