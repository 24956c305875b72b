"""The inbox, the audit log and the hosts."""

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from ...actors.host import Host
from ...storage.tables import logs
from ..api.approvals import waiting_for
from ..api.common import Paging, Sees, TheHost
from ..auth.callers import Caller
from ..base.replies import Reply
from ..base.views import entry_view
from .inbox import Row, grouped, row_view
from .rendering import render

router = APIRouter()
_MOST_URGENT = 50


@router.get("/inbox")
async def inbox_page(request: Request, host: TheHost, caller: Caller, page: Paging, sight: Sees) -> Response:
    waiting, silent = await waiting_for(host, caller.member.id)
    rows, newest = await run_in_threadpool(_inbox_of, host, caller.member.id)
    before = page.number()
    urgent = [row for row in rows if row["state"] == "critical"][:_MOST_URGENT]
    rest = (row for row in rows if (before is None or row["id"] < before) and row not in urgent)
    found, more = page.cut(rest, lambda row: row["id"])
    return render(
        request,
        "inbox.html",
        urgent=[row_view(sight, row) for row in urgent],
        entries=[row_view(sight, row) for row in found],
        newest=newest,
        more=more,
        waiting=waiting,
        silent=silent,
    )


def _inbox_of(host: Host, member: str) -> tuple[list[Row], int]:
    with host.store.reading() as tx:
        return grouped(tx, member), logs.newest_id(tx, member)


@router.post("/inbox/read")
async def mark_read(host: TheHost, caller: Caller, up_to: int = 0) -> Reply:
    """What came after the entry `up_to` was not on the page, and stays unread."""
    await host.commands.mark_read(caller.member.id, up_to)
    return Reply({})


@router.get("/audit")
def audit_page(request: Request, host: TheHost, page: Paging, sight: Sees) -> Response:
    with host.store.reading() as tx:
        found, more = page.cut(logs.AUDIT.newest(tx, page.number()), lambda entry: entry["id"])
    return render(request, "audit.html", entries=[sight.audit(entry_view(entry)) for entry in found], more=more)


@router.get("/hosts")
async def hosts_page(request: Request, host: TheHost) -> Response:
    return render(request, "hosts.html", hosts=host.cluster.hosts())
