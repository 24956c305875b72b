"""`wait`"""

from typing import Annotated, Self

from pydantic import model_validator

from ..expressions import Template, compile_value
from ..journal import BEGAN
from ..model import Model
from ..units import parse_duration, parse_time
from ..values import Json
from ..visit import Visit
from .base import Step, checked_by, render_as

DurationValue = Annotated[Template, checked_by(parse_duration, compile_value)]
TimeValue = Annotated[Template, checked_by(parse_time, compile_value)]


class WaitOptions(Model):
    duration: DurationValue | None = None
    until: TimeValue | None = None

    @classmethod
    def expand(cls, written: Json) -> Json:
        return written if isinstance(written, dict) else {"duration": written}

    @model_validator(mode="after")
    def _one_reason(self) -> Self:
        if (self.duration is None) == (self.until is None):
            raise ValueError("give either a duration, such as 10m, or {until: TIME}")
        return self


class Wait(Step):
    kind = "wait"

    wait: WaitOptions

    async def perform(self, visit: Visit) -> Json:
        # The deadline is journaled, not the duration, so a restart does not begin the wait again.
        deadline = (visit.recorded(BEGAN) or visit.write(BEGAN, self._deadline(visit))).value
        await sleep_until(visit, deadline)
        return None

    def _deadline(self, visit: Visit) -> float:
        if self.wait.until:
            return render_as(parse_time, self.wait.until, visit).timestamp()
        assert self.wait.duration
        return visit.began_at + render_as(parse_duration, self.wait.duration, visit)


async def sleep_until(visit: Visit, deadline: float) -> None:
    execution = visit.execution
    while execution.world.now() < deadline:
        await execution.branches.wait(deadline)
