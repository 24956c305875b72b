"""What a journal says of undoing.

The undo of the step at `2#1.~0` is at `2.undo#1.~0`. Its BEGAN holds the `error` that led to it, and `by`, which is
"try" or "run". The first that is by the run also holds, as `ends`, the whole error with which the run will end.
"""

import re
from collections.abc import Iterable

from ..data.errors import Error
from .journal import BEGAN, Record

_IN_UNDO = re.compile(r"\d\.undo\b")  # a branch that is named so follows `parallel.`


def in_undo(place_or_position: str) -> bool:
    return bool(_IN_UNDO.search(place_or_position))


def begins_undo(record: Record) -> bool:
    return record.kind == "undo" and record.mark == BEGAN


def undone_position(undo: Record) -> str:
    return undo.position.replace(".undo#", "#")


def ending_of(records: Iterable[Record]) -> Error | None:
    """If the whole run has begun to be undone, the error with which it then ends."""
    return next((record.value["ends"] for record in records if begins_undo(record) and "ends" in record.value), None)
