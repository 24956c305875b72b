"""Renders a page, with what every page shows and the headers that keep users' text from being anything else."""

import json
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.responses import HTMLResponse, RedirectResponse, Response

from ...actors.host import Host
from ...actors.state import tags
from ...engine.data.errors import Refusal
from ...engine.data.units import format_duration
from ...engine.data.values import Json, as_text
from ...engine.settings.members import ROLES, Member
from ...engine.steps.label import shown
from ...storage.tables import labels, logs, runs
from ..api.common import every_host, in_path
from ..api.stop import stop_view
from ..base.every_host import question
from ..base.privacy import Sight
from .diagram import caught_in
from .paging import page_links

HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
_MOST_CHARACTERS = 100_000
_LABELS_IN_A_ROW = 4


def _pretty(value: Json) -> str:
    """Spelled here, never in the browser, whose numbers would round a long integer."""
    compact = as_text(value)
    if len(compact) > _MOST_CHARACTERS:
        return f"{compact[:_MOST_CHARACTERS]}… (cut here; the API has all of it)"
    return json.dumps(value, indent=2, ensure_ascii=False)


def _took(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
    return f"{seconds:.1f} s" if seconds < 120 else format_duration(round(seconds / 60) * 60)


templates = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals["caught_in"] = caught_in
templates.filters.update(
    pretty=_pretty,
    text=as_text,
    took=_took,
    segment=lambda name: quote(str(name), safe=""),
    named=in_path,
    number="{:,}".format,
    counted=lambda number, noun: f"{number:,} {noun}{'' if number == 1 else 's'}",
)


@question
def unread_messages(host: Host, sight: Sight) -> int:
    with host.store.reading() as tx:
        return logs.unread(tx, sight.member.id)


async def count_unread(request: Request) -> None:
    """Stands before every page. In a cluster, this also finds the hosts that do not answer."""
    if request.app.state.host.cluster.name and request.method == "GET" and getattr(request.state, "who", None):
        request.state.unread = sum((await (await every_host(request)).gather(unread_messages)).values())


def _unread(request: Request, member: Member) -> int:
    host = request.app.state.host
    return getattr(request.state, "unread", 0) or unread_messages(host, Sight(host, member))


def _labels(host: Host, run: dict[str, Json]) -> list[tuple[str, str]]:
    """For a row, whose view says whether its reader may see them."""
    if (found := run.get("labels")) is None:
        with host.store.reading() as tx:
            stored = None if run.get("hidden") else runs.get(tx, run.get("run") or run["id"])
            found = shown(labels.of_run(tx, stored, _LABELS_IN_A_ROW + 1)) if stored else {}
    return [(name, one) for name, values in found.items() for one in ([values] if isinstance(values, str) else values)]


def render(request: Request, template: str, status: int = 200, /, **content: Any) -> Response:
    def here(**changes: object) -> str:
        """This page's address, with its query changed. None removes a name."""
        query = {name: value for name, value in (dict(request.query_params) | changes).items() if value is not None}
        return quote(request.scope["path"]) + (f"?{urlencode(query)}" if query else "")

    who, sessions = getattr(request.state, "who", None), request.app.state.sessions
    stop_tag = tags.stop(request.app.state.host.flags.stop).etag  # read first, so that it is never newer than the page
    page = templates.get_template(template).render(
        member=who and who.member,
        may={may.name.lower() for may in ROLES[who.member.role]} if who else set(),
        stop=stop_view(request.app.state.host) if who else None,
        stop_tag=stop_tag,
        faults=request.app.state.host.faults.view() if who else [],
        cluster=request.app.state.host.cluster.view() if who else None,
        unread=_unread(request, who.member) if who else 0,
        missing=request.state.hosts.missing() if hasattr(request.state, "hosts") else {},
        labels_of=partial(_labels, request.app.state.host),
        csrf=request.scope.get("forwarded", {}).get("csrf")
        or sessions.csrf_token(request.cookies.get(sessions.cookie_name, "")),
        section=request.scope["path"].split("/")[1] or "flows",
        here=here,
        page_links=lambda more: page_links(request.query_params, here, more),
        **content,
    )
    return HTMLResponse(page.encode(errors="replace"), status, HEADERS)


def is_page(request: Request) -> bool:
    """Whether a browser is asking to show this."""
    wants_html = "text/html" in request.headers.get("accept", "")
    return wants_html and request.method == "GET" and not request.scope["path"].startswith("/api/")


def refusal_page(request: Request, refusal: Refusal) -> Response:
    if refusal.status == 401:
        query = request.scope["query_string"].decode("latin-1")
        wanted = quote(request.scope["path"]) + (f"?{query}" if query else "")
        return RedirectResponse("/login?" + urlencode({"next": wanted}), 303)
    return render(request, "refused.html", refusal.status, refusal=refusal)
