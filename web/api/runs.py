"""Runs: looking at them, Retry and cancel."""

import asyncio
import uuid

from fastapi import APIRouter, Request
from pydantic import Field

from ...actors.ingress.offer import check_open
from ...actors.state.whereabouts import still_on_its_way
from ...engine.data.errors import Refusal
from ...engine.data.values import Json
from ...engine.reading.model import Model
from ...engine.records.runs import RETRYABLE, STATUSES, UNFINISHED
from ..auth.callers import Caller
from ..base.incoming import Incoming, counting_oversize
from ..base.privacy import Sight
from ..base.replies import Reply
from ..base.run_story import child_ids, child_view
from ..base.views import run_details, run_view, stored_run
from ..ingress.sender_auth import delivery_id
from .common import (
    Hosts,
    Paging,
    Sees,
    TheHost,
    body_value,
    known_flows,
    label,
    one_of,
    options,
    takes,
)
from .finding import Choice, change_all, count, find
from .one_run import TheRun
from .run_filter import BulkFilter, RunFilter, as_parameters, filter_in

router = APIRouter(prefix="/api/runs", tags=["runs"])
_NOT_TOLD = "it cannot go on with the latest version; a manager who tries is told why"


class RetryOptions(Model):
    from_step: str | None = Field(None, alias="from")
    dry_run: bool = False
    latest: bool = Field(False, description="Goes on with the flow's current version.")


class CancelFilter(BulkFilter):
    all: bool = False


class RetryFilter(BulkFilter):
    latest: bool = Field(False, description="Goes on with each flow's current version.")
    dry_run: bool = Field(False, description="With `latest`: says what would happen, and changes nothing.")


def _as_seen(sight: Sight, flow: str, result: dict[str, Json]) -> dict[str, Json]:
    """What `latest` says names a flow's steps."""
    if sight.of_definition(flow):
        return result
    shown = {key: value for key, value in result.items() if key not in ("kept", "again", "next", "fails")}
    return shown | ({"reason": _NOT_TOLD} if "reason" in shown else {})


class CancelOptions(Model):
    undo: bool = False


@router.get("", openapi_extra=as_parameters())
def list_runs(hosts: Hosts, page: Paging, request: Request) -> Reply:
    """A page may be short, or empty, and still have a `next`."""
    asked = filter_in(request.query_params.multi_items(), RunFilter)
    choice = Choice.of(asked, one_of(asked.status, STATUSES, "status"))
    found = find(hosts, choice, page.cursor, page.limit)
    counted = count(hosts, choice) if asked.count else {}
    return hosts.reply({"items": found.rows, "next": found.next} | found.hidden | counted)


@router.post("/retry", openapi_extra=takes(RetryFilter))
async def retry_runs(host: TheHost, hosts: Hosts, caller: Caller, sight: Sees, request: Request) -> Reply:
    """Retries every run that matches; with no status, the failed ones. `skipped` counts any that cannot be."""
    if request.query_params:  # or every failed run would be retried
        raise Refusal(400, "bad_request", "give the filter as a JSON body, not in the query")
    asked = await options(request, RetryFilter)
    if asked.dry_run and not asked.latest:
        raise Refusal(400, "bad_request", "dry_run goes with latest; 'count' says how many runs match")
    if asked.follow and asked.latest:
        raise Refusal(400, "bad_request", "give either follow or latest")
    known_flows(host, asked.flow)
    choice = Choice.of(asked, one_of(asked.status or "failed", RETRYABLE, "status"))
    if asked.count:
        return hosts.reply(await asyncio.to_thread(count, hosts, choice))
    tally = await change_all(
        hosts, caller, "retry", asked, choice, asked.described(), latest=asked.latest, dry_run=asked.dry_run
    )
    for key in ("reasons", "plans") if asked.latest else ():
        tally[key] = [_as_seen(sight, one["flow"], one) for one in tally[key]]
    return hosts.reply(tally)


