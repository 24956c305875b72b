"""Keeps the shared rows of this host's store and of the cluster's bucket alike."""

import asyncio
from itertools import islice

from nats.aio.msg import Msg

from ...engine.data.rows import from_row
from ...engine.data.values import pack
from ...storage.layout import Table
from ...storage.tables import replicated
from ..state.context import HostContext
from ..transitions.cluster import replication
from ..transitions.cluster.replication import Change
from .jetstream import JetStream
from .service import Service, all_of, key_for

_PAGE = 200


class Replication(Service):
    def __init__(self, context: HostContext) -> None:
        super().__init__(context)
        self._pulling, self._pushing = asyncio.Lock(), asyncio.Lock()

    async def listen(self, jetstream: JetStream) -> None:
        """Only a hint: the change is then read from the bucket, as it also is at each poll."""

        async def hinted(_message: Msg) -> None:
            self.cluster.loop.call_later(0.02, self.cluster.wakeups["share"].set)  # it is heard before it is stored

        await jetstream.client.subscribe(jetstream.state.subjects, cb=hinted)

    def _cursor(self) -> tuple[str, int]:
        with self.context.store.reading() as tx:
            bucket, revision = tx.load(Table.META, replication.CURSOR, ("", 0))
        return bucket, revision

    async def catch_up(self, jetstream: JetStream) -> None:
        info, (bucket, revision) = await jetstream.js.stream_info(jetstream.state.stream), self._cursor()
        identity = await jetstream.counters.change("identity", lambda old: old or self.context.run_ids.new(0))
        if identity != bucket or info.state.last_seq < revision:
            await self.commit(replication.offer_all, identity)
        await self.sync(jetstream)

    async def sync(self, jetstream: JetStream) -> None:
        await self.pull(jetstream)
        await self.push(jetstream)

    async def pull(self, jetstream: JetStream) -> None:
        async with self._pulling:
            (bucket, revision), changes = self._cursor(), []
            async for value, revision in jetstream.state.since(self._cursor()[1]):
                changes.append(from_row(Change, value))
                if len(changes) == _PAGE:
                    await self.commit(replication.take, changes, (bucket, revision))
                    changes = []
            if changes:
                await self.commit(replication.take, changes, (bucket, revision))

    async def push(self, jetstream: JetStream) -> None:
        async with self._pushing:
            while True:
                with self.context.store.reading() as tx:
                    offers = [replication.offer(tx, row) for row in islice(replicated.unshared(tx), _PAGE)]
                if not offers:
                    return
                await self.commit(replication.take, await all_of(self._offer(jetstream, one) for one in offers))

    @staticmethod
    async def _offer(jetstream: JetStream, ours: Change) -> Change:
        """Gives what stands in the cluster afterwards."""

        def decide(theirs: Change | None) -> Change:
            return theirs if theirs and (theirs[1] == ours.stamp or replication.yields(ours.stamp, theirs[1])) else ours

        return from_row(Change, await jetstream.state.change(key_for("row", ours.row), decide))

    async def find_homes(self, jetstream: JetStream) -> None:
        """A flow's first home is the host that it names, else the first to ask."""
        cluster, offers = self.cluster, []
        for name, deployed in self.context.catalog.flows.items():
            wanted = deployed.flow.host or cluster.name
            if deployed.needs_home and name not in cluster.homes and wanted in (cluster.name, *cluster.peers):
                offers.append(
                    Change(replicated.Row(Table.HOMES, name.encode()).name, [0, self.context.store.tag], pack(wanted))
                )
        if offers:
            await self.commit(replication.take, await all_of(self._offer(jetstream, one) for one in offers))
