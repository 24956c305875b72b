"""One flow's page."""

import time
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool
from starlette.responses import RedirectResponse, Response

from ...actors.control.deployer import diff
from ...actors.host import Host
from ...actors.state.catalog import Deployed, load_stored
from ...engine.data.errors import Refusal
from ...engine.data.values import Json
from ...engine.reading.document import MAX_FILE_BYTES, InvalidDocument, read_document
from ...engine.reading.model import read_name
from ...engine.records.alerts import LETTER_REASONS
from ...engine.records.runs import STATUSES
from ...storage.store import Tx
from ...storage.tables import counts, flows, memory
from ...storage.tables.period_counts import month_of
from ..api.common import FlowName, Hosts, Page, Sees, TheHost
from ..api.finding import Choice, find
from ..api.flows import figures_of, flow_views
from ..api.logs import log_page
from ..api.why import explain_flow
from ..base.every_host import EveryHost, question
from ..base.incoming import Incoming
from ..base.merging import Row, added
from ..base.privacy import Sight
from ..base.views import when
from .activity import activities
from .diagram import draw
from .rendering import render
from .samples import input_fields

router = APIRouter()
_ROWS = 20
_TABS = ("activity", "versions", "memory", "dead-letters", "settings")
_NEW_FLOW = "# Add a trigger and steps on the diagram, or write them here.\nsteps: []\n"


@router.get("/flows")
def new_flow(request: Request, host: TheHost, name: str = "") -> Response:
    if not (name := name.strip()):
        return RedirectResponse("/", 303)
    return _refuse_name(request, host, name) or RedirectResponse(f"/flows/{quote(name, safe='')}?new=1", 303)


def _refuse_name(request: Request, host: Host, name: str) -> Response | None:
    try:
        name = read_name(name)
    except ValueError as error:
        return render(request, "flow_name.html", 400, name=name, problem=error, taken=False)
    if name in host.catalog.flows:
        return render(request, "flow_name.html", 409, name=name, problem=f"'{name}' already exists", taken=True)
    return None


def _file_view(host: Host, sight: Sight, name: str, source: str) -> dict[str, Any] | None:
    if not sight.of_files():
        return None
    view: dict[str, Any] = {"own": host.deployer.files.get(name), "refusal": None, "etag": "", "differences": []}
    try:
        file = host.deployer.file_of(name)
    except Refusal as refusal:
        return view | {"refusal": refusal.message}
    written = source if file.content is None else file.content.decode("utf-8-sig", "replace")
    return view | {
        "name": file.name,
        "etag": file.etag,
        "differences": diff(source, written) if written != source else [],
    }


@lru_cache(maxsize=16)  # the page is rendered every two seconds
def _run_fields(source: str) -> list[dict[str, Json]]:
    return input_fields(read_document(source).value)


@router.get("/flows/{name}")
def flow_page(
    request: Request,
    host: TheHost,
    hosts: Hosts,
    name: FlowName,
    sight: Sees,
    tab: str = "",
    version: int = 0,
    new: bool = False,
) -> Response:
    tab = tab if tab in _TABS else _TABS[0]
    if new and name not in host.catalog.flows:
        return _refuse_name(request, host, name) or render(
            request, "new_flow.html", name=name, source=_NEW_FLOW, file=_file_view(host, sight, name, _NEW_FLOW)
        )
    deployed = host.catalog.known.get(name) or host.catalog.get(name)  # runs and letters still link to a removed flow
    removed = deployed.record.removed
    with host.store.reading() as tx:
        hits = counts.under(tx, "hits", name, month_of(time.time()))
    (view,) = flow_views(hosts, [deployed], hosts.ask(figures_of, [name]))
    content = {
        "flow": sight.flow(view | {"source": deployed.source}),
        "bars": activities(hosts, [name])[0],
        "why": None if removed else explain_flow(hosts, name),
        "rows": _tab_content(hosts, deployed, tab, version),
    }
    return render(
        request,
        "flow.html",
        boxes=draw(deployed.flow.steps) if sight.of_definition(name) else None,
        limited={step: guard for guard, step in hits if step},
        file=_file_view(host, sight, name, deployed.source),
        removed=removed,
        etag=deployed.etag if sight.of_definition(name) and not removed else "",
        run_fields=_run_fields(deployed.source) if deployed.flow.input and sight.of_definition(name) else [],
        sees_data=sight.of_data(name),
        tab=tab,
        **content,
    )


def _tab_content(hosts: EveryHost, deployed: Deployed, tab: str, version: int) -> dict[str, Any]:
    name, sight = deployed.record.name, hosts.sight

    def newest(most: int, statuses: Iterable[str], reasons: list[str] | None = None) -> list[Row]:
        return find(hosts, Choice({"flow": name}, list(statuses), reasons), None, most, for_page=bool(reasons)).rows

    if tab == "activity":
        events, _ = log_page(hosts, Page(_ROWS, None), "events", name)
        return {"runs": newest(_ROWS // 2, STATUSES), "errors": newest(_ROWS // 2, ["failed"]), "events": events}
    if tab == "versions":
        chosen = version if 0 < version < deployed.record.version else deployed.record.version
        with hosts.host.store.reading() as tx:
            listed = islice(flows.versions(tx, name), 100)
            versions = [{"number": n, "at": when(one.deployed_at), "by": one.deployed_by} for n, (one, *_) in listed]
            return {"versions": versions, "chosen": chosen} | _version_text(tx, sight, name, chosen)
    if tab == "memory" and sight.of_data(name):
        return {"memory": added(hosts.ask(first_memory, name).values())}
    if tab == "dead-letters":
        return {"letters": newest(_ROWS, STATUSES, list(LETTER_REASONS))}
    return {}


@question
def first_memory(host: Host, sight: Sight, flow: str) -> list[Any]:
    if flow in host.cluster.stale_flows() or not sight.of_data(flow):
        return []
    with host.store.reading() as tx:
        alive = (entry for entry in memory.entries(tx, flow) if entry[1].alive(time.time()))
        return [(key, kept.value, when(kept.expires_at)) for key, kept in islice(alive, 100)]


def _version_text(tx: Tx, sight: Sight, flow: str, number: int) -> dict[str, Any]:
    """A text that was sealed stays so, whatever came after it."""
    before, after = (stored.source if (stored := flows.get_version(tx, flow, n)) else "" for n in (number - 1, number))
    shown = sight.of_files() or (
        sight.of_definition(flow) and not any(_is_sealed(text, flow) for text in (before, after) if text)
    )
    return {"diff": diff(before, after), "text": after} if shown else {"diff": None}


@lru_cache(maxsize=16)
def _is_sealed(source: str, flow: str) -> bool:
    return load_stored(source, flow).sealed


@router.post("/flows/{name}/preview")
async def preview(request: Request, host: TheHost, name: FlowName) -> Response:
    """The problems of the editor's text. Nothing is deployed."""
    body = await Incoming(request.scope, request.receive).raw(MAX_FILE_BYTES)
    try:
        candidate = await run_in_threadpool(host.deployer.read_flow, name, body)
    except InvalidDocument as invalid:
        return render(request, "preview.html", problems=invalid.problems)
    return render(request, "preview.html", problems=await run_in_threadpool(host.deployer.warnings_of, candidate))
