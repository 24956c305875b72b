"""The entries of a replicated flow's log, and the state that they add up to."""

from typing import NamedTuple

from ...engine.data.rows import from_row
from ...engine.data.values import unpack
from ...storage.layout import FORMAT
from ..transitions.cluster import log_rows
from ..transitions.cluster.log_rows import State
from .log_stream import LogStream, Stored


class Entry(NamedTuple):
    """Kept in the log by position. The last one alone tells who has the flow."""

    format: int
    after: int
    """The sequence of the entry before."""
    host: str
    store: str
    epoch: int
    number: int
    lease_s: float
    """From when it was sent, its host may act for so long."""
    whole: bool
    """The log holds a whole snapshot."""
    last_id: str
    nonce: bytes
    """Tells it from a twin that a copy of the same store would send."""
    to: str = ""
    """The host to which the flow is handed."""
    closed: bool = False
    """The flow is no longer replicated."""
    part: int = 0
    parts: int = 1
    body: bytes = b""
    """Its parts together are a list with the changes of each commit. They count only once all are there."""

    @property
    def owner(self) -> str:
        return self.to or self.host


def entry_in(stored: Stored) -> Entry:
    return from_row(Entry, unpack(stored.data))


class LogReader:
    def __init__(self, flow: str) -> None:
        self.flow = flow
        self._start_over()

    def _start_over(self) -> None:
        self.sequence = self._epoch = 0
        self.state: State | None = None
        self.too_new = False
        """A later release wrote something that this one would lose."""
        self._snapshot: State | None = None
        self._after_gap = False
        self._parts: list[bytes] = []

    async def read_to(self, logs: LogStream, sequence: int) -> None:
        while self.sequence < sequence and (stored := await logs.next(self.flow, self.sequence)):
            entry = entry_in(stored)
            if entry.after != self.sequence:  # it was trimmed, so a snapshot follows
                self._start_over()
            self._take(entry)
            self.sequence = stored.sequence

    def _take(self, entry: Entry) -> None:
        self.too_new |= entry.format > FORMAT
        if entry.epoch != self._epoch:
            self._epoch, self._snapshot = entry.epoch, None
        if entry.closed:
            self.state = None
        self._parts = [*self._parts[: entry.part], entry.body]
        if len(self._parts) == entry.parts and entry.body and not self.too_new:
            for changes in unpack(b"".join(self._parts)):
                for change in unpack(changes):
                    self._apply(*change[:4])

    def _apply(self, run: str, table: str, key: bytes, value: bytes | None) -> None:
        if table in (log_rows.BEGIN, log_rows.BEGIN_AFTER_GAP):
            self._snapshot, self._after_gap = {}, table == log_rows.BEGIN_AFTER_GAP
        elif table == log_rows.END:
            if self._snapshot is not None:
                self.state, self._snapshot = self._snapshot, None
        elif table != log_rows.DROP and table not in log_rows.TABLES:
            self.too_new = True
        else:
            for state in (self._snapshot, None if self._after_gap and self._snapshot is not None else self.state):
                if state is None:
                    continue
                if table == log_rows.DROP:
                    state.pop(run, None)
                elif value is None:
                    state.get(run, {}).pop((table, key), None)
                else:
                    state.setdefault(run, {})[table, key] = value
