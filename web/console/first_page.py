"""The first page: what needs a person, and the list of flows."""

import time

from fastapi import APIRouter, Request
from starlette.responses import Response

from ...storage.tables import guards
from ..api.common import Hosts, Sees, TheHost
from ..api.flows import figures_of, flow_views
from ..base.views import when
from .activity import activities
from .needs import needs
from .rendering import render

router = APIRouter()
_FLOWS_A_PAGE = 100
_NEEDS_OF_A_KIND, _MOST_NEEDS_OF_A_KIND = 5, 1000


@router.get("/")
def flows_page(
    request: Request, host: TheHost, hosts: Hosts, sight: Sees, q: str = "", start: int = 0, every: bool = False
) -> Response:
    """Paused flows come first, then those that have failed runs."""
    catalog, start, counted_at = host.catalog, max(start, 0), when(time.time())
    most = _MOST_NEEDS_OF_A_KIND if every else _NEEDS_OF_A_KIND
    needed, failing = needs(hosts, most)
    with host.store.reading() as tx:
        paused = guards.paused_flows(tx)
    names = [name for name in catalog.flows if q.lower() in name.lower()]
    names.sort(key=lambda name: (name not in paused, name not in failing))
    shown = names[start : start + _FLOWS_A_PAGE]
    views = flow_views(hosts, [catalog.known[name] for name in shown], hosts.ask(figures_of, shown))
    rows = [sight.flow(view) | {"activity": its} for view, its in zip(views, activities(hosts, shown), strict=True)]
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
