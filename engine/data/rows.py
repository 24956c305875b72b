"""Records that are stored or sent as a list of their fields.

A field is only ever added at the end, with a default. So a shorter row takes the defaults, and a longer one keeps the
fields that this version does not know, also when it is changed and written again.
"""

from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, make_dataclass
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def from_row(kind: type[T], row: Sequence[Any]) -> T:
    """`kind` is a dataclass, a Struct or a NamedTuple."""
    record: T = _wide_enough(kind, len(row))(*row)  # type: ignore[arg-type]
    return record


def as_row(record: Any) -> Any:
    """For a dataclass or a Struct. A NamedTuple is its own row."""
    return _getter(record.__class__)(record)


@cache
def _getter(kind: Any) -> Callable[[Any], Any]:
    if issubclass(kind, msgspec.Struct):
        return msgspec.structs.astuple
    return attrgetter(*(field.name for field in fields(kind)))


@cache
def _wide_enough(kind: Any, width: int) -> Any:
    name, known = kind.__name__, len(kind.__match_args__)
    if width <= known:
        return kind
    unknown: list[Any] = [(f"unknown_{index}", Any, None) for index in range(known, width)]
    if issubclass(kind, msgspec.Struct):
        return msgspec.defstruct(name, unknown, bases=(kind,))
    if is_dataclass(kind):
        return make_dataclass(name, unknown, bases=(kind,), frozen=kind.__dataclass_params__.frozen)  # type: ignore[arg-type, union-attr]

    def replace(record: Any, **changes: Any) -> Any:
        return type(record)(*kind(*record[:known])._replace(**changes), *record[known:])

    return type(name, (kind,), {"__new__": lambda cls, *row: tuple.__new__(cls, row), "_replace": replace})
