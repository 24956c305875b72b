"""The list of runs, and one run's page."""

from fastapi import APIRouter, Request
from starlette.responses import Response

from ...engine.data.values import Json
from ...engine.records.runs import STATUSES
from ..api.common import Hosts, Paging, Sees, TheHost, one_of
from ..api.finding import Choice, find
from ..api.one_run import TheRun
from ..api.run_filter import RunFilter, read_filter
from ..base.run_story import child_ids, child_view
from ..base.views import run_details
from .diagram import draw
from .filters import Filtering
from .rendering import render

router = APIRouter()


@router.get("/runs")
def runs_page(request: Request, host: TheHost, hosts: Hosts, page: Paging, filters: Filtering) -> Response:
    asked = read_filter(filters.for_api, RunFilter)
    choice = Choice.of(asked, one_of(asked.status, STATUSES, "status"))
    found, more, hidden, held = find(hosts, choice, page.cursor, page.limit, for_page=True)
    total: int | None = held
    if filters.for_api.keys() - {"flow", "status"}:  # counting would search them all at each refresh
        total = None if more or page.cursor else len(found)
    return render(
        request,
        "runs.html",
        runs=found,
        total=total,
        wanted=filters.fields,
        seen=filters.for_api | {"as_of": filters.as_of},
        flows=sorted({*host.catalog.flows, asked.flow or ""} - {""}),
        statuses=STATUSES,
        more=more,
        unsearched=bool(hidden),
    )


@router.get("/runs/{run}")
def run_page(
    request: Request, host: TheHost, named: TheRun, sight: Sees, page: Paging, step: int | None = None, tab: str = ""
) -> Response:
    catalog, calls = host.catalog, named.calls()
    with named.reading() as (tx, stored):
        view = sight.run(run_details(tx, catalog, stored, calls))
        flow = catalog.version(tx, stored.flow, stored.version) if stored.version else catalog.known[stored.flow].flow
        why = named.why(tx, stored, sight)
        listed, more = page.cut(child_ids(tx, stored, page.cursor), str)
        children = [sight.run(child_view(tx, catalog, stored, child)) for child in listed]
    steps = view["steps"]
    visits: dict[str, list[int]] = {}
    for index, entry in enumerate(steps):
        visits.setdefault(entry["place"], []).append(index)
    chosen = step if step is not None and 0 <= step < len(steps) else _most_telling(view)
    return render(
        request,
        "run.html",
        run=view,
        why=why,
        outdated=catalog.has_newer(stored),
        took=stored.ended_at - stored.started_at if stored.ended_at and stored.started_at else None,
        boxes=draw(flow.steps, visits) if flow and sight.of_definition(stored.flow) else None,
        undoes=bool(flow and flow.undoes and stored.started_at),
        chosen=chosen,
        at=_innermost_unfinished(steps),
        siblings=[] if chosen is None else visits[steps[chosen]["place"]],
        tab=tab,
        culprit=next((entry for entry in steps if entry["status"] == "failed" and entry["error"]), None),
        children=children,
        more_children=more,
    )


def _innermost_unfinished(steps: list[dict[str, Json]]) -> list[tuple[int, dict[str, Json]]]:
    """The steps that the run is at, without the loops and branches around them."""
    going = [(index, step) for index, step in enumerate(steps) if step["status"] in ("running", "waiting", "cancelled")]
    places = {step["place"] for _, step in going}
    around = {place[:end] for place in places for end, letter in enumerate(place) if letter == "."}
    return [(index, step) for index, step in going if step["place"] not in around]


def _most_telling(run: dict[str, Json]) -> int | None:
    """The step that ended the run, else the one that it is at."""
    steps, culprit = run["steps"], (run["error"] or {}).get("step")
    failed = (index for index, step in enumerate(steps) if step["status"] == "failed" and step["error"])
    last = len(steps) - 1 if steps else None
    return next((index for index in failed if steps[index]["error"]["step"] == culprit), last)
