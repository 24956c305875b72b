"""The inbox, the audit log and the hosts."""

from itertools import islice

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from ...actors.host import Host
from ...storage.tables import logs
from ..api.approvals import waiting_for
from ..api.common import Hosts, LogPaging, TheHost
from ..api.logs import log_page
from ..auth.callers import Caller
from ..base.every_host import question
from ..base.merging import Row, page_by_time, read_numbers, write_numbers
from ..base.privacy import Sight
from ..base.replies import Reply
from .inbox import grouped, row_view
from .rendering import render

router = APIRouter()
_MOST_URGENT = 50


@router.get("/inbox")
async def inbox_page(request: Request, host: TheHost, hosts: Hosts, caller: Caller, page: LogPaging) -> Response:
    waiting, silent = await waiting_for(host, caller.member.id)
    before = read_numbers(page.cursor, hosts.own)
    parts = await run_in_threadpool(hosts.ask, inbox_rows, before, page.limit + 1)
    urgent, _ = page_by_time({name: part["urgent"] for name, part in parts.items()}, {}, _MOST_URGENT * len(parts))
    found, more = page_by_time({name: part["rest"] for name, part in parts.items()}, before, page.limit)
    return render(
        request,
        "inbox.html",
        urgent=urgent,
        entries=found,
        newest=write_numbers({name: part["newest"] for name, part in parts.items()}),
        more=more,
        waiting=waiting,
        silent=silent,
    )


@question
def inbox_rows(host: Host, sight: Sight, before: dict[str, int], most: int) -> Row:
    with host.store.reading() as tx:
        rows, newest = grouped(tx, sight.member.id), logs.newest_id(tx, sight.member.id)
    urgent = [row for row in rows if row["state"] == "critical"][:_MOST_URGENT]
    rest = (row for row in rows if row["id"] < before.get(host.cluster.name, newest + 1) and row not in urgent)
    return {
        "urgent": [row_view(sight, row) for row in urgent],
        "rest": [row_view(sight, row) for row in islice(rest, most)],
        "newest": newest,
    }


@question
async def mark_inbox_read(host: Host, sight: Sight, up_to: dict[str, int]) -> None:
    await host.commands.mark_read(sight.member.id, up_to.get(host.cluster.name, 0))


@router.post("/inbox/read")
async def mark_read(hosts: Hosts, up_to: str = "") -> Reply:
    """What came after the entry `up_to` was not on the page, and stays unread."""
    await hosts.change(mark_inbox_read, read_numbers(up_to, hosts.own, "up_to"))
    return hosts.reply({})


@router.get("/audit")
def audit_page(request: Request, hosts: Hosts, page: LogPaging) -> Response:
    found, more = log_page(hosts, page, "audit")
    return render(request, "audit.html", entries=found, more=more)


@router.get("/hosts")
async def hosts_page(request: Request, host: TheHost) -> Response:
    return render(request, "hosts.html", hosts=host.cluster.hosts())
