"""Undoes finished steps, newest first. An attempt has one of these only if its flow has an `undo`."""

from collections.abc import Awaitable, Callable, Iterable
from itertools import count
from typing import Any

from ..data.errors import Error, FatalError, RunError, StepError, generic
from ..data.values import Json
from ..flows.flow import Flow
from ..records.journal import DONE, Record
from ..runtime.visit import Finished, Frame, Visit

_MOST_MESSAGE = 500


class Undoing:
    def __init__(self, flow: Flow, records: Iterable[Record], visit: Callable[[Any, Frame, int], Awaitable[Json]]):
        self._flow, self._visit = flow, visit
        self.restart(records)

    def restart(self, records: Iterable[Record]) -> None:
        # Branches replay in any order, so the journal says which step finished first.
        self._order = {one.position: at for at, one in enumerate(one for one in records if one.mark == DONE)}
        self._next = count(len(self._order))
        self.steps = 0
        """Undoing has a `steps_per_run` of its own, so that a run which used up its steps can be undone."""

    def note(self, place: str, visit: Visit, output: Json) -> None:
        """A step with an `undo` has finished."""
        frame = visit.frame
        assert frame.finished is not None
        order = self._order.get(visit.position, next(self._next))
        frame.finished.append(Finished(order, place, frame.turns, visit.revisit, dict(frame.names), output))

    async def undo(self, finished: list[Finished], cause: Error, by: str) -> None:
        """Empties `finished`. It stops at an undo that fails, since older steps may still be needed by that one."""
        seen = generic(cause) if self._flow.sealed else cause
        error = {"code": seen["code"], "message": seen["message"][:_MOST_MESSAGE], "step": seen["step"]}
        ends = {"ends": cause} if by == "run" else {}
        finished.sort(key=lambda one: one.order)
        while finished:
            one = finished.pop()
            names = one.names | {"undo": {"output": one.output, "why": {"by": by, "error": error, **ends}}}
            ends = {}
            try:
                await self._visit(self._flow.by_place[f"{one.place}.undo"], Frame(names, one.turns), one.revisit)
            except (StepError, FatalError) as failure:
                if failure.code == "undo_failed":  # in another branch
                    raise
                raise undo_failed(failure, error, f"the step {self._flow.by_place[one.place].label}") from None


def undo_failed(failure: RunError, cause: Error, what: str) -> FatalError:
    own = failure.error
    failed = FatalError(
        "undo_failed",
        f"{what} could not be undone: {own['message']}",
        http_status=own.get("http_status"),
        remedy=own.get("remedy"),
        details={"code": own["code"], "cause": {name: cause[name] for name in ("code", "message", "step")}},
    )
    failed.error["step"] = own["step"]
    return failed
