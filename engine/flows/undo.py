"""A step's `undo`, as a step of its own, so that it is journaled and shown like any other."""

from ..data.values import Json
from ..reading.document import Path
from ..records.journal import BEGAN
from ..runtime.visit import Visit
from ..steps.base import Step


class Undo(Step):
    """Nobody writes this: the loader makes one, at the place `STEP.undo`. Its steps are its own `undo`."""

    kind = "undo"
    counted = False
    has_body = True

    def bodies(self) -> dict[Path, list[Step]]:
        return {(): self.undo}

    async def perform(self, visit: Visit) -> Json:
        about = visit.names["undo"]
        # On disk before any effect, since from here on the step counts as undone, or partly so.
        began = visit.recorded(BEGAN) or visit.write(BEGAN, about["why"], irreplaceable=True)
        visit.names["undo"] = {"output": about["output"], "error": began.value["error"]}
        await visit.execution.follow(self.undo, visit.frame)
        return None
