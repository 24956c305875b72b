"""Flows, runs and dead letters as the API shows them."""

import base64
import time
from collections import Counter
from collections.abc import Sequence

from ...actors.host import Host
from ...actors.state import tags
from ...actors.state.calls_under_way import calls_under_way
from ...actors.state.catalog import Catalog, Deployed
from ...actors.state.explain import Explanation
from ...engine.data.units import format_time
from ...engine.data.values import Json, unpack
from ...engine.execution.timeline import timeline
from ...engine.records.journal import Record, unpack_records
from ...engine.records.runs import Run, time_of
from ...engine.steps.label import shown
from ...storage import undelivered
from ...storage.checksums import Damaged
from ...storage.store import Tx
from ...storage.tables import (
    approvals,
    batches,
    counts,
    dead_letters,
    guards,
    inputs,
    journals,
    labels,
    runs,
    schedules,
    signals,
    statuses,
)
from ...storage.tables.dead_letters import Letter
from ...storage.tables.logs import Entry
from ...storage.tables.period_counts import month_of
from ...storage.tables.runs import no_such_run
from ...storage.tables.schedules import by_id
from .run_story import children_view, history_view

_MOST_LISTED_LABELS = 100  # a batch has those of all its messages


def when(seconds: float | None) -> str | None:
    return None if seconds is None else format_time(seconds)


def entry_view(entry: Entry) -> dict[str, Json]:
    entry = {"resolved_at": None} | entry if "severity" in entry else entry
    times = {name: when(entry[name]) for name in ("at", "last_at", "resolved_at") if name in entry}
    return {name: fact for name, fact in entry.items() if name not in ("told", "continues", "recurrences")} | times


def flow_figures(host: Host, tx: Tx, deployed: Deployed) -> dict[str, Json]:
    """What each host of a cluster has its own part of."""
    name, hits = deployed.record.name, Counter[str]()
    for (guard, _step), number in counts.under(tx, "hits", name, month_of(time.time())).items():
        hits[guard] += number
    figures = {
        "waiting": counts.get(tx, "runs", name, "queued"),
        "gathering": batches.gathering(tx, name) if deployed.flow.batch else None,
        "running": counts.get(tx, "runs", name, "running"),
        "dead_letters": sum(counts.under(tx, "letters", name).values()),
        "undelivered": undelivered.of_flow(tx, name)._asdict(),
        "statuses": [
            {"step": step, "status": status.text, "since": when(status.since)}
            for step, status in statuses.of_flow(tx, name).items()
        ],
        "timers": counts.get(tx, "timers", name),
    }
    return (_emptied(figures) if name in host.cluster.stale_flows() else figures) | {"guard_hits": hits}


def _emptied(figures: Json) -> Json:
    if isinstance(figures, dict):
        return {name: _emptied(figure) for name, figure in figures.items()}
    return figures and type(figures)()


def flow_view(host: Host, tx: Tx, deployed: Deployed, figures: dict[str, Json] | None = None) -> dict[str, Json]:
    record, flow = deployed.record, deployed.flow
    pause = guards.get_pause(tx, record.name)
    return {
        "name": record.name,
        "version": record.version,
        "description": flow.description,
        "state": "stopped" if host.flags.stop else "paused" if pause else "active",
        "pause_reason": pause and pause.message,
        "pause": pause and {"reason": pause.reason, "since": when(pause.since), "by": pause.by},
        "pause_tag": pause and tags.pause(tx, record.name).etag,
        "root": flow.root,
        "needs_home": deployed.needs_home,
        "durability": "replicated" if record.replicated else "local",
        "home": host.cluster.homes.get(record.name) if deployed.needs_home else None,
        "sealed": flow.sealed,
        "creator": deployed.creator,
        "on_failure": flow.on_failure,
        "record": flow.record,
        **(figures or flow_figures(host, tx, deployed)),
        "overflow": deployed.rules.overflow,
        "on_outage": "wait" if deployed.waits_out_outages else "fail",
        "triggers": flow.on.summaries(),
        "schedules": _schedule_views(tx, deployed),
        "origin": "folder" if record.file else "api",
        "file": record.file,
    }


