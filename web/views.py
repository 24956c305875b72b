"""Flows and runs as the API shows them."""

from ..actors.catalog import Catalog, Deployed
from ..actors.commit import no_such_run
from ..engine.journal import unpack_records
from ..engine.runs import Run
from ..engine.timeline import timeline
from ..engine.units import format_time
from ..engine.values import Json, unpack
from ..storage import counts, inputs, journals, runs
from ..storage.checksums import Damaged
from ..storage.store import Tx


def when(seconds: float | None) -> str | None:
    return None if seconds is None else format_time(seconds)


def flow_view(tx: Tx, deployed: Deployed) -> dict[str, Json]:
    record, flow = deployed.record, deployed.flow
    return {
        "name": record.name,
        "version": record.version,
        "description": flow.description,
        "state": "active",
        "pause_reason": None,
        "waiting": counts.get(tx, "runs", record.name, "queued"),
        "running": counts.get(tx, "runs", record.name, "running"),
        "guard_hits": {},
        "triggers": flow.on.summaries(),
        "origin": "folder" if record.file else "api",
        "file": record.file,
    }


def stored_run(tx: Tx, run_id: str) -> Run:
    if run := runs.get(tx, run_id):
        return run
    raise no_such_run(run_id)


def run_view(run: Run) -> dict[str, Json]:
    return {
        "id": run.id,
        "flow": run.flow,
        "version": run.version,
        "status": run.status,
        "attempts": run.attempts,
        "output": run.output,
        "error": run.error,
        "parent": run.parent,
        "accepted_at": when(run.accepted_at),
        "started_at": when(run.started_at),
        "ended_at": when(run.ended_at),
        "wakes_at": when(run.wake_at),
    }


def run_details(tx: Tx, catalog: Catalog, run: Run) -> dict[str, Json]:
    """What is damaged is left out, and the run's error says so."""
    details: dict[str, Json] = run_view(run) | {"input": None, "trigger": None, "steps": []}
    try:
        details["input"], details["trigger"] = unpack(inputs.get(tx, run.id))
    except Damaged:
        details["damaged"] = "input"
    try:
        records = unpack_records(journals.get(tx, run))
        details["steps"] = timeline(catalog.version(tx, run.flow, run.version), records, run.status)
    except Damaged:
        details["damaged"] = "journal"
    return details
