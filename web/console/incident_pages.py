"""Dead letters, alerts and usage."""

import time
from itertools import product

from fastapi import APIRouter, Request
from starlette.responses import Response

from ...actors.state import finding_letters, tags
from ...actors.state.explain import Explainer
from ...engine.records.alerts import LETTER_REASONS, SEVERITIES
from ...engine.records.runs import STATUSES
from ...storage.tables import counts
from ...storage.tables.dead_letters import known_letter
from ...storage.tables.period_counts import month_of
from ...storage.tables.replicated import alert_rule
from ..api.common import Paging, Sees, TheHost, one_of
from ..api.run_filter import RunFilter, hidden_from, read_filter
from ..api.usage import usage_view
from ..base.report import report
from ..base.views import letter_details, letter_view
from .filters import Filtering
from .rendering import render

router = APIRouter()
_LETTERS_A_PAGE = 50


@router.get("/dead-letters")
def letters_page(
    request: Request, host: TheHost, page: Paging, sight: Sees, filters: Filtering, reason: str = ""
) -> Response:
    asked, reasons = read_filter(filters.for_api, RunFilter), one_of(reason, LETTER_REASONS, "reason")
    search = asked.wanted(host, sight, one_of(asked.status, STATUSES, "status"))
    with host.store.reading() as tx:
        found, more = finding_letters.page(tx, search, reasons, page.cursor, min(page.limit, _LETTERS_A_PAGE))
        held = counts.under(tx, "letters")
    total: int | None
    if filters.for_api.keys() <= {"flow"}:
        total = sum(held.get(name, 0) for name in product(search.flows, reasons))
    else:  # counting would search every letter at each refresh
        total = None if more or page.cursor else len(found)
    # A removed flow may still have letters.
    flows = {*host.catalog.flows, *(name[0] for name, number in held.items() if number), asked.flow or ""} - {""}
    return render(
        request,
        "letters.html",
        letters=[sight.run(letter_view(letter)) for letter in found],
        total=total,
        wanted=filters.fields | {"reason": reason.lower()},
        seen=filters.for_api | {"as_of": filters.as_of, "all": True} | ({"reason": reason} if reason else {}),
        flows=sorted(flows),
        reasons=LETTER_REASONS,
        more=more,
        unsearched=bool(hidden_from(search)),
    )


@router.get("/dead-letters/{letter}")
def letter_page(request: Request, host: TheHost, letter: str, sight: Sees) -> Response:
    with host.store.reading() as tx:
        found = known_letter(tx, letter)
        view, why = sight.run(letter_details(tx, found)), Explainer(host, tx, sight.of_data).letter(found)
    return render(request, "letter.html", letter=view, why=why)


@router.get("/alerts")
def alerts_page(request: Request, host: TheHost, sight: Sees) -> Response:
    catalog = host.catalog
    with host.store.reading() as tx:
        view, rule = report(host, tx, sight, time.time()), alert_rule(tx)
        rule_tag = tags.alert_rule(tx).etag
        for row in view["flows"]:  # the report counts events, and these are the lengths of the lists
            row["failed"] = counts.get(tx, "runs", row["flow"], "failed")
            row["kept_letters"] = sum(counts.under(tx, "letters", row["flow"]).values())
    # The rule may name a flow that is not deployed, and saving the form must keep it.
    flows = sorted({*catalog.flows, *rule.flows})
    return render(
        request,
        "alerts.html",
        report=view,
        rule=rule,
        rule_tag=rule_tag,
        flows=flows,
        kinds=SEVERITIES,
        members=catalog.settings.roster,
    )


@router.get("/usage")
def usage_page(request: Request, host: TheHost) -> Response:
    with host.store.reading() as tx:
        view = usage_view(host, tx, month_of(time.time()))
    return render(request, "usage.html", usage=view)
