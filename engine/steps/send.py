"""`emit` and `run_flow`"""

from functools import partial
from typing import Annotated, Literal, Self

from pydantic import model_validator

from ..errors import StepError
from ..guards.sending import allowance
from ..journal import BEGAN, DONE
from ..model import AnyCase, ListValue, Model, OptionalValue, Text
from ..units import format_size
from ..values import Json, dump_json
from ..visit import Visit
from .base import Step, expect
from .wait import until_answered

Overflow = Annotated[Literal["drop", "fail"], AnyCase]


class SendOptions(Model):
    each: ListValue | None = None
    overflow: Overflow = "drop"


class EmitOptions(SendOptions):
    event: Text
    data: OptionalValue = None

    @classmethod
    def expand(cls, written: Json) -> Json:
        return {"event": written} if isinstance(written, str) else super().expand(written)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.each and self.data:
            raise ValueError("give either data or each")
        return self


class RunFlowOptions(SendOptions):
    flow: Text
    input: OptionalValue = None
    wait: bool = False

    @classmethod
    def expand(cls, written: Json) -> Json:
        return {"flow": written} if isinstance(written, str) else super().expand(written)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.each and self.input:
            raise ValueError("give either input or each")
        return self


class Send(Step):
    overflow: Overflow = "drop"

    def paid_at(self) -> int:
        return BEGAN

    async def _send(self, visit: Visit, options: SendOptions, items: list[Json], **target: Json) -> Json:
        execution = visit.execution
        for item in items[: execution.limits.fan_out]:
            check_size(visit, item)
        allowed, guard = allowance(len(items), execution.sent[self.place], execution.run.hops, execution.limits)
        # A parent cannot go on without a child that it waits for, so it sends all or none.
        refuse = bool(guard) and ("fail" in (self.overflow, options.overflow) or bool(target.get("wait")))
        allowed = 0 if refuse else allowed
        execution.sent[self.place] += allowed  # before the await, because other turns may be at this step too
        try:
            return await visit.transact(
                "send",
                items=items[:allowed],
                dropped=len(items) - allowed,
                guard=guard,
                refuse=refuse,
                device=execution.run.trigger.get("device"),
                **target,
            )
        except StepError:
            execution.sent[self.place] -= allowed
            raise


def check_size(visit: Visit, value: Json) -> None:
    limit = visit.execution.limits.message_size
    if (size := len(dump_json(value).encode())) > limit:
        visit.hit("message_size")
        raise StepError(
            "msg_too_big", f"a message of {format_size(size)} is larger than the {format_size(limit)} allowed"
        )


def _items(visit: Visit, each: ListValue | None, single: OptionalValue) -> list[Json]:
    return expect(list, each.render(visit), "each") if each else [single.render(visit) if single else None]


class Emit(Send):
    kind = "emit"

    emit: EmitOptions

    async def perform(self, visit: Visit) -> Json:
        emit = self.emit
        if record := visit.recorded(BEGAN):
            return record.value
        return await self._send(visit, emit, _items(visit, emit.each, emit.data), event=emit.event.render(visit))


class RunFlow(Send):
    kind = "run_flow"

    run_flow: RunFlowOptions

    def paid_at(self) -> int:
        return DONE if self.run_flow.wait else BEGAN

    async def perform(self, visit: Visit) -> Json:
        options = self.run_flow
        if record := visit.recorded(BEGAN):
            sent = record.value
        else:
            items = _items(visit, options.each, options.input)
            sent = await self._send(visit, options, items, flow=options.flow.render(visit), wait=options.wait)
        if not options.wait:
            return {"sent": sent["sent"], "dropped": sent["dropped"]}
        outputs = await until_answered(visit, partial(visit.ask, "child_outputs", children=sent["runs"]))
        return outputs if options.each else outputs[0]
