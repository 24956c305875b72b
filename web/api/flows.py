"""Flows: listing, deploying, removing, and starting one by hand."""

import time
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request
from starlette.concurrency import run_in_threadpool

from ...actors.control.deployer import Wish
from ...actors.host import Host
from ...actors.ingress.broadcast import Broadcast
from ...actors.ingress.offer import offer
from ...actors.state.catalog import Deployed
from ...actors.state.messages import Arrival
from ...engine.data.errors import Refusal, suggest
from ...engine.data.values import Json
from ...engine.reading.document import MAX_FILE_BYTES
from ..auth.callers import Caller
from ..base.every_host import EveryHost, question
from ..base.incoming import Incoming, counting_oversize
from ..base.merging import Row, added
from ..base.preconditions import Saw
from ..base.privacy import Sight
from ..base.replies import Reply, expect_answer
from ..base.views import flow_figures, flow_view
from ..ingress.sender_auth import delivery_id
from .common import FlowName, Hosts, LogPaging, Paging, Sees, TheHost, body_value, known_flows, takes
from .logs import log_reply
from .versions import MAX_MESSAGE

router = APIRouter(prefix="/api", tags=["flows"])


async def _wish(
    replace: bool = False,
    dry_run: bool = False,
    message: Annotated[str | None, Query(max_length=MAX_MESSAGE)] = None,
    commit: Annotated[str | None, Query(max_length=100)] = None,
) -> Wish:
    return Wish(replace, dry_run, message or None, commit or None)


Wished = Annotated[Wish, Depends(_wish)]


@question
def figures_of(host: Host, _sight: Sight, flows: list[str]) -> dict[str, Row]:
    known = host.catalog.known
    with host.store.reading() as tx:
        return {name: flow_figures(host, tx, known[name]) for name in flows if name in known}


def flow_views(hosts: EveryHost, flows: list[Deployed], parts: dict[str, Any]) -> list[Row]:
    """`parts` are the hosts' `figures_of`. The views have not been through the caller's sight."""
    figures = added(parts.values()) or {}
    with hosts.host.store.reading() as tx:
        return [flow_view(hosts.host, tx, one, figures.get(one.record.name)) for one in flows]


@router.get("/flows")
async def list_flows(host: TheHost, hosts: Hosts, page: Paging, sight: Sees) -> Reply:
    """By name."""
    later = (deployed for name, deployed in host.catalog.flows.items() if name > (page.cursor or ""))
    flows, more = page.cut(later, lambda deployed: deployed.flow.name)
    parts = await hosts.gather(figures_of, [one.record.name for one in flows])
    return hosts.reply({"items": list(map(sight.flow, flow_views(hosts, flows, parts))), "next": more})


@router.get("/flows/{name}")
async def get_flow(host: TheHost, hosts: Hosts, name: FlowName, sight: Sees) -> Reply:
    deployed = host.catalog.get(name)
    etag = deployed.etag if sight.of_definition(name) else None  # or a guess at a sealed text could be confirmed
    more = {"source": deployed.source, "etag": etag, "file_etag": None}
    if sight.of_files():
        with suppress(Refusal):
            more["file_etag"] = (await run_in_threadpool(host.deployer.file_of, name)).etag
    (view,) = flow_views(hosts, [deployed], await hosts.gather(figures_of, [name]))
    return hosts.reply(sight.flow(view | more), {"etag": etag} if etag else None)


@router.put("/flows/{name}", openapi_extra=takes(media_type="application/yaml"))
async def put_flow(
    host: TheHost, name: FlowName, caller: Caller, request: Request, wish: Wished, saw: Saw, write_file: str = ""
) -> Reply:
    """`replace` ends the unfinished runs of older versions as dead letters. `write_file` is the flow's `file_etag`."""
    body = await Incoming(request.scope, request.receive).raw(MAX_FILE_BYTES)
    report = await run_in_threadpool(host.deployer.deploy_flow, name, body, *caller.signature, wish, saw, write_file)
    if wish.dry_run:
        return Reply(report)
    with host.store.reading() as tx:
        return Reply(flow_view(host, tx, host.catalog.known[name]) | report)


