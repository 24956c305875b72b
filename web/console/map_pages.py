"""The list of maps, and one map's entries with the missing keys that block runs."""

from urllib.parse import quote

from fastapi import APIRouter, Request
from starlette.responses import RedirectResponse, Response

from ...engine.data.errors import Refusal
from ...engine.data.preconditions import etag_of
from ...engine.data.values import Json, dump_json
from ...storage.tables import maps
from ..api.common import Hosts, Paging, TheHost, label
from ..base.merging import added, added_rows
from .missing_keys import blocking_maps, missing_keys_here
from .rendering import render

router = APIRouter()
_MOST_KEYS = 50


def _form(key: str, found: list[Json]) -> dict[str, Json]:
    """Text that a field would not give back as it is goes in as JSON."""
    value = found[0] if found else ""
    plain = isinstance(value, str) and value.isprintable() and (bool(value.strip()) or not found)
    return {
        "key": key,
        "value": value if plain else dump_json(value),
        "json": not plain,
        "tag": etag_of(value) if found else "",
    }


@router.get("/maps")
def maps_page(request: Request, host: TheHost, hosts: Hosts, page: Paging, name: str = "") -> Response:
    if name:
        if "/" in name or name in (".", ".."):
            raise Refusal(400, "bad_request", "a map's name cannot have a slash, or be . or ..")
        return RedirectResponse(f"/maps/{quote(label(name), safe='')}", 303)
    with host.store.reading() as tx:
        names, more = page.cut(maps.names(tx, page.cursor), str)
    blocking = added(hosts.ask(blocking_maps).values())
    first = [] if page.cursor else blocking
    listed = sorted({*names, *first}, key=lambda found: (found not in blocking, found))
    return render(request, "maps.html", names=listed, blocking=blocking, more=more)


@router.get("/maps/{name}")
def map_page(request: Request, host: TheHost, hosts: Hosts, name: str, page: Paging, key: str = "") -> Response:
    name = label(name)
    blocking = added_rows(added(hosts.ask(missing_keys_here, name, _MOST_KEYS + 1).values()), ["key"], ["runs", "more"])
    with host.store.reading() as tx:
        entries, more = page.cut(maps.entries(tx, name, page.cursor), lambda entry: entry[0])
        form = _form(key, maps.get(tx, name, label(key)) if key else [])
    return render(
        request,
        "map.html",
        name=name,
        entries=[(key, value, etag_of(value)) for key, value in entries],
        more=more,
        blocking=blocking[:_MOST_KEYS],
        more_blocking=len(blocking) > _MOST_KEYS,
        form=form,
    )
