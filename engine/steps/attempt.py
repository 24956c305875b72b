"""`try`"""

from pydantic import Field

from ..data.errors import StepError, Unwound, generic
from ..data.values import Json
from ..reading.document import Path
from ..records.journal import BEGAN
from ..runtime.visit import Visit
from .base import ControlFlow, Step, Steps


class Try(Step):
    kind = "try"
    counted = False
    has_body = True

    body: Steps = Field(alias="try")

    def bodies(self) -> dict[Path, list[Step]]:
        return {("try",): self.body}

    async def perform(self, visit: Visit) -> Json:
        if not visit.recorded(BEGAN):
            visit.write(BEGAN, None)
        inside = visit.frame.fork()
        inside.in_try = True
        around = visit.frame.finished
        inside.finished = None if around is None else []
        try:
            output = await visit.execution.follow(self.body, inside)
        except Unwound:
            raise
        except StepError as failure:
            if inside.finished:
                await visit.execution.undo(inside.finished, failure.error)
            return {
                "failed": True,
                "error": generic(failure.error) if visit.execution.sealed else failure.error,
                "output": None,
            }
        finally:
            if around is not None:
                around += inside.finished or ()
        return {"failed": False, "error": None, "output": output}

    def output_when_left(self, leaving: ControlFlow) -> Json:
        return {"failed": False, "error": None, "output": None}
