"""Flows: listing, deploying, removing, and starting one by hand."""

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool

from ...engine.document import MAX_FILE_BYTES
from ..access import Caller, signed_in
from ..doors import accept
from ..incoming import Incoming
from ..replies import Reply
from ..views import flow_view
from .common import FlowName, Paging, TheHost, body_value, takes

router = APIRouter(prefix="/api", tags=["flows"], dependencies=[signed_in])


@router.get("/flows")
async def list_flows(host: TheHost, page: Paging) -> Reply:
    """By name."""
    flows = (deployed for name, deployed in host.hub.catalog.flows.items() if name > (page.cursor or ""))
    with host.hub.store.reading() as tx:
        return page.of(flows, lambda deployed: flow_view(tx, deployed), lambda deployed: deployed.flow.name)


@router.get("/flows/{name}")
async def get_flow(host: TheHost, name: FlowName) -> Reply:
    deployed = host.hub.catalog.get(name)
    with host.hub.store.reading() as tx:
        return Reply(flow_view(tx, deployed) | {"source": deployed.source})


@router.put("/flows/{name}", openapi_extra=takes(media_type="application/yaml"))
async def put_flow(host: TheHost, name: FlowName, caller: Caller, request: Request) -> Reply:
    body = await Incoming(request.scope, request.receive).raw(MAX_FILE_BYTES)
    changed = await run_in_threadpool(host.deployer.deploy_flow, name, body, caller)
    with host.hub.store.reading() as tx:
        return Reply(flow_view(tx, host.hub.catalog.known[name]) | {"changed": changed, "problems": []})


@router.delete("/flows/{name}")
async def delete_flow(host: TheHost, name: FlowName, caller: Caller) -> Reply:
    await run_in_threadpool(host.deployer.remove_flow, name, caller)
    return Reply({"removed": name})


@router.post("/deploy")
async def deploy_folder(host: TheHost, caller: Caller) -> Reply:
    """Deploys the workspace folder and its settings again."""
    return Reply(await run_in_threadpool(host.deployer.deploy_folder, caller))


@router.post("/flows/{name}/runs", status_code=202, openapi_extra=takes())
async def start_run(host: TheHost, name: FlowName, caller: Caller, request: Request) -> Reply:
    """The body is the run's input."""
    deployed = host.hub.catalog.get(name)
    given = await body_value(request, deployed.limits.message_size)
    return Reply({"run": await accept(host, deployed, given, "manual", {"by": caller})}, 202)
