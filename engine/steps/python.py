"""`python`"""

from collections.abc import Awaitable
from typing import Annotated

from pydantic import Field

from ..data.errors import TransientError
from ..data.units import format_duration
from ..data.values import Json
from ..reading.model import MapValue, reads_with
from ..records.journal import OVERRAN
from ..runtime.calls import CallContext, StepContext
from ..runtime.visit import Visit
from .base import render_map
from .call import CallOptions, CallStep


def _read_function(written: Json) -> str:
    module, _, function = str(written).strip().partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), function)):
        raise ValueError(f"write it as module:function, such as billing:charge, not {repr(written)[:60]}")
    return f"{module}:{function}"


class PythonOptions(CallOptions):
    call: Annotated[str, reads_with(_read_function, str)]
    args: MapValue | None = None

    @classmethod
    def expand(cls, written: Json) -> Json:
        return {"call": written} if isinstance(written, str) else super().expand(written)


def overran(what: str, timeout_s: float) -> TransientError:
    return TransientError("timeout", f"{what} did not finish within {format_duration(timeout_s)}")


class Python(CallStep):
    kind = "python"
    bare = calls_functions = True
    has_breaker = False
    _host_awaits_disk = True  # the call goes through the host anyway, with the records before it

    options: PythonOptions = Field(alias="python")

    def secrets_at_risk(self, visit: Visit) -> set[str]:
        return visit.execution.concealed | visit.execution.world.all_secrets()

    def request(self, step: StepContext) -> Json:
        return {"call": self.options.call, "args": render_map(self.options.args, step, "args")}

    @staticmethod
    async def execute(request: Json, call: CallContext) -> Json:
        return await call.function(**request)

    def _attempt(self, visit: Visit, value: Json, number: int) -> Awaitable[Json]:
        if visit.recorded(OVERRAN, number):  # in a journal of store format 1
            raise overran(self.options.call, self.options.timeout)
        return super()._attempt(visit, value, number)
