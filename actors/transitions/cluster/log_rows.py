"""Which rows of the store are part of a replicated flow. What can be worked out from them, such as an index, is not."""

from collections.abc import Iterator
from typing import NamedTuple

from ....engine.data.rows import from_row
from ....engine.data.values import unpack
from ....engine.records.runs import STATUSES, Run
from ....storage.layout import OF_A_RUN, Table, prefix
from ....storage.store import Tx
from ....storage.tables import batches, envelopes
from ....storage.tables.notification_outbox import Delivery

LOGGED = tuple(status for status in STATUSES if status != "completed")
"""A run that completes leaves the log, and stays on its host."""
BY_RUN = (Table.RUNS, Table.INPUTS, Table.STOPPED)
UNDER_RUN = (Table.JOURNALS, Table.LABELS, Table.BATCHES, *OF_A_RUN)
UNDER_FLOW = (
    *(Table.VERSIONS, Table.MEMORY, Table.TIMERS, Table.STATUSES),
    *(Table.KEYS, Table.SCHEDULES, Table.GUARDS, Table.DEDUPE),
)
COMMANDS = (Table.DEVICE_COMMANDS, Table.TOPIC_MESSAGES)
OUTBOXES = (Table.ENVELOPES, Table.NOTIFICATION_OUTBOX, *COMMANDS)
TABLES = {*BY_RUN, *UNDER_RUN, *UNDER_FLOW, *OUTBOXES, Table.DEAD_LETTERS, Table.ANSWERS}

DROP, BEGIN, BEGIN_AFTER_GAP, END = "drop run", "begin snapshot", "begin snapshot after a gap", "end snapshot"
"""What a change may have in place of a table."""


class Change(NamedTuple):
    """Kept in the log by position."""

    run: str
    """Empty for a row of the flow itself."""
    table: str
    key: bytes = b""
    value: bytes | None = None
    """None deletes the row."""


State = dict[str, dict[tuple[str, bytes], bytes]]
"""A whole flow: the rows of each run, by table and key, and under "" those of the flow itself."""


def of_run(tx: Tx, run: Run) -> Iterator[Change]:
    own, start = run.id.encode(), prefix(run.id)
    places = [(table, own) for table in BY_RUN] + [(Table.DEAD_LETTERS, one.encode()) for one in [run.letter] if one]
    places += [(Table.INPUTS, one.encode()) for one in batches.messages(tx, run.id)] if run.gathering else []
    for table, key in places:
        if (value := tx.get(table, key)) is not None:
            yield Change(run.id, table, key, value)
    for table in UNDER_RUN:
        yield from (Change(run.id, table, start + rest, value) for rest, value in tx.scan(table, start))
    yield from answer_of(tx, run.id)


def answer_of(tx: Tx, run: str) -> Iterator[Change]:
    """It is the flow's, because it outlasts its run."""
    if value := tx.get(Table.ANSWERS, prefix(run)):
        yield Change("", Table.ANSWERS, prefix(run), value)


def place_of(table: Table, key: bytes, value: bytes) -> tuple[str | None, bytes]:
    """For a row of a flow or an outbox: its flow, and its key in the log."""
    if table == Table.ENVELOPES:
        return envelopes.split(key.partition(b"\0")[0].decode())[1], key
    if table == Table.NOTIFICATION_OUTBOX:
        return from_row(Delivery, unpack(value)).flow, key
    if table in COMMANDS:  # each host numbers a device's commands in its own way
        command = unpack(value)
        return command["flow"], command["command"].encode()
    return key.partition(b"\0")[0].decode(), key


def candidates(tx: Tx, flow: str, table: Table, after: bytes | None = None) -> Iterator[tuple[bytes, bytes]]:
    """The rows of a table that may be the flow's, with their whole keys."""
    start = prefix(flow) if table in UNDER_FLOW else b""
    return ((start + rest, value) for rest, value in tx.scan(table, start, after=after and after[len(start) :]))
