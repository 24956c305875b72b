"""A run's journal: its records, their positions, and what Retry forgets of them."""

from collections.abc import Iterable
from typing import NamedTuple

from ..data.rows import from_row
from ..data.values import Json, pack, unpack_all

MAX_JOURNAL_BYTES = 64 * 2**20
SHARED_FROM_BYTES = 256

# Marks are stored: never renumber or reuse one.
DONE = 0  # the step's output
FAILED = 1  # its error, with no `try` around it
CAUGHT = 2  # its error, inside a `try`
BEGAN = 3  # what it settled before going on: a condition, a loop's list, a deadline
TURN = 4  # a `while` condition; `number` is the turn
CLOCK = 5  # what now() gave; `number` is the turn
ATTEMPT = 6  # a call that failed and will be tried again; `number` is the attempt
OVERRAN = 7  # no longer written: the host ended a function at its timeout; `number` is the attempt
SIGNALLED = 8  # the signal that a wait took, or that it timed out
AWAITS = 9  # the name of the signal that a wait is for
MASKED = 10  # a secret was taken out of the step's result
OUTAGE = 11  # a call waits for its server, under `on_outage: wait`; `number` counts these


class Record(NamedTuple):
    position: str
    mark: int
    number: int
    kind: str
    at: float
    seconds: float
    value: Json
    shared: list[list[Json]] | None = None
    """Parts of the value that an earlier record holds: each one's index or key (None for all), and that record."""


def position_of(place: str, turns: str, revisit: int) -> str:
    """Names one execution of one step, such as `2.do.0#3.~1`.

    `place` is the step's path in the file, `turns` the turn of each loop around it, and `revisit`
    counts the times that a jump led here again. None of them depends on how branches interleave.
    """
    return f"{place}#{turns}~{revisit}"


def place_of(position: str) -> str:
    return position.partition("#")[0]


def turns_of(position: str) -> list[int]:
    return [int(turn) for turn in position.partition("#")[2].partition("~")[0].split(".") if turn]


def pack_record(record: Record) -> bytes:
    if record.shared:
        record = record._replace(value=_with_parts(record.value, {slot: None for slot, *_ in record.shared}))
    return pack(record)


def pack_records(records: Iterable[Record]) -> bytes:
    return b"".join(map(pack_record, records))


def unpack_records(journal: bytes) -> list[Record]:
    records = [from_row(Record, fields) for fields in unpack_all(journal)]
    if any(record.shared for record in records):
        values: dict[tuple[Json, ...], Json] = {}
        for index, record in enumerate(records):
            if record.shared:
                parts = {slot: values[tuple(holder)] for slot, *holder in record.shared}
                record = records[index] = record._replace(value=_with_parts(record.value, parts))
            values[record[:3]] = record.value
    return records


def _with_parts(value: Json, parts: dict[Json, Json]) -> Json:
    if None in parts:
        return parts[None]
    return value | parts if type(value) is dict else [parts.get(index, part) for index, part in enumerate(value)]


class SharedValues:
    """Knows which record holds each large value. The steps around one give the same object, and only point to it."""

    def __init__(self) -> None:
        self.holders: dict[int, Record] = {}

    def note(self, record: Record) -> None:
        value = record.value
        large = type(value) in (dict, list) or (type(value) is str and len(value) > SHARED_FROM_BYTES)
        if large and record.mark in (DONE, CAUGHT, SIGNALLED):  # Retry forgets a failure on its own
            self.holders.setdefault(id(value), record)

    def pointing_back(self, record: Record) -> Record:
        holders, value = self.holders, record.value
        parts: Iterable[tuple[Json, Json]] = [(None, value)]
        if id(value) not in holders:
            parts = value.items() if type(value) is dict else enumerate(value) if type(value) is list else ()
        shared = [[slot, *holder[:3]] for slot, part in parts if (holder := holders.get(id(part)))]
        return record._replace(shared=shared) if shared else record


def without_failure(records: list[Record]) -> list[Record]:
    """What Retry keeps: all but the uncaught failures and the attempts of calls that have no result."""
    settled = {record.position for record in records if record.mark in (DONE, CAUGHT)}
    return [
        record
        for record in records
        if record.mark != FAILED
        and (record.mark not in (ATTEMPT, OVERRAN, OUTAGE, MASKED) or record.position in settled)
    ]


def start_of_latest_visit(records: list[Record], place: str) -> int | None:
    """The index of the first record of the last time that the step at `place` was reached."""
    position = next((record.position for record in reversed(records) if place_of(record.position) == place), None)
    return next((index for index, record in enumerate(records) if record.position == position), None)
