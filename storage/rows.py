"""Stores a dataclass as the list of its fields, so a field that is added later takes its default."""

from collections.abc import Callable
from dataclasses import fields
from operator import attrgetter
from typing import Any


def row_of(record_type: type) -> Callable[[Any], Any]:
    return attrgetter(*(field.name for field in fields(record_type)))
