"""Mapping tables."""

import asyncio

from fastapi import APIRouter, Request

from ...actors.host import Host
from ...actors.state.finding import true_blocked
from ...engine.data.errors import Refusal
from ...engine.data.preconditions import etag_of
from ...storage.tables import maps
from ...storage.tables.maps import no_such_entry
from ..auth.callers import Caller
from ..base.every_host import question
from ..base.merging import added
from ..base.preconditions import Saw, tagged
from ..base.privacy import Sight
from ..base.replies import Reply
from .common import Hosts, Paging, TheHost, body_value, label, takes

router = APIRouter(prefix="/api/maps", tags=["maps"])
_LOOKS_FOR_ENTRY = 100


@router.get("")
async def list_maps(host: TheHost, page: Paging) -> Reply:
    with host.store.reading() as tx:
        return page.of(maps.names(tx, page.cursor), lambda name: {"map": name}, str)


@router.get("/{name}")
async def list_entries(host: TheHost, name: str, page: Paging) -> Reply:
    """By key."""
    with host.store.reading() as tx:
        entries = maps.entries(tx, label(name), page.cursor)
        return page.of(entries, lambda entry: {"key": entry[0], "value": entry[1]}, lambda entry: entry[0])


@router.get("/{name}/{key:path}")
async def get_entry(host: TheHost, name: str, key: str) -> Reply:
    with host.store.reading() as tx:
        if found := maps.get(tx, label(name), label(key)):
            return Reply({"map": name, "key": key, "value": found[0]}, headers=tagged(etag_of(found[0])))
    raise no_such_entry(name, key)


@router.put("/{name}/{key:path}", openapi_extra=takes())
async def put_entry(
    host: TheHost, hosts: Hosts, name: str, key: str, caller: Caller, request: Request, saw: Saw, retry: bool = False
) -> Reply:
    """The body is `{"value": VALUE}`, or the value itself. `blocked` are the runs that failed for want of it."""
    name, key = label(name), label(key)
    value = await body_value(request, host.catalog.settings.limits.message_size)
    value = value["value"] if isinstance(value, dict) and list(value) == ["value"] else value
    blocked = await host.commands.save_entry(caller.signature, name, key, value, saw)
    if hosts.clustered:
        blocked = sorted(set(added((await hosts.gather(blocked_runs, name, key)).values())))
    parts = await hosts.change(retry_blocked, caller.how, name, key) if retry else {}
    answer = {"map": name, "key": key, "value": value, "blocked": blocked, "retried": sum(parts.values())}
    return hosts.reply(answer, tagged(etag_of(value)))


@question
def blocked_runs(host: Host, _sight: Sight, name: str, key: str) -> list[str]:
    with host.store.reading() as tx:
        return list(true_blocked(tx, name, key, host.cluster.stale_flows()))


@question
async def retry_blocked(host: Host, sight: Sight, how: str, name: str, key: str) -> int:
    """The entry may still be on its way from the host that saved it."""
    for _ in range(_LOOKS_FOR_ENTRY):
        with host.store.reading() as tx:
            if not host.cluster.name or maps.get(tx, name, key):
                break
        await asyncio.sleep(0.05)
    else:
        raise Refusal(503, "not_shared", "the entry has not reached this host yet")
    return (await host.commands.retry_blocked((sight.member.id, how), name, key))[0]


@router.delete("/{name}/{key:path}")
async def delete_entry(host: TheHost, name: str, key: str, caller: Caller, saw: Saw) -> Reply:
    await host.commands.delete_entry(caller.signature, label(name), label(key), saw)
    return Reply({"map": name, "key": key})
