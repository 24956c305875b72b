"""Dead letters, alerts and usage."""

import time

from fastapi import APIRouter, Request
from starlette.responses import Response

from ...actors.state import tags
from ...engine.records.alerts import LETTER_REASONS, SEVERITIES
from ...engine.records.runs import STATUSES
from ...storage.tables import counts
from ...storage.tables.dead_letters import known_letter
from ...storage.tables.period_counts import month_of
from ...storage.tables.replicated import alert_rule
from ..api.common import Hosts, Paging, Sees, TheHost, one_of
from ..api.finding import Choice, find
from ..api.run_filter import RunFilter, read_filter
from ..api.usage import usage_view
from ..api.why import explain_letter
from ..base.report import whole_report
from ..base.views import letter_details
from .filters import Filtering
from .rendering import render

router = APIRouter()
_LETTERS_A_PAGE = 50


@router.get("/dead-letters")
def letters_page(
    request: Request, host: TheHost, hosts: Hosts, page: Paging, filters: Filtering, reason: str = ""
) -> Response:
    asked, reasons = read_filter(filters.for_api, RunFilter), one_of(reason, LETTER_REASONS, "reason")
    choice = Choice.of(asked, one_of(asked.status, STATUSES, "status"), reasons)
    found, more, hidden, held = find(hosts, choice, page.cursor, min(page.limit, _LETTERS_A_PAGE), for_page=True)
    with host.store.reading() as tx:
        with_letters = {flow for flow, _ in counts.under(tx, "letters")} | {letter["flow"] for letter in found}
    total: int | None = held
    if filters.for_api.keys() - {"flow"}:  # counting would search them all at each refresh
        total = None if more or page.cursor else len(found)
    # A removed flow may still have letters.
    flows = {*host.catalog.flows, *with_letters, asked.flow or ""} - {""}
    return render(
        request,
        "letters.html",
        letters=found,
        total=total,
        wanted=filters.fields | {"reason": reason.lower()},
        seen=filters.for_api | {"as_of": filters.as_of, "all": True} | ({"reason": reason} if reason else {}),
        flows=sorted(flows),
        reasons=LETTER_REASONS,
        more=more,
        unsearched=bool(hidden),
    )


@router.get("/dead-letters/{letter}")
def letter_page(request: Request, host: TheHost, hosts: Hosts, letter: str, sight: Sees) -> Response:
    with host.store.reading() as tx:
        view = sight.run(letter_details(tx, known_letter(tx, letter)))
    return render(request, "letter.html", letter=view, why=explain_letter(hosts, letter))


@router.get("/alerts")
def alerts_page(request: Request, host: TheHost, hosts: Hosts) -> Response:
    catalog, view = host.catalog, whole_report(hosts, time.time(), with_kept=True)
    with host.store.reading() as tx:
        rule, rule_tag = alert_rule(tx), tags.alert_rule(tx).etag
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
