"""Runs: looking at them, Retry and cancel."""

import time
import unicodedata

from fastapi import APIRouter, Request
from pydantic import Field

from ...actors.host import Host
from ...actors.transitions import mending
from ...engine.model import Model
from ...engine.runs import STATUSES
from ...storage import runs
from ..access import Caller, signed_in
from ..replies import Reply, committed
from ..views import run_details, run_view, stored_run
from .common import Paging, TheHost, one_of, options, takes

router = APIRouter(prefix="/api/runs", tags=["runs"], dependencies=[signed_in])


class RetryOptions(Model):
    from_step: str | None = Field(None, alias="from")
    dry_run: bool = False


class RetryFilter(Model):
    flow: str | None = None
    status: str | None = None
    code: str | None = None


def flows_named(host: Host, flow: str | None) -> list[str]:
    known = host.hub.catalog.known
    return [name for name in ([unicodedata.normalize("NFC", flow)] if flow else known) if name in known]


@router.get("")
async def list_runs(host: TheHost, page: Paging, flow: str | None = None, status: str | None = None) -> Reply:
    statuses = one_of(status, STATUSES, "status")
    with host.hub.store.reading() as tx:
        if flow or status:
            ids = runs.ids(tx, flows_named(host, flow), statuses, after=page.cursor, backwards=True)
        else:
            ids = runs.newest_ids(tx, page.cursor)
        return page.of(ids, lambda run: run_view(stored_run(tx, run)), str)


@router.post("/retry", openapi_extra=takes(RetryFilter))
async def retry_runs(host: TheHost, request: Request) -> Reply:
    """Retries every run that matches; with no status, the failed ones."""
    wanted = await options(request, RetryFilter)
    if wanted.flow and not flows_named(host, wanted.flow):
        host.hub.catalog.get(wanted.flow)
    flows, statuses = flows_named(host, wanted.flow), one_of(wanted.status or "failed", mending.RETRYABLE, "status")
    before, after, total = host.hub.run_ids.new(time.time()), None, 0
    while True:
        retried, after = await committed(host.hub, mending.retry_page, flows, statuses, wanted.code, before, after)
        total += retried
        if after is None:
            return Reply({"retried": total})


@router.get("/{run}")
def get_run(host: TheHost, run: str) -> Reply:
    with host.hub.store.reading() as tx:
        return Reply(run_details(tx, host.hub.catalog, stored_run(tx, run)))


@router.post("/{run}/retry", openapi_extra=takes(RetryOptions))
async def retry_run(host: TheHost, run: str, request: Request) -> Reply:
    """`again` lists the finished steps that `from` makes happen again."""
    wanted = await options(request, RetryOptions)
    return Reply({"run": run, "again": await committed(host.hub, mending.retry, run, wanted.from_step, wanted.dry_run)})


@router.post("/{run}/cancel")
async def cancel_run(host: TheHost, run: str, caller: Caller) -> Reply:
    await committed(host.hub, mending.cancel, run, caller)
    with host.hub.store.reading() as tx:
        return Reply(run_view(stored_run(tx, run)))