@router.post("/cancel", openapi_extra=takes(CancelFilter))
async def cancel_runs(host: TheHost, hosts: Hosts, caller: Caller, request: Request) -> Reply:
    """Cancels every run that matches and has not ended."""
    if request.query_params:  # or more runs would be cancelled than were meant
        raise Refusal(400, "bad_request", "give the filter as a JSON body, not in the query")
    asked = await options(request, CancelFilter)
    asked.check_narrowed()
    known_flows(host, asked.flow)
    choice = Choice.of(asked, one_of(asked.status, UNFINISHED, "status"))
    if asked.count:
        return hosts.reply(await asyncio.to_thread(count, hosts, choice))
    return hosts.reply(await change_all(hosts, caller, "cancel", asked, choice, asked.described()))


@router.get("/{run}")
def get_run(host: TheHost, named: TheRun, sight: Sees) -> Reply:
    calls = named.calls()
    with named.reading() as (tx, run):
        return Reply(sight.run(run_details(tx, host.catalog, run, calls)) | named.whereabouts())


@router.get("/{run}/children")
def list_children(host: TheHost, named: TheRun, page: Paging, sight: Sees) -> Reply:
    """Oldest first."""
    with named.reading() as (tx, parent):
        return page.of(
            child_ids(tx, parent, page.cursor), lambda one: sight.run(child_view(tx, host.catalog, parent, one)), str
        )


@router.post("/{run}/retry", openapi_extra=takes(RetryOptions))
async def retry_run(host: TheHost, run: str, caller: Caller, sight: Sees, request: Request) -> Reply:
    """`again` lists the finished steps that `from` makes happen again."""
    wanted = await options(request, RetryOptions)
    with host.store.reading() as tx:
        flow = stored_run(tx, run).flow
    if wanted.latest:
        if wanted.from_step:
            raise Refusal(400, "bad_request", "give either from or latest")
        try:
            with sight.starting_again(flow):
                plan = await host.commands.retry_latest(caller.signature, run, wanted.dry_run)
        except Refusal as refusal:
            if refusal.code != "not_retryable" or sight.of_definition(flow):
                raise
            raise Refusal(409, refusal.code, _NOT_TOLD) from None
        return Reply({"run": run, "again": []} | _as_seen(sight, flow, plan))
    if wanted.from_step and not sight.of_definition(flow):
        raise Refusal(403, "forbidden", "only those who may manage can name the steps of a sealed flow")
    with sight.starting_again(flow):
        again = await host.commands.retry(caller.signature, run, wanted.from_step, wanted.dry_run)
    return Reply({"run": run, "again": again})


@router.post("/{run}/cancel", openapi_extra=takes(CancelOptions))
async def cancel_run(host: TheHost, named: TheRun, caller: Caller, sight: Sees, request: Request) -> Reply:
    """With `undo`, the run is `undoing` until its finished steps are undone, and only then cancelled.

    The answer is 202 if the run is between two hosts, and the cancel is kept for it.
    """
    undo, by = (await options(request, CancelOptions)).undo, caller.signature
    with named.reading() as (_, run):
        view = run_view(run)
    await named.changing(run, lambda: host.commands.cancel(by, run.id, undo))
    if named.way and not await host.cluster.keep_for_run(named.way, by, "cancel", by[0], undo):
        return Reply(sight.run(view) | named.whereabouts(), 202)
    with host.store.reading() as tx:
        return Reply(sight.run(run_view(stored_run(tx, run.id))))


@router.post("/{run}/signals/{name:path}", status_code=202, openapi_extra=takes())
async def send_signal(
    host: TheHost, run: str, named: TheRun, name: str, caller: Caller, request: Request, wait: str | None = None
) -> Reply:
    """The body is the signal's data. With `wait`, an id from the run's `waiting_for`, it answers only that wait."""
    check_open(host)
    with named.reading() as (_, found):
        deployed = host.catalog.known[found.flow]
    with counting_oversize(host, [deployed]):
        data = await body_value(request, deployed.limits.message_size)
    key, by, signal = delivery_id(None, Incoming(request.scope), data), caller.signature, label(name)
    repeated = await named.changing(found, lambda: host.commands.signal(by, run, signal, data, wait, key))
    if named.way:
        if wait is not None:  # only the run's host can say whether that wait is over
            raise still_on_its_way(named.way)
        await host.cluster.keep_for_run(named.way, by, "signal", signal, data, None, key or uuid.uuid4().hex)
    answer = {"run": run, "signal": name} | named.whereabouts()
    return Reply(answer, 202, {"idempotent-replayed": "true"} if repeated else None)
