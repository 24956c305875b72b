"""The first page: what needs a person, and the list of flows."""

import time

from fastapi import APIRouter, Request
from starlette.responses import Response

from ...storage.tables import guards
from ..api.common import Sees, TheHost
from ..base.report import last_hours
from ..base.views import flow_view
from .rendering import render

router = APIRouter()
_FLOWS_A_PAGE = 100


def bars(hours: list[dict[tuple[str, ...], int]], flow: str) -> list[tuple[int, int]]:
    return [(hour.get((flow, "completed"), 0), hour.get((flow, "failed"), 0)) for hour in hours]


@router.get("/")
def flows_page(request: Request, host: TheHost, sight: Sees, q: str = "", start: int = 0) -> Response:
    """Paused flows come first, then those that failed in the last hours."""
    with host.store.reading() as tx:
        hours, paused = last_hours(tx, time.time()), guards.paused_flows(tx)
        failing = {flow for hour in hours[-2:] for flow, status in hour if status == "failed"}
        names = [name for name in host.catalog.flows if q.lower() in name.lower()]
        names.sort(key=lambda name: (name not in paused, name not in failing))
        shown = names[max(start, 0) :][:_FLOWS_A_PAGE]
        rows = [
            sight.flow(flow_view(host, tx, host.catalog.known[name])) | {"bars": bars(hours, name)} for name in shown
        ]
    more = start + _FLOWS_A_PAGE if start + _FLOWS_A_PAGE < len(names) else None
    problems = host.deployer.problems + host.deployer.warnings() if sight.of_files() else []
    return render(request, "flows.html", flows=rows, q=q, more=more, problems=problems)
