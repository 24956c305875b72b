"""Dead letters, alerts and usage."""

import time
from itertools import islice, product

from fastapi import APIRouter, Request
from starlette.responses import Response

from ...actors.state.explain import Explainer
from ...engine.records.alerts import LETTER_REASONS, SEVERITIES
from ...storage.tables import counts
from ...storage.tables.dead_letters import known_letter
from ...storage.tables.period_counts import month_of
from ...storage.tables.replicated import alert_rule
from ..api.common import Paging, Sees, TheHost, flows_named, one_of
from ..api.dead_letters import newest_letters
from ..api.usage import usage_view
from ..base.report import report
from ..base.views import letter_details, letter_view
from .rendering import render

router = APIRouter()
_LETTERS_A_PAGE = 50


@router.get("/dead-letters")
def letters_page(
    request: Request, host: TheHost, page: Paging, sight: Sees, flow: str = "", reason: str = ""
) -> Response:
    with host.store.reading() as tx:
        found = list(islice(newest_letters(host, tx, flow, reason, page.cursor), _LETTERS_A_PAGE + 1))
        rows = [sight.run(letter_view(known_letter(tx, letter))) for letter in found[:_LETTERS_A_PAGE]]
        held = counts.under(tx, "letters")
    matching = product(flows_named(host, flow), one_of(reason, LETTER_REASONS, "reason"))
    # A removed flow may still have letters.
    flows = {*host.catalog.flows, *(name[0] for name, number in held.items() if number), flow} - {""}
    return render(
        request,
        "letters.html",
        letters=rows,
        total=sum(held.get(name, 0) for name in matching),
        wanted={"flow": flow, "reason": reason.lower()},
        flows=sorted(flows),
        reasons=LETTER_REASONS,
        more=found[-2] if len(found) > _LETTERS_A_PAGE else None,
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
        for row in view["flows"]:  # the report counts events, and these are the lengths of the lists
            row["failed"] = counts.get(tx, "runs", row["flow"], "failed")
            row["kept_letters"] = sum(counts.under(tx, "letters", row["flow"]).values())
    # The rule may name a flow that is not deployed, and saving the form must keep it.
    flows = sorted({*catalog.flows, *rule.flows})
    return render(
        request, "alerts.html", report=view, rule=rule, flows=flows, kinds=SEVERITIES, members=catalog.settings.roster
    )


@router.get("/usage")
def usage_page(request: Request, host: TheHost) -> Response:
    with host.store.reading() as tx:
        view = usage_view(host, tx, month_of(time.time()))
    return render(request, "usage.html", usage=view)
