"""`try`"""

from pydantic import Field

from ..document import Path
from ..errors import StepError, generic
from ..journal import BEGAN
from ..values import Json
from ..visit import Visit
from .base import Detour, Step, Steps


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
        try:
            output = await visit.execution.follow(self.body, inside)
        except StepError as failure:
            return {
                "failed": True,
                "error": generic(failure.error) if visit.execution.flow.sealed else failure.error,
                "output": None,
            }
        return {"failed": False, "error": None, "output": output}

    def output_when_left(self, detour: Detour) -> Json:
        return {"failed": False, "error": None, "output": None}
