"""Reads a journal as people want to see it: one entry for each step that was executed."""

from ..data.units import format_time
from ..data.values import Json
from ..flows.flow import Flow
from ..records.journal import ATTEMPT, BEGAN, CAUGHT, DONE, FAILED, MASKED, OUTAGE, Record, place_of, turns_of
from ..records.undoing import undone_position

_STATUS_BY_MARK = {DONE: "completed", FAILED: "failed", CAUGHT: "caught"}
_UNFINISHED_BY_RUN_STATUS = {"running": "running", "failed": "failed", "cancelled": "cancelled", "dropped": "cancelled"}


def timeline(flow: Flow | None, records: list[Record], run_status: str) -> list[dict[str, Json]]:
    visits: dict[str, list[Record]] = {}
    for record in records:
        visits.setdefault(record.position, []).append(record)
    unfinished = _UNFINISHED_BY_RUN_STATUS.get(run_status, "waiting")
    entries = [describe_visit(flow, own, unfinished) for own in visits.values()]
    _mark_steps_around_failures(entries)
    by_position = dict(zip(visits, entries, strict=True))
    for position, undo in by_position.items():
        if undo["kind"] == "undo" and (step := by_position.get(undone_position(visits[position][0]))):
            undo["undoes"] = step["id"] or step["place"]
            step["undone"] = undo["status"] == "completed"
    return entries


def describe_visit(flow: Flow | None, own: list[Record], unfinished: str) -> dict[str, Json]:
    first, last = own[0], own[-1]
    place = place_of(first.position)
    step = flow.by_place.get(place) if flow else None
    status = _STATUS_BY_MARK.get(last.mark)
    attempts = [record for record in own if record.mark == ATTEMPT]
    setbacks = [record for record in own if record.mark in (ATTEMPT, OUTAGE)]
    error = last.value if last.mark in (FAILED, CAUGHT) else None
    entry = {
        "id": step.id if step else None,
        "kind": first.kind,
        "place": place,
        "line": step.line if step else None,
        "depth": step.depth if step else 0,
        "turns": turns_of(first.position),
        "status": status or unfinished,
        "output": last.value if last.mark == DONE else None,
        "error": setbacks[-1].value["error"] if setbacks and not status else error,
        "attempts": max(1, len(attempts) + bool(status)),
        "started_at": format_time(first.at),
        "seconds": round(last.at + last.seconds - first.at, 6) if status else None,
    }
    if any(record.mark == MASKED for record in own):
        entry["masked"] = True
    if first.kind == "if":
        entry["branch"] = next(("then" if record.value else "else" for record in own if record.mark == BEGAN), None)
    return entry


def _mark_steps_around_failures(entries: list[dict[str, Json]]) -> None:
    """A loop or `if` that a failure passed through has no record of its end: it takes the failure's status."""
    latest: dict[tuple[str, tuple[int, ...]], dict[str, Json]] = {}
    for entry in entries:
        latest[entry["place"], tuple(entry["turns"])] = entry
        if entry["status"] not in ("failed", "caught") or entry["error"] is None:
            continue
        place, turns = entry["place"], tuple(entry["turns"])
        while place := place.rpartition(".")[0]:
            around = next(filter(None, (latest.get((place, turns[:n])) for n in range(len(turns), -1, -1))), None)
            if around and around["kind"] == "try":
                break
            if around and around["seconds"] is None:
                around["status"] = entry["status"]
            if around and around["kind"] == "undo":
                break
