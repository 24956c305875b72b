"""The first page: what needs a person, and the list of flows."""

import time

from fastapi import APIRouter, Request
from starlette.responses import Response

from ...storage.tables import counts, guards
from ..api.common import Sees, TheHost
from ..auth.callers import Caller
from ..base.views import flow_view, when
from .activity import activity
from .needs import needs
from .rendering import render

router = APIRouter()
_FLOWS_A_PAGE = 100
_NEEDS_OF_A_KIND, _MOST_NEEDS_OF_A_KIND = 5, 1000


@router.get("/")
def flows_page(
    request: Request, host: TheHost, caller: Caller, sight: Sees, q: str = "", start: int = 0, every: bool = False
) -> Response:
    """Paused flows come first, then those that have failed runs."""
    catalog, start, counted_at = host.catalog, max(start, 0), when(time.time())
    most = _MOST_NEEDS_OF_A_KIND if every else _NEEDS_OF_A_KIND
    with host.store.reading() as tx:
        paused = guards.paused_flows(tx)
        names = [name for name in catalog.flows if q.lower() in name.lower()]
        names.sort(key=lambda name: (name not in paused, not counts.get(tx, "runs", name, "failed")))
        rows = [
            sight.flow(flow_view(host, tx, catalog.known[name])) | {"activity": activity(tx, name)}
            for name in names[start : start + _FLOWS_A_PAGE]
        ]
        needed = needs(host, tx, sight, caller.member, most)
    return render(
        request,
        "flows.html",
        flows=rows,
        q=q,
        earlier=max(start - _FLOWS_A_PAGE, 0) if start else None,
        more=start + _FLOWS_A_PAGE if start + _FLOWS_A_PAGE < len(names) else None,
        problems=host.deployer.problems + host.deployer.warnings() if sight.of_files() else [],
        needs=needed,
        most=most,
        every=every,
        counted_at=counted_at,
    )
