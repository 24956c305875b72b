"""Follows a version as far as the recorded effects lead. It works out data steps, and performs nothing."""

from collections.abc import Callable, Mapping

from ...data.errors import StepError
from ...data.values import Json
from ...flows.flow import Flow
from ...records.journal import CAUGHT, CLOCK, DONE, FAILED, Record, place_of, turns_of
from ...runtime.visit import Visit
from ...runtime.world import RunStart
from ...settings.limits import Limits
from ...steps.base import Step
from ...steps.call import CallStep
from ...steps.wait import Wait
from ..interpreter import Execution
from ..rehearsal.world import RecordedWorld, telling
from .names import is_effect, is_harmless

Visits = Mapping[str, list[Record]]
"""Records by position."""


class _Asked(Exception):
    """Carries what an effect inside the host would ask for."""


class _Gap(StepError):
    """The run would go on from here. As a failure, it lets the other branches and turns be walked."""


class _World(RecordedWorld):
    def append(self, record: Record, packed: bytes, *, urgent: bool, cost: int) -> None:
        pass

    async def transact(
        self, effect: str, record: Record, step: str, arguments: dict[str, Json], cost: int | None
    ) -> Json:
        raise _Asked(telling(effect, arguments, record.at))


class Walk(Execution):
    def __init__(
        self,
        flow: Flow,
        limits: Limits,
        run: RunStart,
        now: float,
        visits: Visits,
        asked_before: Callable[[str], Json] | None = None,
    ) -> None:
        super().__init__(flow, limits, run, _World({}, now, flow.secrets, None))
        self._undoing = None  # a gap is no failure, and a real one is undone when the run comes to it
        self._visits, self._asked_before = visits, asked_before
        self.records: list[Record] = []
        self.requests: dict[str, Json] = {}
        """By position, for each effect that was reached and could be worked out."""
        self.reached: set[str] = set()
        self.gaps: list[str] = []
        """The positions of the effects that would be performed next."""
        self._around_gaps: set[str] = set()

    def remember(self, record: Record) -> bytes:
        if record.mark != FAILED:
            self.records.append(self._shared.pointing_back(record) if record.mark == DONE else record)
        return super().remember(record)

    def recorded(self, visit: Visit, mark: int, number: int) -> Record | None:
        found = super().recorded(visit, mark, number)
        if mark == CLOCK and not found:
            found = next((one for one in self._visits.get(visit.position, ()) if one[1:3] == (mark, number)), None)
            if found:
                self.remember(found)
        return found

    def append(self, record: Record, irreplaceable: bool, cost: int) -> None:
        if record.mark in (DONE, CAUGHT) and record.position.partition("~")[0] in self._around_gaps:
            raise _Gap("gap", "")  # or a `try` would catch it
        self.remember(record)

    def _note_gap(self, position: str) -> None:
        self.gaps.append(position)
        place, turns = place_of(position), [f"{turn}." for turn in turns_of(position)]
        while place := place.rpartition(".")[0]:
            self._around_gaps.update(f"{place}#{''.join(turns[:depth])}" for depth in range(len(turns) + 1))

    async def _perform(self, step: Step, visit: Visit, *, already_ended: bool) -> Json:
        self.reached.add(position := visit.position)
        if not is_effect(step):
            return await super()._perform(step, visit, already_ended=already_ended)
        own, failure, start = self._visits.get(position, []), None, len(self.records)
        try:
            self.requests[position] = await self._request(step, visit)
        except StepError as error:
            failure = error
        if is_harmless(step) and self._asked_before and self._asked_before(position) != self.requests.get(position):
            own = []
        if not visit.frame.in_try:  # nothing catches it now, so it is tried again
            own = [record for record in own if record.mark != CAUGHT]
        ending = next((record for record in own if record.mark in (DONE, CAUGHT)), None)
        if not ending:  # its clock is read when it happens, unless an earlier attempt has read it
            clocks = [record for record in own if record.mark == CLOCK]
            self.records[start:] = [one for one in self.records[start:] if one.position != position or one in clocks]
        for record in own:
            if record[:3] not in self._journal:
                self.remember(record)
        if ending and ending.mark == DONE:
            return ending.value
        if ending:
            raise StepError.recurring(ending.value)
        if failure and not visit.frame.in_try and all(record.mark == CLOCK for record in own):
            failure.error["step"] = step.label
            raise failure
        self._note_gap(position)
        gap = _Gap("gap", "")
        gap.error["step"] = step.label
        raise gap

    async def _request(self, step: Step, visit: Visit) -> Json:
        try:
            if isinstance(step, CallStep):
                return step.request(visit)
            if isinstance(step, Wait):
                return {"signal": step.wait.signal and step.wait.signal.render(visit)}
            return await step.perform(visit)
        except _Asked as asked:
            return asked.args[0]
        except ValueError as error:
            raise StepError("invalid_value", str(error)) from None
