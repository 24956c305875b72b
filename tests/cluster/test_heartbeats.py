"""Races between reading the bucket of heartbeats and what is heard meanwhile."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from fuseway.actors.cluster.heartbeats import Heartbeats
from fuseway.actors.cluster.jetstream import Entry
from fuseway.actors.transitions.cluster.membership import Peer
from fuseway.engine.records.stops import StopLedger


@pytest.mark.parametrize("read", [Heartbeats.poll, Heartbeats.catch_up])
def test_a_host_that_is_forgotten_while_its_beat_is_read_stays_forgotten_until_it_beats_again(read):
    ledger = StopLedger.empty()
    beat = {"name": "lost", "at": time.time() - 60, "left": False, "stops": ledger}
    cluster, stops = SimpleNamespace(name="here", peers={"lost": Peer(beat, time.monotonic() - 60)}), []
    heartbeats = Heartbeats(SimpleNamespace(cluster=cluster), SimpleNamespace(hear=stops.append, ledger=ledger))
    heartbeats._admitted, heartbeats.own_beat = True, lambda left: {}

    class Hosts:
        forgets = True

        async def put(self, _name, _beat):
            pass

        async def get(self, name):
            if self.forgets:
                await heartbeats.forget(jetstream, name)
            return Entry(beat | {"at": time.time()}, 1)

        async def since(self, _revision):
            yield await self.get("lost")

    jetstream = SimpleNamespace(hosts=Hosts())
    asyncio.run(read(heartbeats, jetstream))
    assert not cluster.peers and len(stops) == 2  # a stop in its last beat still counts
    jetstream.hosts.forgets = False
    asyncio.run(heartbeats.catch_up(jetstream))
    assert list(cluster.peers) == ["lost"]
