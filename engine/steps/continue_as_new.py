"""`continue_as_new`"""

from ..data.values import Json
from ..reading.model import Model, Value
from ..runtime.visit import Frame, Visit
from .base import Continued, Step
from .send import check_size


class ContinueOptions(Model):
    input: Value


class ContinueAsNew(Step):
    kind = "continue_as_new"

    continue_as_new: ContinueOptions

    async def perform(self, visit: Visit) -> Json:
        given = self.continue_as_new.input.render(visit)
        check_size(visit, given)
        visit.execution.check_input(self.kind, given)
        return given

    def conclude(self, frame: Frame, output: Json) -> None:
        raise Continued(output)
