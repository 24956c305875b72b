"""A flow's versions, and going back to one."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from ...actors.control import history
from ...actors.state.catalog import load_stored
from ...engine.data.errors import Refusal
from ...engine.data.values import Json
from ...engine.reading.model import Model, whole_number
from ...storage.tables import flows
from ...storage.tables.flows import FlowRecord, Version
from ..auth.callers import Caller
from ..base.preconditions import Saw
from ..base.privacy import Sight
from ..base.replies import Reply
from ..base.views import flow_view, when
from .common import FlowName, Paging, Sees, TheHost, known_flows, options, takes

router = APIRouter(prefix="/api", tags=["flows"])
MAX_MESSAGE = 1000


class Rollback(Model):
    to: Annotated[int, whole_number(1, 10**9)] | None = None
    revision: Annotated[int, whole_number(1, 10**9)] | None = None
    message: Annotated[str, Field(max_length=MAX_MESSAGE)] | None = None


@router.get("/flows/{name}/versions")
def list_versions(host: TheHost, name: FlowName, page: Paging, sight: Sees) -> Reply:
    """Newest first. A removed flow keeps its versions."""
    record = host.catalog.known[known_flows(host, name)[0]].record
    with host.store.reading() as tx:
        return page.of(
            flows.versions(tx, name, page.number()), lambda one: _view(record, *one, sight), lambda one: one[0]
        )


@router.get("/flows/{name}/versions/{number}")
def get_version(
    host: TheHost, name: FlowName, number: int, sight: Sees, revision: Annotated[int | None, Query(ge=1)] = None
) -> Reply:
    """With its last text, or that of one revision."""
    record = host.catalog.known[known_flows(host, name)[0]].record
    with host.store.reading() as tx:
        (_, revision), text = history.text_at(tx, record, number, revision)
        view = _view(record, number, flows.revisions(tx, name, number), sight)
    # A text that was sealed stays so, whatever came after it.
    shown = sight.of_files() or (sight.of_definition(name) and not load_stored(text.source, name).sealed)
    return Reply(view | {"revision": revision, "source": text.source if shown else None})


@router.post("/flows/{name}/rollback", openapi_extra=takes(Rollback))
async def roll_back(host: TheHost, name: FlowName, caller: Caller, request: Request, saw: Saw) -> Reply:
    """Deploys an earlier text again: that of version `to`, or else the one before the present."""
    asked = await options(request, Rollback)
    if asked.revision and not asked.to:
        raise Refusal(400, "bad_request", "revision: say with 'to' which version it belongs to")
    report = await run_in_threadpool(
        host.deployer.roll_back, name, *caller.signature, asked.to, asked.revision, asked.message, saw
    )
    with host.store.reading() as tx:
        return Reply(flow_view(host, tx, host.catalog.known[name]) | report)


def _view(record: FlowRecord, number: int, texts: list[Version], sight: Sight) -> dict[str, Json]:
    facts = [
        {
            "at": when(text.deployed_at),
            "by": text.deployed_by,
            "message": text.message if sight.of_definition(record.name) else None,
            "commit": text.commit,
            "restores": text.restores and {"version": text.restores[0], "revision": text.restores[1]},
        }
        for text in texts
    ]
    return {
        "version": number,
        "current": number == record.version and not record.removed,
        **facts[0],
        "revisions": [{"revision": revision, **one} for revision, one in enumerate(facts, 1)],
    }
