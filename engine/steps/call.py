"""A step that calls the outside: `retry`, the breaker, waiting for the disk, and keeping secrets out of results."""

import random
from collections.abc import Awaitable
from functools import partial
from typing import Annotated, Any, ClassVar

from ..data.errors import StepError, TransientError
from ..data.redaction import redact, redact_error
from ..data.values import Json
from ..expressions import Template
from ..reading.model import DAY_S, Model, duration, whole_number
from ..records.alerts import CAUSES_OF_NOT_STARTING
from ..records.calls import may_be_in_flight
from ..records.journal import ATTEMPT, MASKED, OUTAGE
from ..runtime.calls import CallContext, Request, StepContext
from ..runtime.visit import Visit
from .base import Step
from .breaker_call import BreakerCall
from .wait import sleep_until

_MAX_GROWN_DELAY_S = 3600


class Retry(Model):
    attempts: Annotated[int, whole_number(1, 1000)] = 3
    delay: Annotated[float, duration(0, DAY_S)] = 1

    @classmethod
    def expand(cls, written: Json) -> Json:
        return {"attempts": written} if type(written) is int else super().expand(written)

    def delay_after(self, attempt: int, key: str) -> float:
        """Doubles each time, plus up to a quarter that differs between runs but not between replays."""
        grown = min(self.delay * 2.0 ** (attempt - 1), max(self.delay, _MAX_GROWN_DELAY_S))
        return grown * random.Random(f"{key}{attempt}").uniform(1, 1.25)


class CallOptions(Model):
    timeout: Annotated[float, duration(0.001, DAY_S)] = 30
    retry: Retry | None = None


class CallStep(Step):
    """A kind of call has `Options` and `execute`, and may have `request` and `server`."""

    Options: ClassVar[type[CallOptions]] = CallOptions
    is_effect: ClassVar[bool] = True
    reads_secrets: ClassVar[bool] = True
    bare: ClassVar[bool] = False
    has_breaker: ClassVar[bool] = True
    _host_awaits_disk: ClassVar[bool] = False

    options: CallOptions

    def request(self, step: StepContext) -> Json:
        """Says what to do, as JSON, and does nothing. As it is, it renders each option that has a value."""
        return {key: value for key, value in rendered(self.options, step).items() if key not in ("timeout", "retry")}

    @staticmethod
    async def execute(request: Json, call: CallContext) -> Json:
        """Does it, on a worker's event loop, and gives the step's output."""
        raise NotImplementedError

    def server(self, request: Json) -> str:
        """Each server that a step calls has a breaker of its own."""
        return self.kind

    def secrets_at_risk(self, visit: Visit) -> set[str]:
        """Those that its result could hold."""
        return visit.execution.concealed

    def _request(self, visit: Visit) -> Json:
        try:
            return self.request(visit)
        except ValueError as error:
            raise StepError("invalid_value", str(error)) from None

    def _attempt(self, visit: Visit, value: Json, number: int) -> Awaitable[Json]:
        how = (self.label, visit.position, visit.idempotency_key(), self.options.timeout, number)
        call = partial(visit.execution.world.call, Request(self.kind, value, self.execute, self.bare, *how))
        if not visit.step.has_breaker:
            return call()

        def server() -> str:
            return str(redact(self.server(value), visit.execution.concealed).lower()[:260])

        return BreakerCall(visit, server, self.options.timeout, number, last=self.is_last(visit, number)).make(call)

    def is_last(self, visit: Visit, attempt: int) -> bool:
        retry = self.options.retry
        return retry is None or attempt >= min(retry.attempts, visit.execution.limits.call_attempts)

    async def perform(self, visit: Visit) -> Json:
        try:
            result = await self._attempts(visit)
        except StepError as failure:
            for cause in CAUSES_OF_NOT_STARTING:
                if cause in failure.error.get("details", ()):
                    visit.hit(cause)
            failure.error = _noted(visit, failure.error, redact_error(failure.error, self.secrets_at_risk(visit)))
            raise
        return _noted(visit, result, redact(result, self.secrets_at_risk(visit)))

    async def _attempts(self, visit: Visit) -> Json:
        execution, retry = visit.execution, self.options.retry
        request, attempt = self._request(visit), 1
        while True:
            earlier = visit.recorded(ATTEMPT, attempt)
            if earlier is None:
                if self._host_awaits_disk:
                    execution.world.checkpoint()
                else:
                    await execution.before_outside_effect()
                try:
                    return await self._attempt(visit, request, attempt)
                except StepError as failure:
                    if retry is None or not (isinstance(failure, TransientError) or _met_itself(visit, failure)):
                        raise
                    if self.is_last(visit, attempt):
                        failure.error = failure.error | {"attempts": attempt}  # says that they ran out
                        visit.hit("call_attempts")
                        raise
                    delay = max(
                        retry.delay_after(attempt, visit.idempotency_key()), getattr(failure, "retry_after_s", 0)
                    )
                    error = redact_error(failure.error, self.secrets_at_risk(visit))
                    again = {"error": error, "next_at": execution.world.now() + delay}
                    earlier = visit.write(ATTEMPT, again, attempt, irreplaceable=True)
            execution.calls_to_repeat += 1
            await sleep_until(visit, earlier.value["next_at"])
            execution.calls_to_repeat -= 1
            attempt += 1


def _met_itself(visit: Visit, failure: StepError) -> bool:
    """A server answers 409 while it is still working on an earlier request with the same idempotency key."""
    if failure.error.get("http_status") != 409:
        return False
    if visit.execution.run.taken_over:
        return True
    for kind, number in ((ATTEMPT, 1), (OUTAGE, 0)):
        while earlier := visit.recorded(kind, number):
            if may_be_in_flight(earlier.value["error"]):
                return True
            number += 1
    return False


def rendered(written: Any, step: StepContext) -> Json:
    """Options as JSON, by their written keys, with each template worked out."""
    if isinstance(written, Model):
        fields = ((field.alias or name, getattr(written, name)) for name, field in type(written).model_fields.items())
        return {key: rendered(value, step) for key, value in fields if value is not None}
    if isinstance(written, list):
        return [rendered(item, step) for item in written]
    return written.render(step) if isinstance(written, Template) else written


def _noted(visit: Visit, result: Json, masked: Json) -> Json:
    """Later steps get the masked value, so the step says that it differs from what came."""
    if masked is not result and masked != result and not visit.recorded(MASKED):
        visit.write(MASKED, None)
    return masked
