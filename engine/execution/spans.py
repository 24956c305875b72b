"""Reads a journal as spans. Of a record's value, only an error's code and HTTP status are ever taken."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..data.errors import Error
from ..data.rows import from_row
from ..data.values import unpack_all
from ..flows.flow import Flow
from ..records.journal import ATTEMPT, CAUGHT, DONE, FAILED, OUTAGE, Record, place_of, turns_of
from ..records.traces import Trace

Attributes = dict[str, str | int | list[int]]


class Span(NamedTuple):
    trace: str
    id: str
    parent: str | None
    name: str
    kind: str
    start: float
    end: float
    attributes: Attributes
    """It failed if these have `error.type`."""
    setbacks: list[tuple[float, Attributes]]


class Ending(NamedTuple):
    at: float
    status: str
    cause: Attributes


class Stretch(NamedTuple):
    """A run that has parked or ended. `trace` is as it was before that."""

    trace: Trace
    run: str
    name: str
    version: int | None
    accepted_at: float
    flow: Flow | None
    journal: bytes
    ending: Ending | None


@dataclass(slots=True)
class _Visit:
    first: Record
    index: int
    around: "_Visit | None"
    last: Record | None = None
    ended_index: int = 0
    setbacks: list[Record] = field(default_factory=list)


def cause_of(error: Error | None) -> Attributes:
    if not error:
        return {}
    status = error.get("http_status")
    return {"error.type": error["code"]} | ({"http.response.status_code": status} if type(status) is int else {})


def spans_of(stretch: Stretch) -> Iterator[Span]:
    """Those that have ended since the run last parked."""
    trace, run, ending = stretch.trace, stretch.run, stretch.ending
    rows = list(unpack_all(stretch.journal[: trace.told_bytes]))
    told = len(rows)
    rows += unpack_all(stretch.journal[trace.told_bytes :])
    about: Attributes = {"fuseway.flow": stretch.name, "fuseway.run": run}
    for visit in _visits([from_row(Record, row) for row in rows]):
        # A step that a failure passed through has no record of its end. It ends with its `try`, or with the run.
        closer = visit
        while not closer.last and closer.around:
            closer = closer.around
        if closer.last and closer.ended_index >= told and not (trace.closed and visit.index < told):
            yield _of_step(stretch, visit, closer.last.at + closer.last.seconds, about)
        elif ending and not closer.last:
            yield _of_step(stretch, visit, ending.at, about)
    if ending:
        about = about | {"fuseway.status": ending.status} | ending.cause
        about |= {"fuseway.version": stretch.version} if stretch.version else {}
        start = trace.retried_at or stretch.accepted_at
        yield Span(trace.id, trace.span_id(run), trace.parent, stretch.name, "CONSUMER", start, ending.at, about, [])


def _visits(records: list[Record]) -> list[_Visit]:
    visits: dict[str, _Visit] = {}
    under_way: dict[tuple[str, tuple[int, ...]], _Visit] = {}
    for index, record in enumerate(records):
        here = place, turns = place_of(record.position), tuple(turns_of(record.position))
        if not (visit := visits.get(record.position)):
            around = None
            while not around and (place := place.rpartition(".")[0]):
                around = next(filter(None, (under_way.get((place, turns[:n])) for n in range(len(turns) + 1))), None)
            visit = visits[record.position] = under_way[here] = _Visit(record, index, around)
        if record.mark in (DONE, FAILED, CAUGHT):
            visit.last, visit.ended_index = record, index
            under_way.pop(here, None)
        elif record.mark in (ATTEMPT, OUTAGE):
            visit.setbacks.append(record)
    return list(visits.values())


def _of_step(stretch: Stretch, visit: _Visit, end: float, about: Attributes) -> Span:
    trace, run, first, last = stretch.trace, stretch.run, visit.first, visit.last
    place = place_of(first.position)
    step = stretch.flow.by_place.get(place) if stretch.flow else None
    about = about | {"fuseway.step.kind": first.kind, "fuseway.step.place": place}
    if turns := turns_of(first.position):
        about["fuseway.step.turns"] = turns
    if last is None:
        about["error.type"] = "interrupted"
    elif last.mark != DONE:
        about |= cause_of(last.value)
    return Span(
        trace.id,
        trace.span_id(run, first.position),
        trace.span_id(run, visit.around.first.position if visit.around else ""),
        step.id if step and step.id else first.kind,
        "CLIENT" if step and step.has_breaker else "INTERNAL",
        max(first.at, trace.retried_at),
        end,
        about,
        [(one.at + one.seconds, cause_of(one.value["error"])) for one in visit.setbacks],
    )