def _schedule_views(tx: Tx, deployed: Deployed) -> list[Json]:
    return [
        {
            "schedule": schedule.summary(),
            "last": when(state.last),
            "next": when(state.next),
            "skipped": state.skipped + state.skipped_in_cluster,
        }
        for name, schedule in by_id(deployed.flow.on.ticking).items()
        if (state := schedules.get(tx, deployed.record.name, name))
    ]


def stored_run(tx: Tx, run_id: str) -> Run:
    if run := runs.get(tx, batches.run_of(tx, run_id)):
        return run
    raise no_such_run(run_id)


def run_view(run: Run) -> dict[str, Json]:
    return {
        "id": run.id,
        "flow": run.flow,
        "version": run.version,
        "status": run.status,
        "attempts": run.attempts,
        "continued": run.continued,
        "output": run.output,
        "error": run.error,
        "parent": run.parent,
        "accepted_at": when(run.accepted_at),
        "started_at": when(run.started_at),
        "ended_at": when(run.ended_at),
        "wakes_at": when(run.wake_at),
        "times_out_at": when(run.timeout_at),
        "waits_for_server": bool(run.outages),
        "batch": {"messages": run.batch, "gathering": bool(run.gathering)} if run.batch else None,
        "undoing": bool(run.undoing) and not run.ended,
        "undone": run.undone,
        "discarded": run.letter_fate == "discarded",
    }


def listed_run(tx: Tx, run: Run) -> dict[str, Json]:
    return run_view(run) | {"labels": shown(labels.of_run(tx, run, _MOST_LISTED_LABELS))}


def run_details(tx: Tx, catalog: Catalog, run: Run, calls: Sequence[Record] = ()) -> dict[str, Json]:
    """What is damaged is left out, and the run's error says so. `calls` were under way a moment ago."""
    details: dict[str, Json] = run_view(run) | {"input": None, "trigger": None, "steps": [], "chain": run.chain}
    details["labels"] = shown(labels.of_run(tx, run))
    details["dead_letter"] = run.letter if dead_letters.get(tx, run.letter) else None
    details["waiting_for"] = [{"id": wait.id, "signal": wait.signal} for wait in catalog.waits(tx, run, time.time())]
    details["queued_signals"] = [{"signal": one.name, "at": when(one.at)} for one in signals.every(tx, run.id)]
    details["approvals"] = [
        {"id": asked.id, "step": asked.step, "to": list(asked.tokens), "times_out_at": when(asked.deadline)}
        for asked in approvals.waiting(tx, run, time.time())
    ]
    try:
        if run.gathering:
            so_far = [unpack(inputs.get(tx, message)) for message in batches.messages(tx, run.id)]
            details["input"], details["trigger"] = [given for given, _ in so_far], so_far[0][1]
        elif run.input_kept:
            details["input"], details["trigger"] = unpack(inputs.get(tx, run.id))
    except Damaged:
        details["damaged"] = "input"
    flow, records = catalog.version(tx, run.flow, run.version), []
    try:
        records = unpack_records(journals.get(tx, run))
    except Damaged:
        details["damaged"] = "journal"
    journaled = {record.position for record in records}
    begun = [call for call in calls if call.position not in journaled and run.status == "running"]
    details["steps"] = timeline(flow, records + begun, run.status)
    return details | history_view(tx, run, flow, records) | children_view(tx, catalog, run)


def live_calls(host: Host, run_id: str) -> list[Record]:
    """Ask before reading the run, so that a call that ends meanwhile is not missed."""
    with host.store.reading() as tx:
        run = stored_run(tx, run_id)
    return calls_under_way(host, run)


def letter_view(letter: Letter) -> dict[str, Json]:
    return letter._asdict() | {"first_seen": when(time_of(letter.id))}


def letter_details(tx: Tx, letter: Letter) -> dict[str, Json]:
    try:
        given, trigger = unpack(inputs.get(tx, letter.run))
    except Damaged:
        given, trigger = {"base64": base64.b64encode(inputs.as_stored(tx, letter.run)).decode()}, None
    return letter_view(letter) | {"input": given, "trigger": trigger}


def explanation_view(explanation: Explanation) -> dict[str, Json]:
    remedies = [{"advice": advice, "command": command} for advice, command in explanation.remedies]
    return explanation._asdict() | {"remedies": remedies}
