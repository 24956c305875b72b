"""Helpers and methods for maps."""

from typing import Any

from .access import as_key
from .comparison import sort_keys
from .lists import order_of
from .problems import Invalid, wrong_kind
from .registry import helper, method
from .work import ITEM, Work


@helper("default d", per_char=0)
def default(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    """Reached only through `map`; a direct call is compiled, so that it can see an absent value."""
    return default_value if boolean and not value else value


@method("get", per_char=0)
@helper("get", per_char=0)
def get(work: Work, value: dict[str, Any], key: Any, default: Any = None) -> Any:
    return value.get(as_key(work, key), default)


@method("keys")
@helper("keys")
def keys(value: dict[str, Any]) -> list[str]:
    return list(value)


@method("values")
@helper("values")
def values(value: dict[str, Any]) -> list[Any]:
    return list(value.values())


@method("items")
@helper("items")
def items(work: Work, value: dict[str, Any]) -> list[list[Any]]:
    work.spend(3 * ITEM * len(value))
    return [[key, part] for key, part in value.items()]


@helper("dictsort", cost=400)
def dictsort(
    work: Work, value: dict[str, Any], case_sensitive: bool = False, by: str = "key", reverse: bool = False
) -> list[list[Any]]:
    if by not in ("key", "value"):
        raise Invalid("dictsort sorts by key or by value", by)
    pairs = items(work, value)
    order = order_of(work, sort_keys(work, [pair[by == "value"] for pair in pairs], case_sensitive), reverse)
    return [pairs[index] for index in order]


@helper("dict")
def as_map(work: Work, pairs: list[Any] | dict[str, Any] | None = None, /, **named: Any) -> dict[str, Any]:
    work.spend(3 * ITEM * len(pairs or ()))
    if not isinstance(pairs, list):
        return (pairs or {}) | named
    if any(type(pair) is not list or len(pair) != 2 for pair in pairs):
        raise Invalid("dict needs a list of [key, value] pairs")
    work.weigh([key for key, _ in pairs])
    return {as_key(work, key): part for key, part in pairs} | named


@helper("merge combine")
def merge(work: Work, value: list[Any] | dict[str, Any], *others: Any, recursive: bool = False) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for other in [*value, *others] if isinstance(value, list) else [value, *others]:
        if type(other) is not dict:
            raise wrong_kind("merge", "maps", other)
        work.spend(ITEM * (len(other) + 4) + sum(map(len, other)) // 8)
        for key, part in other.items():
            both_maps = recursive and type(part) is type(merged.get(key)) is dict
            merged[key] = merge(work, merged[key], part, recursive=True) if both_maps else part
    return merged
