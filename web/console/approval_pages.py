"""The page behind an approval's link. It loads nothing and links nowhere, so its address goes nowhere else."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from ...actors.host import Host
from ...engine.data.errors import Refusal
from ...engine.data.form_fields import fields_of
from ...engine.data.values import Json
from ...storage.tables.approvals import TOKEN
from ..api import approvals
from ..api.approvals import Question
from ..api.common import TheHost
from ..auth.callers import Caller
from ..base.replies import Reply, refused
from ..forwarding import Elsewhere
from .rendering import HEADERS, templates

router = APIRouter()
_UNKNOWN = "this link is not known. It may be incomplete, or too old"


@router.get("/runs/{run}/approvals/{approval}")
def own_link(host: TheHost, run: str, approval: str, caller: Caller) -> Response:
    """Leads a member who is signed in to their own link, which no list shows."""
    token = approvals.put_to(caller.member.id, host, run, approval).approval.tokens[caller.member.id]
    return RedirectResponse(f"/approvals/{token}", 303, HEADERS)


@router.api_route("/approvals/{token}", methods=["GET", "HEAD"])
async def approval_page(request: Request, host: TheHost, token: str) -> Response:
    return _show(request, 200, *await _open(request, host, token))


@router.post("/approvals/{token}")
async def answer(request: Request, host: TheHost, token: str) -> Response:
    question, person = await _open(request, host, token)
    sent = await approvals.read_answer(request, question)
    try:
        question = await approvals.decide(host, question, (person, "link"), sent, form=approvals.is_form(request))
    except Refusal as refusal:
        if _wants_json(request):
            raise
        return _show(request, refusal.status, *await _open(request, host, token), sent, refusal)
    return _show(request, 200, question, person, sent)


def is_link(request: Request) -> bool:
    return bool(request.scope["path"].startswith("/approvals/"))


def link_refused(request: Request, refusal: Refusal) -> Response:
    return refused(refusal) if _wants_json(request) else _page(refusal.status, asked=None, refusal=refusal)


async def _open(request: Request, host: Host, token: str) -> tuple[Question, str]:
    if not (ids := TOKEN.fullmatch(token)):
        raise Refusal(404, "not_found", _UNKNOWN)
    try:
        if "forwarded" not in request.scope and (holder := await host.cluster.holder("run", ids["run"])):
            raise Elsewhere(holder)
    except Refusal as refusal:  # its reader is no member, and is told no host's name
        if refusal.status == 404:
            raise Refusal(404, "not_found", _UNKNOWN) from None
        raise Refusal(503, refusal.code, "this link's server may be down; try again later") from None
    question = approvals.find(host, ids["run"], ids["approval"])
    if not question or not (person := question.approval.holder(token)):
        raise Refusal(404, "not_found", _UNKNOWN)
    if "@" not in person and person not in host.catalog.settings.roster:
        raise Refusal(403, "forbidden", "this link was for someone who is no longer a member")
    return question, person


def _wants_json(request: Request) -> bool:
    return any("application/json" in request.headers.get(name, "").lower() for name in ("accept", "content-type"))


def _show(
    request: Request, status: int, question: Question, person: str, sent: Json = None, refusal: Refusal | None = None
) -> Response:
    if _wants_json(request):
        return Reply(question.view(), status, {"cache-control": "no-store"})
    fields, over = fields_of(question.approval.fields), approvals.OVER.get(question.status)
    return _page(status, asked=question.view(), person=person, fields=fields, sent=sent, refusal=refusal, over=over)


@cache
def _style() -> tuple[str, dict[str, str]]:
    """It stands in the page, so that a proxy need only let /approvals/ through."""
    style = (Path(__file__).parent / "static" / "approval.css").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return style, HEADERS | {
        "content-security-policy": f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
        "referrer-policy": "no-referrer",
        "x-robots-tag": "noindex",
    }


def _page(status: int, **content: Any) -> Response:
    style, headers = _style()
    page = templates.get_template("approval.html").render(style=style, **content)
    return HTMLResponse(page.encode(errors="replace"), status, headers)
