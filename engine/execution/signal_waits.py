"""The signals that a run waits for, as its journal shows them."""

import hashlib
from typing import NamedTuple

from ..flows.flow import Flow
from ..reading.model import read_label
from ..records.journal import AWAITS, BEGAN, CAUGHT, DONE, FAILED, SIGNALLED, Record, place_of
from ..records.runs import Run
from ..steps.wait import Wait

_ENDINGS = (SIGNALLED, DONE, FAILED, CAUGHT)


class SignalWait(NamedTuple):
    id: str
    signal: str
    step: str
    deadline: float | None


def wait_id(run: Run, position: str) -> str:
    """Differs for each turn of a loop, and after a Retry from an earlier step."""
    generation = f"{run.generation}.{run.restarts}" if run.restarts else run.generation
    return hashlib.blake2b(f"{run.id}|{generation}|{position}".encode(), digest_size=8).hexdigest()


def open_waits(flow: Flow | None, run: Run, records: list[Record]) -> list[SignalWait]:
    visits: dict[str, dict[int, Record]] = {}
    for record in records:
        if record.kind == "wait":
            visits.setdefault(record.position, {})[record.mark] = record
    waits = []
    for position, marks in visits.items():
        step = flow.by_place.get(place_of(position)) if flow else None
        if not (isinstance(step, Wait) and (signal := step.wait.signal)) or BEGAN not in marks:
            continue
        if (AWAITS in marks or signal.constant) and marks.keys().isdisjoint(_ENDINGS):
            name = marks[AWAITS].value if AWAITS in marks else read_label(signal.source)
            waits.append(SignalWait(wait_id(run, position), name, step.label, marks[BEGAN].value))
    return waits
