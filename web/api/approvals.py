"""Approvals: what waits for a member, and the way to a decision for members and links alike."""

import asyncio
import time
from typing import NamedTuple

from fastapi import APIRouter, Request

from ...actors.host import Host
from ...actors.ingress.offer import check_open
from ...engine.data.errors import Refusal
from ...engine.data.form_fields import fields_of, read_form
from ...engine.data.json_schema import JsonSchema
from ...engine.data.values import Json
from ...storage.tables import approvals, runs
from ...storage.tables.approvals import Approval
from ..auth.callers import Caller
from ..base.replies import Reply
from ..base.views import stored_run, when
from .common import Paging, TheHost, body_value, takes

router = APIRouter(prefix="/api", tags=["approvals"])
OVER = {
    "timed_out": "the time for a decision has run out",
    "cancelled": "this request was cancelled",
    "withdrawn": "this request was withdrawn",
}


class Question(NamedTuple):
    approval: Approval
    flow: str
    status: str

    def view(self) -> dict[str, Json]:
        """For those who were asked. It has no token, and nothing that another of them typed."""
        asked, output = self.approval, self.approval.output or {}
        return {
            **{name: getattr(asked, name) for name in ("id", "run", "text", "choices", "fields")},
            **{"flow": self.flow, "status": self.status, "at": when(asked.at), "times_out_at": when(asked.deadline)},
            **{"choice": output.get("choice"), "by": output.get("by"), "closed_at": when(asked.closed_at)},
        }

    def refuse_if_over(self) -> None:
        if self.status != "waiting":
            facts = {name: fact for name, fact in self.view().items() if name in ("choice", "by")}
            message = OVER.get(self.status) or f"{facts['by']} has already decided: {facts['choice']}"
            raise Refusal(409, "approval_over", message, **facts)


def find(host: Host, run: str, approval: str) -> Question | None:
    with host.store.reading() as tx:
        if not (asked := approvals.get(tx, run, approval)):
            return None
        its_run = stored_run(tx, run)
        return Question(asked, its_run.flow, approvals.status(tx, its_run, asked, time.time()))


def put_to(member: str, host: Host, run: str, approval: str) -> Question:
    if not (question := find(host, run, approval)):
        raise Refusal(404, "not_found", "there is no such approval")
    if member not in question.approval.tokens:
        raise Refusal(403, "forbidden", "only those who were asked may decide")
    return question


async def read_answer(request: Request, question: Question) -> dict[str, Json]:
    sent = await body_value(request, request.app.state.host.catalog.known[question.flow].limits.message_size)
    return sent if isinstance(sent, dict) else {}


def is_form(request: Request) -> bool:
    return "form" in request.headers.get("content-type", "").partition(";")[0].lower()


async def decide(host: Host, question: Question, by: tuple[str, str], sent: dict[str, Json], *, form: bool) -> Question:
    asked = question.approval
    question.refuse_if_over()
    check_open(host)
    if (choice := sent.get("choice")) not in asked.choices:
        raise Refusal(400, "bad_choice", f"choice: must be one of {', '.join(asked.choices)}")
    data = await asyncio.to_thread(_data, asked, sent, form)
    try:
        await host.commands.decide(by, asked.run, asked.id, choice, data)
    except Refusal:
        (find(host, asked.run, asked.id) or question).refuse_if_over()  # another was quicker
        raise
    return find(host, asked.run, asked.id) or question


def _data(asked: Approval, sent: dict[str, Json], form: bool) -> dict[str, Json]:
    fields, data = fields_of(asked.fields), {name: value for name, value in sent.items() if name != "choice"}
    names = {field.name for field in fields}
    if data.keys() == {"data"} and "data" not in names and isinstance(data["data"], dict):
        data = data["data"]
    elif form:
        data = read_form(fields, data)
    unknown = [{"field": name[:60], "why": "the form has no such field"} for name in data if name not in names]
    if misfits := unknown[:20] or (asked.fields and JsonSchema(asked.fields).misfits(data)):
        raise Refusal(422, "invalid_input", "the answer does not fit the form, so nothing was decided", fields=misfits)
    return data


async def waiting_here(host: Host, member: str) -> list[dict[str, Json]]:
    def look() -> list[dict[str, Json]]:
        with host.store.reading() as tx:
            return [
                Question(asked, run.flow, "waiting").view()
                for run in filter(None, (runs.get(tx, one) for one in approvals.asking(tx, member)))
                for asked in approvals.waiting(tx, run, time.time())
                if member in asked.tokens and run.flow not in host.cluster.stale_flows()
            ]

    return await asyncio.to_thread(look)


async def waiting_for(host: Host, member: str) -> tuple[list[dict[str, Json]], list[str]]:
    """Oldest first, from every host; and the hosts that did not answer."""
    others = await host.cluster.ask_all("approvals", member, timeout_s=5)
    found = [*await waiting_here(host, member), *(view for views in others.values() for view in views)]
    silent = [str(one["name"]) for one in host.cluster.hosts() if not one["this"] and one["name"] not in others]
    return sorted(found, key=_place), silent


def _place(view: dict[str, Json]) -> str:
    return f"{view['id']}{view['run']}"


@router.get("/approvals")
async def list_approvals(host: TheHost, caller: Caller, page: Paging) -> Reply:
    """What waits for the caller's decision, oldest first."""
    views, silent = await waiting_for(host, caller.member.id)
    items, more = page.cut((view for view in views if _place(view) > (page.cursor or "")), _place)
    return Reply({"items": items, "next": more} | ({"unreachable": silent} if silent else {}))


@router.post("/runs/{run}/approvals/{approval}", openapi_extra=takes())
async def decide_approval(host: TheHost, run: str, approval: str, caller: Caller, request: Request) -> Reply:
    """Takes `{choice, data}` from a member who was asked, whatever their role."""
    question = put_to(caller.member.id, host, run, approval)
    sent = await read_answer(request, question)
    return Reply((await decide(host, question, caller.signature, sent, form=is_form(request))).view())