@router.delete("/flows/{name}")
async def delete_flow(host: TheHost, name: FlowName, caller: Caller, saw: Saw) -> Reply:
    await run_in_threadpool(host.deployer.remove_flow, name, *caller.signature, saw)
    return Reply({"removed": name})


@router.post("/deploy")
async def deploy_folder(host: TheHost, caller: Caller, wish: Wished) -> Reply:
    """Deploys the workspace folder and its settings again."""
    return Reply(await run_in_threadpool(host.deployer.deploy_folder, *caller.signature, wish))


@router.post("/flows/{name}/runs", status_code=202, openapi_extra=takes())
async def start_run(host: TheHost, name: FlowName, caller: Caller, sight: Sees, request: Request, saw: Saw) -> Reply:
    """The body is the run's input."""
    deployed = host.catalog.get(name)
    with counting_oversize(host, [deployed]):
        given = await body_value(request, deployed.limits.message_size)
    if saw.match and sight.of_definition(name):
        saw.check(host.catalog.get(name).etag, f"the flow {name}")
    accepted, answer = expect_answer()
    with sight.admitting([name]):
        offer(host, deployed, _arrival(request, "manual", given, by=caller.member.id), answer)
    run = await accepted
    host.commands.audit(caller.signature, "trigger", name)
    return Reply({"run": run}, 202)


def _arrival(request: Request, kind: str, given: Json, **context: str) -> Arrival:
    sender_id = delivery_id(None, Incoming(request.scope, request.receive), given)
    return Arrival(
        kind, given, context, time.time(), sender_id=sender_id, traceparent=request.headers.get("traceparent")
    )


@router.post("/events/{name}", status_code=202, openapi_extra=takes())
async def send_event(host: TheHost, name: FlowName, caller: Caller, sight: Sees, request: Request) -> Reply:
    """Starts each flow that listens for the event. The body is their input."""
    if not (listeners := host.catalog.listeners.get(name)):
        raise Refusal(404, "not_found", f"no flow listens for '{name[:120]}'{suggest(name, host.catalog.listeners)}")
    with counting_oversize(host, listeners):
        given = await body_value(request, min(deployed.limits.message_size for deployed in listeners))
    accepted, answer = expect_answer()
    Broadcast(host, [(flow, _arrival(request, "event", given, name=name), None) for flow in listeners], answer)
    with sight.admitting(flow.record.name for flow in listeners):
        started = await accepted
    host.commands.audit(caller.signature, "event", name)
    return Reply({"runs": started}, 202)


@router.post("/flows/{name}/pause")
async def pause_flow(host: TheHost, hosts: Hosts, name: FlowName, caller: Caller, sight: Sees) -> Reply:
    await host.commands.pause(caller.signature, name)
    return await get_flow(host, hosts, name, sight)


@router.post("/flows/{name}/resume")
async def resume_flow(host: TheHost, hosts: Hosts, name: FlowName, caller: Caller, sight: Sees, saw: Saw) -> Reply:
    await host.commands.resume(caller.signature, name, saw)
    return await get_flow(host, hosts, name, sight)


@router.get("/flows/{name}/events")
def list_events(host: TheHost, hosts: Hosts, name: FlowName, page: LogPaging) -> Reply:
    return log_reply(hosts, page, "events", known_flows(host, name)[0])


@question
async def probe_now(host: Host, sight: Sight, how: str, flow: str) -> None:
    await host.commands.probe((sight.member.id, how), flow)


@router.post("/flows/{name}/probe")
async def probe(host: TheHost, hosts: Hosts, name: FlowName, caller: Caller) -> Reply:
    """Lets the next call through each open breaker at once. Runs that wait for a server make that call."""
    host.catalog.get(name)
    await hosts.change(probe_now, caller.how, name)
    return hosts.reply({"flow": name})
