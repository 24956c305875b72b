"""Makes one answer of the hosts' parts: figures are added, and lists are merged in their own order."""

import heapq
from collections.abc import Iterable
from itertools import islice
from typing import Any

from ...engine.data.errors import Refusal

Row = dict[str, Any]


def added(parts: Iterable[Any]) -> Any:
    """Adds numbers, joins lists, and does the same inside maps. Of anything else, the first that is set stands."""
    first, *rest = given = [part for part in parts if part is not None] or [None]
    if not rest:
        return first
    if isinstance(first, dict):
        names = dict.fromkeys(name for part in given for name in part)
        return {name: added(part.get(name) for part in given) for name in names}
    if isinstance(first, list | tuple):
        return [item for part in given for item in part]
    return any(given) if isinstance(first, bool) else sum(given) if isinstance(first, int) else first


def added_rows(rows: Iterable[Row], same: Iterable[str], figures: Iterable[str]) -> list[Row]:
    """Rows that agree in the fields `same` become the first of them, with their `figures` added."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(repr([row.get(name) for name in same]), []).append(row)
    return [
        group[0] | {name: added(row.get(name) for row in group) for name in figures if name in group[0]}
        for group in groups.values()
    ]


def _order(place: str) -> tuple[bool, str]:
    return not place[0].isalnum(), place  # a search's exact matches are marked, and come first


def page_by_id(parts: dict[str, Any], limit: int) -> tuple[list[Row], str | None]:
    """Of pages of `found` (each a place and a row) and `next`. Ids sort alike everywhere, so one cursor serves all."""
    # Past the point at which one host stopped looking, its next page may have something to put between.
    reached = max((part["next"] for part in parts.values() if part["next"]), key=_order, default=None)
    rows: dict[str, Row] = {}
    for host, part in parts.items():
        for place, row in part["found"]:
            is_better = place not in rows or (row.get("ended_at") or "") > (rows[place].get("ended_at") or "")
            if is_better and (not reached or _order(place) >= _order(reached)):
                rows[place] = row | {"host": host} if host else row
    places = sorted(rows, key=_order, reverse=True)
    return [rows[place] for place in places[:limit]], places[limit - 1] if len(places) > limit else reached


def read_numbers(text: str | None, own: str, parameter: str = "cursor") -> dict[str, int]:
    """Each host numbers its own entries, so a place in a log is `a:12,b:7`, or on a single host `12`."""
    pairs = [one.rpartition(":") for one in text.split(",")] if text else []
    if not all(number.isascii() and number.isdigit() and len(number) < 19 for _, _, number in pairs) or (
        not own and any(host for host, _, _ in pairs)
    ):
        raise Refusal(400, "bad_request", f"{parameter}: pass the 'next' of the page before")
    return {host or own: int(number) for host, _, number in pairs}


def write_numbers(numbers: dict[str, int]) -> str:
    return ",".join(f"{host}:{number}" if host else str(number) for host, number in numbers.items())


def page_by_time(parts: dict[str, list[Row]], before: dict[str, int], limit: int) -> tuple[list[Row], str | None]:
    """Of each host's newest entries before its number, one more than `limit` if it has them."""
    logs = ([entry | {"host": host} for entry in part] if host else part for host, part in parts.items())
    found = list(islice(heapq.merge(*logs, key=lambda entry: entry["at"], reverse=True), limit + 1))
    reached = before | {entry.get("host", ""): entry["id"] for entry in found[:limit]}
    return found[:limit], write_numbers(reached) if len(found) > limit else None
