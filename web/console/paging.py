"""Links between a list's pages. A cursor only leads on, so the address carries those of the pages before."""

from collections.abc import Callable
from urllib.parse import quote, unquote

from starlette.datastructures import QueryParams

_MOST_CHARACTERS = 1500  # past this, the way back skips to the first page


def page_links(query: QueryParams, here: Callable[..., str], more: object) -> dict[str, str | None]:
    cursor, trail = query.get("cursor"), query.get("back", "").split()
    onward = [*trail, quote(cursor, safe="")] if cursor else []
    while sum(map(len, onward)) > _MOST_CHARACTERS:
        del onward[0]
    before = unquote(trail[-1]) if trail else None
    return {
        "back": here(cursor=before, back=" ".join(trail[:-1]) or None) if cursor else None,
        "more": here(cursor=more, back=" ".join(onward) or None) if more else None,
    }
