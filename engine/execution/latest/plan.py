"""Decides whether a run can go on in another version, and gives the journal with which it does."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...data.errors import Refusal
from ...data.values import Json
from ...flows.flow import Flow
from ...records.calls import may_be_in_flight
from ...records.journal import (
    ATTEMPT,
    BEGAN,
    CAUGHT,
    DONE,
    FAILED,
    OUTAGE,
    SIGNALLED,
    Record,
    place_of,
    turns_of,
    without_failure,
)
from ...runtime.world import Outcome, RunStart
from ...settings.limits import Limits
from ...steps.base import Step
from ...steps.call import CallStep
from ...steps.loop import For, Loop
from ..rehearsal.differences import name
from .names import Matching, is_effect, is_harmless
from .walk import Visits, Walk


class Plan(NamedTuple):
    records: list[Record]
    names: dict[str, str]
    view: dict[str, Json]
    """What is `kept`, what was undone and comes `again`, what happens `next`, and where it `fails`."""


def left_alone(reason: str) -> Refusal:
    return Refusal(409, "not_retryable", reason)


async def plan(
    matching: Matching,
    limits: Limits,
    run: RunStart,
    version: int,
    trigger: dict[str, Json],
    now: float,
    undone: Sequence[str] = (),
) -> Plan:
    """`run` is as its own version left it, and `trigger` as the new one will see it. Raises a Refusal.

    `undone` are the positions of the steps that were undone, whose records are gone.
    """
    return await _Planner(matching, limits, run, version, trigger, now).plan(undone)


def _by_position(records: list[Record]) -> dict[str, list[Record]]:
    visits: dict[str, list[Record]] = {}
    for record in records:
        visits.setdefault(record.position, []).append(record._replace(shared=None))
    return visits


def _around(flow: Flow, place: str) -> Iterator[Step]:
    """The steps that hold the one at `place`, outermost first."""
    parts = place.split(".")
    return filter(None, (flow.by_place.get(".".join(parts[:size])) for size in range(1, len(parts))))


def _items(flow: Flow, visits: Visits, position: str) -> list[tuple[Json, list[Json]]] | None:
    """For each `for` around a position, its item and its list. None if a list is not known or has no such turn."""
    turns, found = turns_of(position), []
    loops = [step for step in _around(flow, place_of(position)) if isinstance(step, Loop)]
    if len(loops) != len(turns):
        return None
    for depth, (loop, turn) in enumerate(zip(loops, turns, strict=True)):
        if isinstance(loop, For):
            at = f"{loop.place}#{''.join(f'{outer}.' for outer in turns[:depth])}~0"
            items = next((record.value for record in visits.get(at, ()) if record.mark == BEGAN), None)
            if items is None:
                return None
            found.append((items[turn - 1 : turn], items))
    return found


class _Planner:
    def __init__(
        self, matching: Matching, limits: Limits, run: RunStart, version: int, trigger: dict[str, Json], now: float
    ) -> None:
        self._matching, self._old, self._new, self._version = matching, matching.old, matching.new, version
        self._all, self._kept = _by_position(run.records), _by_position(without_failure(run.records))
        self._names = matching.names(run.names, run.version, version)
        self._source = {to: position for position in self._kept if (to := matching.moved(position))}
        self._moved = {
            to: [record._replace(position=to) for record in self._kept[at]] for to, at in self._source.items()
        }
        # Requests are not journaled, so the run's own version has to show them.
        self._before = before = Walk(self._old, limits, replace(run, records=[]), now, self._kept)
        there = replace(run, records=[], version=version, trigger=trigger, names=self._names)
        self._after = Walk(
            self._new, limits, there, now, self._moved, lambda to: before.requests.get(self._source.get(to, ""))
        )
        self._walked: Visits = {}

    async def plan(self, undone: Sequence[str]) -> Plan:
        if any(record.kind == "undo" for own in self._all.values() for record in own):
            raise left_alone("a `try` has undone some of its steps, so only a plain Retry can go on with it")
        await self._before.execute()
        outcome = await self._after.execute()
        records, kept, open_calls = self._after.records, [], dict.fromkeys(self._before.gaps)
        self._walked = _by_position(records)
        for position, own in self._kept.items():
            step = self._old.by_place[place_of(position)]
            if not is_effect(step) or is_harmless(step):
                continue
            marks = {record.mark for record in own}
            if marks & {DONE, SIGNALLED} or (BEGAN in marks and step.kind != "wait"):
                to = self._place(step, position, outcome)
                records += [] if to in self._after.reached else self._moved[to]
                differs = self._after.requests.get(to, asked := self._before.requests.get(position)) != asked
                kept.append(self._described(to) | {"differs": differs})
            elif CAUGHT in marks:
                open_calls[position] = None
        same_key = {self._hand_over_key(position) for position in open_calls}
        again = list(filter(None, map(self._matching.moved, undone)))
        following = [self._described(to) | {"same_key": to in same_key and to not in again} for to in self._after.gaps]
        error = None if self._after.gaps else outcome.error
        fails = error and {"step": error["step"], "code": error["code"]}
        return Plan(
            records,
            self._names,
            {"kept": kept, "again": list(map(self._described, again)), "next": following, "fails": fails},
        )

    def _described(self, position: str) -> dict[str, Json]:
        step = self._new.by_place[place_of(position)]
        return {"id": step.id, "kind": step.kind, "place": step.place, "line": step.line, "turns": turns_of(position)}

    def _place(self, step: Step, position: str, outcome: Outcome) -> str:
        """Gives the new position of a finished effect."""
        after, to, done = self._after, self._matching.moved(position), f"{name(step)} has happened"
        if to is None:
            how = "with that id and kind" if step.id else "that is the same (it has no id)"
            raise left_alone(f"{done}, and version {self._version} has no step {how}")
        if to in after.reached:
            if self._is_repeated(position) and not self._same_request(position, to):
                now = self._new.by_place[place_of(to)]
                if not (self._matching.changed(now) and self._same_items(position, to)):
                    raise left_alone(f"{done} in a turn in which version {self._version} would do something else")
        elif after.gaps:
            if not self._is_sure_to_come(to):
                first = name(self._new.by_place[place_of(after.gaps[0])])
                raise left_alone(f"{done}, and whether version {self._version} reaches it depends on {first}")
        elif outcome.error:
            raise left_alone(f"{done}, and version {self._version} would fail before it with {outcome.error['code']}")
        else:
            raise left_alone(f"{done}, and version {self._version} would not reach it, or not in that turn")
        return to

    def _is_repeated(self, position: str) -> bool:
        """In a loop, or by a jump."""
        return not position.endswith("#~0") or f"{position[:-1]}1" in self._before.reached

    def _same_request(self, position: str, to: str) -> bool:
        return to in self._after.requests and self._after.requests[to] == self._before.requests.get(position)

    def _same_items(self, position: str, to: str) -> bool:
        old, new = _items(self._old, self._kept, position), _items(self._new, self._walked, to)
        return old is not None and new is not None and [item for item, _ in old] == [item for item, _ in new]

    def _is_sure_to_come(self, to: str) -> bool:
        """Whether only a failure can keep the run from a position that lies beyond a gap."""
        place = place_of(to)
        for step in _around(self._new, place):
            began = [record.value for record in self._walked.get(f"{step.place}#~0", ()) if record.mark == BEGAN]
            taken = step.kind == "if" and began and place.startswith(f"{step.place}.{'then' if began[0] else 'else'}.")
            if not (taken or step.kind in ("try", "parallel")) or self._has_ended(step):
                return False
        places = list(self._new.by_place)
        first = min(places.index(place_of(gap)) for gap in self._after.gaps)
        between = [self._new.by_place[one] for one in places[first : places.index(place)]]
        may_leave = any(step.kind in ("return", "continue_as_new", "jump") for step in between)
        return to.endswith("#~0") and bool(between) and not may_leave

    def _has_ended(self, step: Step) -> bool:
        return any(record.mark == DONE for record in self._walked.get(f"{step.place}#~0", ()))

    def _hand_over_key(self, position: str) -> str | None:
        """Gives the new position of a call that has no result, if it keeps its key there."""
        step, to = self._old.by_place[place_of(position)], self._matching.moved(position)
        if not isinstance(step, CallStep) or position not in self._before.requests:  # it has sent nothing
            return None
        if to and not turns_of(position) and not any(isinstance(one, Loop) for one in _around(self._new, place_of(to))):
            return to
        if to and (self._same_request(position, to) or self._same_items(position, to)):
            return to
        if to:
            old, new = _items(self._old, self._kept, position), _items(self._new, self._walked, to)
            if not (old and new) or len(old) != len(new) or (old[-1][0] and old[-1][0][0] in new[-1][1]):
                raise left_alone(f"{name(step)} was called in a turn that version {self._version} may not keep")
            self._names[to] = f"{self._version}:{to}"  # the turn has another item now, which must not get that key
        new_steps = (one for one in self._new.all_steps() if one.place not in self._matching.was)
        if (to or any(one.kind == step.kind for one in new_steps)) and self._may_have_happened(position):
            raise left_alone(f"{name(step)} may have taken effect, and would lose its key in version {self._version}")
        return None

    def _may_have_happened(self, position: str) -> bool:
        own = self._all.get(position, [])
        endings = [record.value for record in own if record.mark in (FAILED, CAUGHT)]
        errors = endings + [record.value["error"] for record in own if record.mark in (ATTEMPT, OUTAGE)]
        return not endings or any(may_be_in_flight(error) or error["code"] == "bad_reply" for error in errors)
