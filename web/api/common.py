"""What the API's routes share: the host, pages of a list, and small JSON bodies."""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any, TypeVar
from urllib.parse import quote

from fastapi import Depends, Query, Request

from ...actors.host import Host
from ...engine.data.errors import Refusal
from ...engine.data.values import Json
from ...engine.reading.document import Document, InvalidDocument
from ...engine.reading.model import M, Model, read_label, read_model
from ..base.every_host import EveryHost
from ..base.incoming import Incoming
from ..base.privacy import Sight
from ..base.replies import Reply

T = TypeVar("T")
_MAX_OPTIONS_BYTES = 2**20
_BEFORE_DOTS, _SLASH = "\x1e", "\x1f"  # no name has a control character


async def _host(request: Request) -> Host:
    host: Host = request.app.state.host
    return host


async def _flow_name(name: str) -> str:
    return unicodedata.normalize("NFC", name)


async def _sight(request: Request) -> Sight:
    return Sight(request.app.state.host, request.state.who.member)


async def every_host(request: Request) -> EveryHost:
    """A question to the API may name one `host`, which then answers alone."""
    if not hasattr(request.state, "hosts"):
        may_choose = request.method == "GET" and request.scope["path"].startswith("/api/")
        only = request.query_params.get("host") if may_choose else None
        request.state.hosts = EveryHost(request.app.state.host, await _sight(request), only)
    hosts: EveryHost = request.state.hosts
    return hosts


Hosts = Annotated[EveryHost, Depends(every_host)]
Sees = Annotated[Sight, Depends(_sight)]
TheHost = Annotated[Host, Depends(_host)]
FlowName = Annotated[str, Depends(_flow_name)]


@dataclass
class Page:
    limit: int
    cursor: str | None

    def cut(self, things: Iterable[T], cursor_of: Callable[[T], object]) -> tuple[list[T], str | None]:
        """Gives this page's things, and the next page's cursor if there is one."""
        found = list(islice(things, self.limit + 1))
        return found[: self.limit], str(cursor_of(found[-2])) if len(found) > self.limit else None

    def of(self, things: Iterable[T], view: Callable[[T], Json], cursor_of: Callable[[T], object]) -> Reply:
        found, more = self.cut(things, cursor_of)
        return Reply({"items": [view(thing) for thing in found], "next": more})

    def number(self) -> int | None:
        """The cursor of a list whose items are numbered."""
        if self.cursor and not (self.cursor.isascii() and self.cursor.isdigit() and len(self.cursor) < 19):
            raise Refusal(400, "bad_request", "cursor: pass the 'next' of the page before")
        return int(self.cursor) if self.cursor else None


async def _page(
    limit: Annotated[int, Query(ge=1, le=1000)] = 100, cursor: Annotated[str | None, Query(max_length=200)] = None
) -> Page:
    return Page(limit, label(cursor) if cursor else None)


async def _log_page(
    limit: Annotated[int, Query(ge=1, le=1000)] = 100, cursor: Annotated[str | None, Query(max_length=8000)] = None
) -> Page:
    return Page(limit, cursor)


Paging = Annotated[Page, Depends(_page)]
LogPaging = Annotated[Page, Depends(_log_page)]
"""Its cursor has a number for each host."""


async def body_value(request: Request, limit: int = _MAX_OPTIONS_BYTES) -> Json:
    incoming = Incoming(request.scope, request.receive)
    return incoming.value(await incoming.raw(limit), limit)


async def options(request: Request, model: type[M]) -> M:
    """Reads the body as any input is read, so that curl needs no content type."""
    try:
        return read_model(model, Document(await body_value(request), {}))
    except InvalidDocument as invalid:
        raise Refusal(400, "bad_request", "; ".join(problem.message for problem in invalid.problems)) from None


def takes(model: type[Model] | None = None, media_type: str = "application/json") -> dict[str, Any]:
    """Describes, for OpenAPI, a body that the route reads by itself."""
    return {"requestBody": {"content": {media_type: {"schema": model.model_json_schema() if model else {}}}}}


def one_of(value: str | None, known: Iterable[str], parameter: str) -> list[str]:
    """A filter: the one value that was asked for, or all of them."""
    if value and value.lower() not in known:
        raise Refusal(400, "bad_request", f"{parameter}: must be one of {', '.join(known)}")
    return [value.lower()] if value else list(known)


def flows_named(host: Host, flow: str | None) -> list[str]:
    """A filter on flows, removed ones included."""
    known = host.catalog.known
    return [name for name in ([unicodedata.normalize("NFC", flow)] if flow else known) if name in known]


def known_flows(host: Host, flow: str | None) -> list[str]:
    """For a change, where a mistyped name must not pass for a filter that matches nothing."""
    return flows_named(host, flow) or ([host.catalog.get(flow).record.name] if flow else [])


def in_path(name: str) -> str:
    """Spells a name for `label`. Even when escaped, a browser resolves `..` and the router splits at a slash."""
    return quote(_BEFORE_DOTS * (name in (".", "..")) + name.replace("/", _SLASH), safe="")


def label(text: str) -> str:
    """A device, map, key or signal that a URL names."""
    try:
        return read_label(text.removeprefix(_BEFORE_DOTS).replace(_SLASH, "/"))
    except ValueError as error:
        raise Refusal(400, "bad_request", str(error)) from None


def describe_filter(**wanted: str | None) -> str:
    return " ".join(f"{name}={value}" for name, value in wanted.items() if value) or "all"
