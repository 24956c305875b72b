"""A home appends its flow's commits to the log. Each append expects the one before it, which is the fence."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress

from ...engine.data.errors import Refusal
from ...engine.data.values import pack
from ...storage.layout import FORMAT
from ...storage.tables import counts
from ..base import clock
from ..state.context import HostContext
from ..state.flow_log import FlowLog, Unsent
from ..state.messages import Permit
from ..transitions.cluster import log_recording
from ..transitions.cluster.log_recording import Cursor
from .jetstream import JetStream, Unanswered, cause_of
from .log_reading import Entry
from .service import Service, woken

LEASE, RENEWAL = 0.7, 0.2
"""As shares of `failover_after`."""
_MOST_BYTES, _HEADER_BYTES = 256 * 1024, 1024
_ENTRY_COST, _LEAST_COST = 4096, 2 * 2**20  # of reading, in bytes
_SNAPSHOT_EVERY_S = 3600  # an idle flow's old entries would keep the stream's files from being freed
_RETRY_S = 0.05


class Fenced(Exception):
    """The log did not end where this host had left it."""


class LogWriter(Service):
    """For one epoch."""

    def __init__(
        self,
        context: HostContext,
        link: Callable[[], JetStream],
        flow: str,
        epoch: int,
        sequence: int,
        last: Entry | None,
    ) -> None:
        super().__init__(context)
        self.epoch = epoch
        self._link, self._flow, self._sequence = link, flow, sequence
        self._whole = bool(last and last.whole)
        self._number, self._sent_at, self._permit = 0, 0.0, 0.0
        self._lease_s = self.cluster.settings.failover_after * LEASE
        self._work, self._woken = asyncio.Event(), False
        self._last_words: tuple[str, bool] | None = None
        self._caught_up = False
        self._snapshot: asyncio.Task[None] | None = None
        self._snapshot_from = self._snapshot_cost = self._cost = 0
        self._snapshot_at = clock.monotonic()

    async def claim(self) -> None:
        await self._append(self._entry())

    def finish(self, to: str, *, closed: bool) -> None:
        """Once nothing more is recorded: appends what is left, and gives up the lease."""
        self._last_words = to, closed
        self._work.set()

    async def write(self, log: FlowLog, cursor: Cursor) -> None:
        """Until it has finished, or raises Fenced."""
        log.wake = self._wake
        self._snapshot = asyncio.create_task(self._take_snapshot(log, cursor))
        try:
            while log.unsent or self._last_words is None:
                self._woken = False
                if log.unsent or self._needs_lease(log):
                    await self._send(log)
                elif self._snapshot_is_due():
                    self._snapshot = asyncio.create_task(self._take_snapshot(log, None))
                else:
                    leased = clock.monotonic() < self._sent_at + self._lease_s
                    await woken(self._work, self._lease_s * RENEWAL / LEASE / 2 if leased else _SNAPSHOT_EVERY_S)
            self._allow(0)
            log.end()
            await self._say_last_words(*self._last_words)
        finally:
            self._snapshot.cancel()
            self._allow(0)
            log.end()

    def _wake(self) -> None:
        """On any thread."""
        if not self._woken:
            self._woken = True
            with suppress(RuntimeError):  # the link has closed
                self.cluster.loop.call_soon_threadsafe(self._work.set)

    def _needs_lease(self, log: FlowLog) -> bool:
        """An idle flow appends nothing."""
        if clock.monotonic() < self._sent_at + self._lease_s * RENEWAL / LEASE:
            return False
        with self.context.store.reading() as tx:
            return log.lease_wanted or bool(counts.get(tx, "runs", self._flow, "running"))

    async def _send(self, log: FlowLog) -> None:
        batch, size = list[Unsent](), 0
        while log.unsent and size < _MOST_BYTES:
            batch.append(log.unsent.popleft())
            size += len(batch[-1].changes)
        ends = any(one.ends_snapshot for one in batch)
        first = await self._append_parts(batch, whole=self._whole or ends)
        self._whole, self._caught_up = self._whole or ends, self._caught_up or ends
        self._cost += size + _ENTRY_COST
        if any(one.begins_snapshot for one in batch):
            self._snapshot_from = first
        if self._caught_up:
            until, wanted = self._sent_at + self._lease_s, log.lease_wanted
            if until > self._permit + self._lease_s / 10:
                self._allow(until)  # before any run hears that it may go on
            log.acknowledge(self._number, until)
            if wanted or ends:
                self.context.mail.mqtt.wake()
        if self._snapshot_is_due():
            self._snapshot = asyncio.create_task(self._take_snapshot(log, None))

    async def _append_parts(self, batch: list[Unsent], *, whole: bool) -> int:
        """Gives the sequence of the first."""
        body = pack([one.changes for one in batch]) if batch else b""
        most = min(_MOST_BYTES, (await self._connected()).most_bytes - _HEADER_BYTES)
        pieces = [body[start : start + most] for start in range(0, len(body) or 1, most)]
        number, sequences = batch[-1].number if batch else self._number, []
        for part, piece in enumerate(pieces):
            entry = self._entry()._replace(part=part, parts=len(pieces), body=piece)
            await self._append(entry._replace(number=number, whole=whole) if part == len(pieces) - 1 else entry)
            sequences.append(self._sequence)
        self._number = number
        return sequences[0]

    async def _say_last_words(self, to: str, closed: bool) -> None:
        whole = self._whole and not closed
        await self._append(
            self._entry()._replace(lease_s=0, to=to if self._caught_up else "", closed=closed, whole=whole)
        )
        if closed:
            await self._trim(self._sequence)

    def _allow(self, until: float) -> None:
        self._permit = self.cluster.permits[self._flow] = until
        self.context.mail.pool.post(Permit(self._flow))

    def _entry(self) -> Entry:
        writer = (self.cluster.name, self.context.store.tag, self.epoch, self._number, self._lease_s)
        return Entry(FORMAT, self._sequence, *writer, self._whole, self.context.run_ids.last, os.urandom(8))

    async def _connected(self) -> JetStream:
        while True:
            with suppress(*Unanswered):
                return self._link()
            await asyncio.sleep(_RETRY_S)

    async def _append(self, entry: Entry) -> None:
        """The lease counts from the first try, since that is the one that may have landed."""
        data, sent_at = pack(entry), clock.monotonic()
        while not (sequence := await self._try(data)):
            await asyncio.sleep(_RETRY_S)
        self._sequence, self._sent_at = sequence, sent_at

    async def _try(self, data: bytes) -> int | None:
        logs = (await self._connected()).logs
        try:
            sequence = await logs.append(self._flow, self._sequence, data)
        except Unanswered as error:
            self.failed(f"write the log of {self._flow}", cause_of(error))
        else:
            self.worked(f"write the log of {self._flow}")
            if sequence:
                return sequence
        try:
            last = await logs.last(self._flow)
        except Unanswered:
            return None
        if last and last.data == data:
            return last.sequence
        if (last.sequence if last else 0) != self._sequence:
            raise Fenced
        return None

    def _snapshot_is_due(self) -> bool:
        """When reading the log would take as long again as reading the snapshot."""
        if self._snapshot and not self._snapshot.done():
            return False
        is_old = clock.monotonic() >= self._snapshot_at + _SNAPSHOT_EVERY_S
        return self._last_words is None and (is_old or self._cost > max(_LEAST_COST, self._snapshot_cost))

    async def _take_snapshot(self, log: FlowLog, cursor: Cursor | None) -> None:
        self._cost, self._snapshot_at, more = 0, clock.monotonic(), True
        while more:
            try:
                cursor, number = await self.commit(log_recording.snapshot_page, log, cursor)
            except Refusal:  # the disk
                await asyncio.sleep(1)
                continue
            if not number:
                return
            while self._number < number:
                await asyncio.sleep(0.002 if self.cluster.in_touch else _RETRY_S)
            more = cursor is not None
        self._snapshot_cost, self._cost = self._cost, 0
        await self._trim(self._snapshot_from)

    async def _trim(self, first: int) -> None:
        with suppress(*Unanswered):  # the next one takes these too
            await self._link().logs.trim(self._flow, first)
