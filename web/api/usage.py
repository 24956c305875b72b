"""Usage, and credit."""

import time
from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Query, Request

from ...actors.host import Host
from ...engine.data.errors import Refusal
from ...engine.data.values import Json
from ...engine.reading.model import Model, whole_number
from ...storage.store import Tx
from ...storage.tables import counts, credit_account
from ...storage.tables.period_counts import month_of
from ..auth.callers import Caller
from ..base.preconditions import Saw
from ..base.replies import Reply
from .common import TheHost, options, takes

router = APIRouter(prefix="/api", tags=["usage"])


@router.get("/usage")
def usage(host: TheHost, month: Annotated[str | None, Query(pattern=r"^\d{4}-\d\d$")] = None) -> Reply:
    """Credit and message totals since the store began, and one month's guard hits."""
    with host.store.reading() as tx:
        return Reply(usage_view(host, tx, month or month_of(time.time())))


def usage_view(host: Host, tx: Tx, month: str) -> dict[str, Json]:
    all_hits = counts.under(tx, "hits")
    messages = {
        "accepted": sum(counts.under(tx, "accepted").values()),
        "repeats": sum(counts.under(tx, "repeats").values()),
        "dead_letters": sum(counts.under(tx, "letters").values()),
        "dead_letters_evicted": sum(number for name, number in all_hits.items() if name[2] == "dead_letters"),
        "removed_by_age": counts.get(tx, "removed", "expired"),
        "removed_for_room": counts.get(tx, "removed", "for_room"),
    }
    hits = []
    by_guard: Counter[str] = Counter()
    for (flow, its_month, guard, step), number in all_hits.items():
        if its_month == month:
            hits.append({"flow": flow, "guard": guard, "step": step or None, "count": number})
            by_guard[guard] += number
    used, balance = counts.get(tx, "credits"), credit_account.account(tx)[0]
    used += sum(other["credits_used"] for other in host.cluster.hosts() if not other["this"])
    balance = None if balance is None else balance + host.cluster.pooled_credit(tx)
    account = {"credits_used": used, "balance": balance}
    return account | {"month": month, "guard_hits": by_guard, "hits": hits, "messages": messages}


class CreditChange(Model):
    balance: Annotated[int, whole_number(0, 10**15)] | None = None
    add: Annotated[int, whole_number(1, 10**15)] | None = None


@router.put("/credit", openapi_extra=takes(CreditChange))
async def put_credit(host: TheHost, caller: Caller, request: Request, saw: Saw) -> Reply:
    """Sets the balance (null for none), or adds to it."""
    wanted = await options(request, CreditChange)
    if len(wanted.model_fields_set) != 1 or (wanted.add is None and "add" in wanted.model_fields_set):
        raise Refusal(400, "bad_request", 'send {"balance": N or null}, or {"add": N}')
    await host.commands.set_credit(caller.signature, wanted.balance, wanted.add or 0, saw)
    return usage(host)
