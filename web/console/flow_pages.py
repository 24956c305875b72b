"""One flow's page."""

import difflib
import time
from itertools import islice
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool
from starlette.responses import RedirectResponse, Response

from ...actors.state.catalog import Deployed
from ...engine.data.values import Json
from ...engine.reading.document import MAX_FILE_BYTES, InvalidDocument
from ...engine.records.alerts import LETTER_REASONS
from ...engine.records.runs import STATUSES
from ...storage.store import Tx
from ...storage.tables import counts, dead_letters, flows, logs, memory, runs
from ...storage.tables.dead_letters import known_letter
from ...storage.tables.period_counts import month_of
from ..api.common import FlowName, Sees, TheHost
from ..api.why import explain_flow
from ..base.incoming import Incoming
from ..base.privacy import Sight
from ..base.views import entry_view, flow_view, letter_view, run_view, stored_run, when
from .activity import activity
from .diagram import draw
from .first_page import removed_flow_page
from .rendering import render

router = APIRouter()
_ROWS = 20
_MOST_DIFF_LINES = 3000
_TABS = ("activity", "versions", "memory", "dead-letters", "settings")
_NEW_FLOW = 'description: Answers with its input\nsteps:\n  - return: "{{ input }}"\n'


@router.get("/flows")
async def new_flow(name: str = "") -> Response:
    return RedirectResponse(f"/flows/{quote(name.strip(), safe='')}?new=1" if name.strip() else "/", 303)


@router.get("/flows/{name}")
def flow_page(
    request: Request, host: TheHost, name: FlowName, sight: Sees, tab: str = "", version: int = 0, new: bool = False
) -> Response:
    tab = tab if tab in _TABS else _TABS[0]
    if new and name not in host.catalog.flows:
        return render(request, "new_flow.html", name=name, source=_NEW_FLOW)
    if name in host.catalog.known and name not in host.catalog.flows:
        return removed_flow_page(request, host, name)
    deployed = host.catalog.get(name)
    with host.store.reading() as tx:
        hits = counts.under(tx, "hits", name, month_of(time.time()))
        content = {
            "flow": sight.flow(flow_view(host, tx, deployed) | {"source": deployed.source}),
            "bars": activity(tx, name),
            "why": explain_flow(host, tx, sight, name),
            "rows": _tab_content(tx, sight, deployed, tab, version),
        }
    return render(
        request,
        "flow.html",
        boxes=draw(deployed.flow.steps) if sight.of_definition(name) else None,
        limited={step: guard for guard, step in hits if step},
        file=host.deployer.files.get(name),
        sees_data=sight.of_data(name),
        tab=tab,
        **content,
    )


def _tab_content(tx: Tx, sight: Sight, deployed: Deployed, tab: str, version: int) -> dict[str, Any]:
    name = deployed.record.name

    def newest(statuses: tuple[str, ...]) -> list[Json]:
        ids = islice(runs.ids(tx, [name], statuses, backwards=True), _ROWS // 2)
        return [sight.run(run_view(stored_run(tx, run))) for run in ids]

    if tab == "activity":
        events = [entry_view(sight.event(name, event)) for event in islice(logs.events(name).newest(tx), _ROWS)]
        return {"runs": newest(STATUSES), "errors": newest(("failed",)), "events": events}
    if tab == "versions":
        chosen = version if 0 < version < deployed.record.version else deployed.record.version
        listed = islice(flows.versions(tx, name), 100)
        versions = [{"number": n, "at": when(first.deployed_at), "by": first.deployed_by} for n, (first, *_) in listed]
        return {
            "versions": versions,
            "chosen": chosen,
            "diff": _diff(tx, name, chosen) if sight.of_definition(name) else None,
        }
    if tab == "memory" and sight.of_data(name):
        alive = (entry for entry in memory.entries(tx, name) if entry[1].alive(time.time()))
        return {"memory": [(key, kept.value, when(kept.expires_at)) for key, kept in islice(alive, 100)]}
    if tab == "dead-letters":
        ids = islice(dead_letters.ids(tx, [name], LETTER_REASONS, backwards=True), _ROWS)
        return {"letters": [sight.run(letter_view(known_letter(tx, letter))) for letter in ids]}
    return {}


def _diff(tx: Tx, flow: str, number: int) -> list[str]:
    before, after = (
        stored.source.splitlines()[:_MOST_DIFF_LINES] if (stored := flows.get_version(tx, flow, n)) else []
        for n in (number - 1, number)
    )
    return list(difflib.unified_diff(before, after, lineterm=""))[2:]


@router.post("/flows/{name}/preview")
async def preview(request: Request, host: TheHost, name: FlowName) -> Response:
    """The editor's text as a diagram, or its problems. Nothing is deployed."""
    body = await Incoming(request.scope, request.receive).raw(MAX_FILE_BYTES)
    try:
        candidate = await run_in_threadpool(host.deployer.read_flow, name, body)
    except InvalidDocument as invalid:
        return render(request, "preview.html", problems=invalid.problems, boxes=None)
    flow, warnings = candidate.flow, await run_in_threadpool(host.deployer.warnings_of, candidate)
    return render(request, "preview.html", problems=warnings, boxes=draw(flow.steps), triggers=flow.on.summaries())
