"""Envelopes leave the outbox for JetStream, and JetStream for another host's store.

Each step may be repeated. An envelope is still opened once: the first host to claim it is the only one that may, and
that host's store remembers it.
"""

import asyncio
from typing import Any

from nats.aio.msg import Msg
from nats.errors import Error as NatsError
from nats.js import api

from ...engine.data.errors import Refusal
from ...engine.data.rows import from_row
from ...storage.tables import envelopes
from ...storage.tables.envelopes import Envelope
from ..state.context import HostContext
from ..transitions.cluster import inbox
from .jetstream import RECENT_S, REDELIVERY_S, TIMEOUT_S, JetStream
from .passing_on import PassingOn
from .replication import Replication
from .service import Service, all_of, key_for

_MOST_AT_ONCE, _MOST_BYTES = 128, 256 * 1024
_FETCHED_AT_ONCE = 16  # few, so that a burst is spread over the hosts
_FETCH_TIMEOUT_S, _BATCH_TIMEOUT_S = 2, 0.1


class Sender(Service):
    def __init__(self, context: HostContext, rows: Replication, passing_on: PassingOn) -> None:
        super().__init__(context)
        self._replication, self._passing_on = rows, passing_on

    async def send(self, jetstream: JetStream) -> None:
        with self.context.store.reading() as tx:
            destinations = envelopes.destinations(tx)
        if destinations:
            await self._replication.push(jetstream)  # an envelope must not arrive before its flow can be known
            if any(await all_of(self._send_some(jetstream, destination) for destination in destinations)):
                self.cluster.wakeups["send"].set()

    async def _send_some(self, jetstream: JetStream, destination: str) -> bool:
        target, source = envelopes.split(destination)
        kind, _, name = target.partition(" ")
        host = self.cluster.homes.get(name) if kind == "flow" else name
        log = self.cluster.logs.get(source)
        if host is None or (log and not log.live):
            return False  # until the flow has a home
        if not (batch := self._next_batch(destination)):
            return False
        if log:
            await asyncio.wrap_future(self.context.kept(log))
        firsts = await all_of(_first_run(jetstream, envelope) for envelope in batch)
        fresh = [envelope for envelope, first in zip(batch, firsts, strict=True) if not first]
        if target == envelopes.ANY_HOST:
            await all_of(_publish(jetstream, None, [envelope]) for envelope in fresh)
        elif kind == "flow" and self._goes_into_log(name, fresh):
            if not await self._reaches_home(name, fresh):
                return False
        elif fresh and target != envelopes.THIS_HOST:
            await _publish(jetstream, host, fresh)  # as one message, which keeps their order
        await self.commit(inbox.settle, destination, list(zip(batch, firsts, strict=True)))
        return True

    def _goes_into_log(self, flow: str, batch: list[Envelope]) -> bool:
        """A flow that was on the move when it became replicated must first arrive."""
        deployed = self.context.catalog.known.get(flow)
        return bool(deployed and self.cluster.replicates(deployed)) and all(one.kind != "flow" for one in batch)

    async def _reaches_home(self, flow: str, batch: list[Envelope]) -> bool:
        try:
            return bool(await self._passing_on.ask_home(flow, "envelopes", batch))
        except Refusal:
            return False

    def _next_batch(self, destination: str) -> list[Envelope]:
        batch, total = [], 0
        with self.context.store.reading() as tx:
            for envelope, size in envelopes.waiting(tx, destination):
                batch.append(envelope)
                if len(batch) == _MOST_AT_ONCE or (total := total + size) > _MOST_BYTES:
                    break
        return batch


async def _publish(jetstream: JetStream, host: str | None, batch: list[Envelope]) -> None:
    await jetstream.js.publish(jetstream.subject(host), await jetstream.wrap(batch))


async def _first_run(jetstream: JetStream, envelope: Envelope) -> str | None:
    """If the envelope holds a repeat."""
    if not envelope.identity:
        return None
    digest, remember_s, _guard, run, accepted_at = envelope.identity

    def decide(first: Any) -> Any:
        return first if first and accepted_at < first[1] else [run, accepted_at + remember_s]

    bucket = jetstream.recent if remember_s <= RECENT_S / 4 else jetstream.claims
    first, _ = await bucket.change(key_for("message", envelope.flow, digest), decide, likely_absent=True)
    return None if first == run else str(first)


class Receiver(Service):
    """Takes this host's own envelopes or, with no `host`, its share of those for any."""

    def __init__(self, context: HostContext, rows: Replication, host: str | None) -> None:
        super().__init__(context)
        self._replication, self._host = rows, host

    async def receive(self, jetstream: JetStream) -> None:
        context, name, subject = (
            self.context,
            f"host_{self._host}" if self._host else "any",
            jetstream.subject(self._host),
        )
        if context.flags.closing or context.flags.store_full or context.flags.store_fault or not self._is_wanted():
            return
        config = api.ConsumerConfig(ack_wait=REDELIVERY_S, max_ack_pending=10_000)
        queue = await jetstream.js.pull_subscribe(subject, name, jetstream.stream, config)
        try:
            last = await self._await_redelivery(queue) if self._host else 0
            wanted = 1
            while (
                self.cluster.in_touch and self._is_wanted() and not (context.flags.closing or context.flags.store_full)
            ):
                try:
                    messages = await queue.fetch(wanted, _FETCH_TIMEOUT_S if wanted == 1 else _BATCH_TIMEOUT_S)
                except TimeoutError:
                    wanted = 1
                    continue
                # A fetch holds back what it has until its batch is full, so it asks only for what is known to wait.
                wanted = min(messages[-1].metadata.num_pending, _FETCHED_AT_ONCE) or 1 if messages else 1
                for message in messages if self._host else ():
                    if (last := last + 1) != message.metadata.sequence.consumer:
                        raise NatsError("a delivery was lost, and the later ones must not overtake it")
                await self._open(jetstream, messages)
        finally:
            if jetstream.client.is_connected:
                await queue.unsubscribe()

    def _is_wanted(self) -> bool:
        return bool(self._host) or self.cluster.takes_shared_work

    @staticmethod
    async def _await_redelivery(queue: Any) -> int:
        """What was handed out and not acknowledged comes first again once its time is up, which keeps the order."""
        if (info := await queue.consumer_info()).num_ack_pending:
            await asyncio.sleep(REDELIVERY_S + 0.2)
        return int(info.delivered.consumer_seq)

    async def _open(self, jetstream: JetStream, messages: list[Msg]) -> None:
        received = [from_row(Envelope, row) for message in messages for row in await jetstream.unwrap(message.data)]
        by_owner: dict[str, list[Envelope]] = {}
        for envelope, owner in zip(
            received, await all_of(self._claim(jetstream, one) for one in received), strict=True
        ):
            by_owner.setdefault(owner, []).append(envelope)
        ours = by_owner.pop(self.cluster.name, [])
        if any(envelope.flow not in self.context.catalog.known for envelope in ours):
            await self._replication.pull(jetstream)
        if unknown := {envelope.flow for envelope in ours} - self.context.catalog.known.keys():
            raise NatsError(f"the flow {min(unknown)} has not reached this host yet")
        await self.commit(inbox.receive, ours)
        # Only the host that claimed an envelope knows whether it had opened it before it went silent.
        await all_of(_publish(jetstream, owner, theirs) for owner, theirs in by_owner.items())
        await all_of(message.ack_sync(TIMEOUT_S) for message in messages)
        await all_of(jetstream.discard(message.data) for message in messages if message.data[:1] == b"@")

    async def _claim(self, jetstream: JetStream, envelope: Envelope) -> str:
        name = self.cluster.name
        return str(
            await jetstream.claims.change(f"parcel.{envelope.id}", lambda owner: owner or name, likely_absent=True)
        )
